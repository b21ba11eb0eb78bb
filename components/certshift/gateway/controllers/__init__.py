"""What differs from one Gateway controller to the next."""
