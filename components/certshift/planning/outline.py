"""All that is ahead of an entry, for `certshift plan`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from certshift.kube.objects import describe
from certshift.kube.writes import Create, Delete, Write

Action = Literal["create", "update", "delete"]


@dataclass(frozen=True)
class Change:
    action: Action
    object: str
    """As `describe` names it."""
    detail: str = ""

    @classmethod
    def of(cls, write: Write) -> Self:
        action: Action = "create" if isinstance(write, Create) else "delete" if isinstance(write, Delete) else "update"
        return cls(action, describe(write.obj))


@dataclass(frozen=True)
class Outline:
    summary: str
    stages: Sequence[tuple[str, str]] = ()
    """Each one's name, and what is particular to it here."""
    changes: Sequence[Change] = ()
    notices: Sequence[str] = ()
    """What a client may notice."""
