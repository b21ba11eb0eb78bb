"""What guards a host: which policy decides for it on each listener, and whether two of them do the same."""
