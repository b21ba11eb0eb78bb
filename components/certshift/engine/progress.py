"""What a run says as it goes. Pulumi shows a provider's standard output live."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from certshift.planning import Act, Commit, Decision, Done, Entry, Hold, Step, Wait

FEW = 3
"""Up to so many busy entries of a section are followed one by one. Of more, the first to take a step speaks for all."""
_SILENCE_SECONDS = 10
Topic = tuple[str, type[Step], str]


class Progress:
    """Says each step, each wait when it begins, and what a long wait is still for."""

    def __init__(
        self,
        write: Callable[[str], None] = lambda line: print(line, flush=True),
        show: Callable[[str], None] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`show` takes the lines that are not worth keeping."""
        self._write, self._show, self._clock = write, show or write, clock
        self._lock = threading.RLock()
        self._last_line, self._last_time = "", clock()
        self._topics: dict[Entry, Topic] = {}
        self._said: set[Topic] = set()
        self._crowded: set[str] = set()
        self._alike: Counter[Topic] = Counter()

    def say(self, line: str) -> None:
        with self._lock:
            if line != self._last_line:
                self._last_line, self._last_time = line, self._clock()
                (self._show if self._crowded else self._write)(line)

    def step(self, entry: Entry, act: Act) -> None:
        self._tell(entry, act, "")

    def follow(self, decisions: Sequence[Decision]) -> None:
        pending = [decision for decision in decisions if decision.pending]
        self._crowded |= {
            name for name, count in Counter(each.entry.section for each in pending).items() if count > FEW
        }
        self._alike = Counter(_topic(decision.entry, decision.step) for decision in decisions)
        for entry, step in ((decision.entry, decision.step) for decision in decisions):
            if isinstance(step, Act) or self._topics.get(entry) == _topic(entry, step):
                continue
            if isinstance(step, Wait):
                self._tell(entry, step, "waiting: ")
            elif isinstance(step, Commit):
                self._tell(entry, step, "awaiting a commit: ")
            elif entry in self._topics:
                self._tell(entry, step, "done: " if isinstance(step, Done) else "held: ")
        if pending and self._clock() - self._last_time > _SILENCE_SECONDS:
            self._last_time, first = self._clock(), pending[0]
            self._show(f"waiting for {len(pending)} of {len(decisions)} entries. {first.entry}: {first.step.message}")

    def _tell(self, entry: Entry, step: Step, prefix: str) -> None:
        topic = self._topics[entry] = _topic(entry, step)
        with self._lock:
            if entry.section in self._crowded:
                # The first wait shows that the run has begun. Later ones are short, or are told once they are long.
                if topic not in self._said and ((isinstance(step, Act) and step.announced) or not self._said):
                    self._said.add(topic)
                    more = f" (and {self._alike[topic] - 1} more)" if self._alike[topic] > 1 else ""
                    self.say(f"{entry}{more}: {prefix}{step.message}")
            elif isinstance(step, Act) or not self._crowded:
                self.say(f"{entry}: {prefix}{step.message}")

    def preview(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if isinstance(decision.step, Hold) or decision.rollback:
                hold = decision.rollback or decision.step
                self.say(f"{decision.entry}: will be held ({hold.reason}): {hold.message}")
            elif isinstance(decision.step, Commit):
                self.say(f"{decision.entry}: awaits a commit: {decision.step.message}")
            elif decision.pending:
                self.say(f"{decision.entry}: {decision.preview or 'next: ' + decision.step.message}")
        warnings = ((decision.entry, warning) for decision in decisions for warning in decision.warnings)
        for entry, warning in folded(warnings):
            self.say(f"{entry}: warning: {warning}")


def folded(warnings: Iterable[tuple[Entry, str]]) -> Iterator[tuple[Entry, str]]:
    """Of many warnings that differ only in their entry's name, the first speaks for all. No word is lost."""
    alike: dict[tuple[str, ...], list[tuple[Entry, str]]] = {}
    for entry, warning in warnings:
        alike.setdefault(tuple(warning.split(entry.name)), []).append((entry, warning))
    for (entry, warning), *rest in alike.values():
        if len(rest) < FEW:
            yield from ((entry, warning), *rest)
        else:
            renamed = f", each with its own name in place of {entry.name}" if entry.name in warning else ""
            yield entry, f"{warning} The same goes for {', '.join(str(each) for each, _ in rest)}{renamed}."


def _topic(entry: Entry, step: Step) -> Topic:
    return entry.section, type(step), step.reason
