"""The Pulumi components of each subject."""
