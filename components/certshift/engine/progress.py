"""What a run says as it goes. Pulumi shows a provider's standard output live."""

import threading
from collections.abc import Callable, Sequence

from certshift.planning import Act, Commit, Decision, Done, Entry, Hold, Wait


class Progress:
    """Says each step, and each wait when it begins."""

    def __init__(self, write: Callable[[str], None] = lambda line: print(line, flush=True)) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._last_line = ""
        self._last_reason: dict[Entry, str] = {}

    def say(self, line: str) -> None:
        with self._lock:
            if line != self._last_line:
                self._last_line = line
                self._write(line)

    def step(self, entry: Entry, act: Act) -> None:
        self._last_reason[entry] = act.reason
        self.say(f"{entry}: {act.message}")

    def follow(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            entry, step = decision.entry, decision.step
            busy = entry in self._last_reason
            if isinstance(step, Act) or self._last_reason.get(entry) == f"{type(step).__name__}/{step.reason}":
                continue
            if isinstance(step, Wait):
                self.say(f"{entry}: waiting: {step.message}")
            elif isinstance(step, Commit):
                self.say(f"{entry}: awaiting a commit: {step.message}")
            elif busy:
                self.say(f"{entry}: {'done' if isinstance(step, Done) else 'held'}: {step.message}")
            else:
                continue
            self._last_reason[entry] = f"{type(step).__name__}/{step.reason}"

    def preview(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if isinstance(decision.step, Hold) or decision.rollback:
                hold = decision.rollback or decision.step
                self.say(f"{decision.entry}: will be held ({hold.reason}): {hold.message}")
            elif isinstance(decision.step, Commit):
                self.say(f"{decision.entry}: awaits a commit: {decision.step.message}")
            elif decision.pending:
                self.say(f"{decision.entry}: {decision.preview or 'next: ' + decision.step.message}")
            for warning in decision.warnings:
                self.say(f"{decision.entry}: warning: {warning}")
