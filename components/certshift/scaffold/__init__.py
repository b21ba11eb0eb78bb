"""`certshift init`: the files of a new Pulumi project, and its Python environment."""
