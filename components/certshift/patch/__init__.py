"""`certshift patch`: the commits that are due, as edits of the files in a repository."""
