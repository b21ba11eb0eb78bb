"""`certshift check`: the rules and the stack file's own checks, on files and with no cluster."""
