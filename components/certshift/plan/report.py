"""The plan. Every format renders this, and `--output json` is its dump."""

from typing import Literal

from certshift.planning.outline import Action
from certshift.values import Model

Outcome = Literal["change", "awaitingCommit", "held", "none"]


class Stage(Model):
    name: str
    detail: str = ""


class ObjectChange(Model):
    action: Action
    object: str
    detail: str = ""


class Held(Model):
    reason: str
    cause: str
    fix: str


class EntryPlan(Model):
    section: str
    name: str
    title: str
    """An app's host, or else `SECTION.NAME`."""
    leaves: bool
    """Whether it leaves the stack."""
    outcome: Outcome
    summary: str
    stages: tuple[Stage, ...] = ()
    objects: tuple[ObjectChange, ...] = ()
    notices: tuple[str, ...] = ()
    holds: tuple[Held, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.section}.{self.name}"


class Plan(Model):
    stack: str
    command: Literal["up", "destroy"]
    entries: tuple[EntryPlan, ...]
    warnings: tuple[str, ...] = ()
    """What the plan could not take into account."""

    def count(self, outcome: Outcome) -> int:
        return sum(entry.outcome == outcome for entry in self.entries)
