"""What the stack asks for, and what certshift makes and records."""
