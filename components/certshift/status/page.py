"""The report as one HTML page, with no script and nothing to fetch."""

import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from certshift.status.chains import time_left
from certshift.status.report import SEVERITIES, CertificateStatus, EntryStatus, Link, Severity, Status, worst
from certshift.status.table import SERVED_WORDS, summary

_TICKS = {"now": 0, "2 d": 2, "7 d": 7, "30 d": 30, "90 d": 90, "1 y": 365, "5 y": 1826, "25 y": 9131}
_TIMELINE_ROWS = 25


@dataclass(frozen=True)
class Axis:
    """Logarithmic, so that a leaf with days left and a root with decades share one picture."""

    now: datetime
    days: float

    def at(self, time: datetime) -> float:
        return self._percent((time - self.now) / timedelta(days=1))

    def ticks(self) -> list[tuple[str, float]]:
        return [(label, self._percent(days)) for label, days in _TICKS.items() if days <= self.days]

    def _percent(self, days: float) -> float:
        return round(100 * min(math.log1p(max(days, 0)) / math.log1p(self.days), 1), 2)


@dataclass
class Node:
    """A certificate in the forest of trust."""

    link: Link
    users: list[tuple[EntryStatus, CertificateStatus]] = field(default_factory=list)
    children: dict[str, "Node"] = field(default_factory=dict)

    @property
    def severity(self) -> Severity:
        return worst([self.link, *(each for _, each in self.users)])

    @property
    def ordered(self) -> list["Node"]:
        """CAs and trouble first, since a long list is folded."""
        nodes = self.children.values()
        return sorted(nodes, key=lambda node: (not node.children, -SEVERITIES.index(node.severity), node.link.name))


def forest(status: Status) -> list[Node]:
    tops: dict[str, Node] = {}
    for entry, certificate in status.certificates():
        level, node = tops, None
        for link in reversed(certificate.chain):
            node = level.setdefault(link.fingerprint, Node(link))
            level = node.children
        if node:
            node.users.append((entry, certificate))
    return sorted(tops.values(), key=lambda node: (not node.children, node.link.name))


def as_page(status: Status) -> str:
    rows = sorted(status.certificates(), key=lambda row: (row[1].expires is not None, row[1].expires or status.time))
    ends = [link.not_after for _, each in rows for link in each.chain[:1]]
    furthest = (max(ends, default=status.time) - status.time).days
    axis = Axis(status.time, next((days for days in _TICKS.values() if days > max(furthest, 7)), furthest))
    shown = [number < _TIMELINE_ROWS or each.severity != "ok" for number, (_, each) in enumerate(rows)]
    environment = Environment(
        loader=PackageLoader("certshift.status", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["left"] = partial(time_left, now=status.time)
    environment.filters["day"] = lambda time: f"{time:%F}"
    environment.filters["percent"] = lambda share: f"{share:.0%}"
    return environment.get_template("page.html").render(
        status=status,
        summary=summary(status),
        findings=status.findings(),
        axis=axis,
        rows=[row for row, show in zip(rows, shown, strict=True) if show],
        more_rows=[row for row, show in zip(rows, shown, strict=True) if not show],
        certificates=[each for _, each in rows],
        next_to_expire=next((row for row in rows if row[1].expires), None),
        forest=forest(status),
        served_words=SERVED_WORDS,
    )
