"""Moving apps between a shared Gateway's listeners and ListenerSets of their own."""
