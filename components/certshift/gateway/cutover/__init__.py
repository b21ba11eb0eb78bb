"""What happens next to one host. Start at `table`."""
