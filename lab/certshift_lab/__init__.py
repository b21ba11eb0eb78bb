"""A local cluster of real programs, and the clients that judge certshift against it."""
