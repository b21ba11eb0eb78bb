"""How a command hands over its result."""

import sys

EXIT_FINDINGS = 1


def print_utf8(text: str, end: str = "\n") -> None:
    """Reports and stack files are UTF-8 whatever the locale is."""
    sys.stdout.buffer.write((text + end).encode(errors="replace"))
    sys.stdout.buffer.flush()
