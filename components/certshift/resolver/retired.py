"""What has been replaced, and stays open for the calls that are still on it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

ItemT = TypeVar("ItemT")
Place = tuple[str, str]
EACH_CLUSTER, IN_ALL = 4, 1024


@dataclass(frozen=True)
class _Waiting(Generic[ItemT]):
    place: Place
    item: ItemT
    due: float


class Retired(Generic[ItemT]):
    """Bounded for each cluster and in all: past a bound, the oldest is due at once. The caller holds the lock."""

    def __init__(self) -> None:
        self._waiting: list[_Waiting[ItemT]] = []

    def add(self, place: Place, item: ItemT, due: float) -> None:
        self._waiting.append(_Waiting(place, item, due))

    def take(self, fits: Callable[[ItemT], bool]) -> list[ItemT]:
        found = [each.item for each in self._waiting if fits(each.item)]
        self._waiting = [each for each in self._waiting if not fits(each.item)]
        return found

    def take_due(self, now: float) -> list[ItemT]:
        counts: Counter[Place] = Counter()
        kept: list[_Waiting[ItemT]] = []
        due = []
        for each in reversed(self._waiting):
            counts[each.place] += 1
            if each.due <= now or counts[each.place] > EACH_CLUSTER or len(kept) == IN_ALL:
                due.append(each.item)
            else:
                kept.append(each)
        self._waiting = kept[::-1]
        return due
