"""The report. Every format renders this, and `--output json` is its dump."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal

from pydantic import computed_field

from certshift.values import Model

Severity = Literal["ok", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("ok", "warning", "critical")


class Thresholds(Model):
    """The share of a certificate's lifetime, from 0 to 1, below which what is left is a finding."""

    warning: float = 0.25
    critical: float = 0.1


class Finding(Model):
    severity: Severity
    reason: str
    cause: str
    fix: str = ""
    trail: tuple[str, ...] = ()
    """What was followed to reach the cause, from the outside in."""


def worst(judged: Iterable["Finding | Link | CertificateStatus | EntryStatus"]) -> Severity:
    return max((each.severity for each in judged), key=SEVERITIES.index, default="ok")


class Link(Model):
    """One certificate of a chain."""

    name: str
    subject: str
    issuer: str
    serial: str
    fingerprint: str
    key: str
    is_ca: bool
    not_before: datetime
    not_after: datetime
    life_left: float
    severity: Severity
    """By its dates alone."""


class Served(Model):
    state: Literal["same", "different", "down", "notSeen"]
    detail: str
    probed: bool = False
    """A server presented a certificate."""


class CertificateStatus(Model):
    role: str
    namespace: str
    secret: str
    certificate: str | None = None
    """The name of the cert-manager Certificate that renews it."""
    issuer: str = ""
    """Its cert-manager issuer, or else the name of what signed it."""
    dns_names: tuple[str, ...] = ()
    chain: tuple[Link, ...] = ()
    """From the leaf towards the root. Empty if the Secret is missing or cannot be read."""
    served: Served
    findings: tuple[Finding, ...] = ()

    @property
    def first_to_expire(self) -> Link | None:
        return min(self.chain, key=lambda link: link.not_after, default=None)

    @property
    def dates(self) -> Severity:
        """The chain's verdict by its dates alone."""
        return worst(self.chain)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def expires(self) -> datetime | None:
        """The earliest expiry in the chain."""
        return self.first_to_expire.not_after if self.first_to_expire else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def life_left(self) -> float | None:
        """The least share in the chain."""
        return min((link.life_left for link in self.chain), default=None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def severity(self) -> Severity:
        return worst(self.findings)


class ActivityStatus(Model):
    kind: Literal["move", "rotation", "pause"]
    message: str


class EntryStatus(Model):
    section: str
    name: str
    state: str
    """As in the stack's outputs, or `pending` where `pulumi up` has something to do."""
    reason: str
    message: str
    probed: bool
    notes: tuple[str, ...] = ()
    activities: tuple[ActivityStatus, ...] = ()
    certificates: tuple[CertificateStatus, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Of the entry itself. Each certificate has its own."""

    @property
    def label(self) -> str:
        return f"{self.section}.{self.name}"

    @property
    def all_findings(self) -> list[Finding]:
        """Causes come before the hold that follows from them."""
        return [*(finding for each in self.certificates for finding in each.findings), *self.findings]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def severity(self) -> Severity:
        return worst(self.all_findings)


class Status(Model):
    version: Literal[1] = 1
    stack: str
    time: datetime
    thresholds: Thresholds
    entries: tuple[EntryStatus, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def severity(self) -> Severity:
        return worst(self.entries)

    def certificates(self) -> Iterator[tuple[EntryStatus, CertificateStatus]]:
        return ((entry, each) for entry in self.entries for each in entry.certificates)

    def findings(self) -> list[tuple[EntryStatus, Finding]]:
        """The gravest first."""
        found = ((entry, finding) for entry in self.entries for finding in entry.all_findings)
        return sorted(found, key=lambda each: -SEVERITIES.index(each[1].severity))
