"""`certshift plan`: what `up` would do, in a form that can be reviewed."""
