"""Shows pulumi's output as it comes, without what pulumi repeats when it has no terminal."""

import re

_STACK_PREFIX = re.compile(r"^\W*pulumi:pulumi:Stack \S+ (creating \(\d+s\)|running|) +(?=\S)")


class PulumiEcho:
    """Drops the rows of dots, the prefix on each message, and the closing summary's copies of those messages."""

    def __init__(self) -> None:
        self._shown: set[str] = set()
        self._in_summary = False

    def __call__(self, line: str) -> None:
        message = _STACK_PREFIX.sub("", line.rstrip())
        self._in_summary = line == "Diagnostics:" or (self._in_summary and line.startswith(" "))
        repeated = self._in_summary and (message.strip() in self._shown or _is_heading(line))
        if message and not repeated and not line.startswith("@ "):
            self._shown.add(message.strip())
            print(f"   {message}")


def _is_heading(line: str) -> bool:
    return line == "Diagnostics:" or line.startswith("  pulumi:pulumi:Stack (")
