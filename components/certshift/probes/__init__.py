"""The only code that opens connections to anything but the API server."""
