"""`certshift status`: a stack file against what is stored and what is served. It writes nothing."""
