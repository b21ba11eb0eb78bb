"""The stack file: its model, how it is read, and the Pulumi program that deploys it."""
