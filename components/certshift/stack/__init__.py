"""The stack file: its model, and how it is read."""
