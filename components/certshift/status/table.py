"""The report for a terminal."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from certshift.files.mistakes import counted, printable
from certshift.status.chains import time_left
from certshift.status.report import CertificateStatus, EntryStatus, Status, worst

_STYLES = {"ok": "green", "warning": "yellow", "critical": "bold red"}
_HEADER = ("ENTRY", "STATE", "CERTIFICATE", "ISSUER", "EXPIRES", "LIFE LEFT", "SERVED", "HEALTH")
SERVED_WORDS = {"same": "as stored", "different": "different", "down": "no answer", "notSeen": "not seen"}


def as_table(status: Status) -> Text:
    lines = [*_aligned([_HEADER, *(row for entry in status.entries for row in _rows(entry, status))]), Text()]
    for entry in status.entries:
        lines += [
            _text(f"{each.kind}: {entry.label}: {each.message}") for each in entry.activities if each.kind != "pause"
        ]
        lines += [_text(f"note: {entry.label}: {note}", "dim") for note in entry.notes]
    for entry, finding in status.findings():
        head = _text(finding.severity, _STYLES[finding.severity])
        lines.append(head + _text(f": {entry.label} ({finding.reason}): {finding.cause}"))
        lines += [_text(f"  via: {step}", "dim") for step in finding.trail]
        lines += [_text(f"  fix: {finding.fix}")] if finding.fix else []
    lines += [Text()] if lines[-1] else []
    return Text("\n").join([*lines, _text(summary(status), _STYLES[status.severity])])


def summary(status: Status) -> str:
    severities = [finding.severity for _, finding in status.findings()]
    found = f"{severities.count('critical')} critical, {counted(severities.count('warning'), 'warning')}"
    certificates = counted(len(list(status.certificates())), "certificate")
    entries = counted(len(status.entries), "entry", "entries")
    return f"{entries}, {certificates}: {found if severities else 'no findings'}."


def _text(text: str, style: str = "") -> Text:
    """Names and messages come from the cluster, and must not steer the terminal."""
    return Text(printable(text), style)


def _rows(entry: EntryStatus, status: Status) -> Iterator[Sequence[str]]:
    if not entry.certificates:
        yield entry.label, entry.state, *("-",) * 5, entry.severity
    for number, each in enumerate(entry.certificates):
        # The first row also answers for the entry itself.
        severity = worst([each, *entry.findings]) if number == 0 else each.severity
        name, served = f"{each.namespace}/{each.secret}", SERVED_WORDS[each.served.state]
        yield entry.label, entry.state, name, each.issuer or "-", *_expiry(each, status), served, severity


def _expiry(certificate: CertificateStatus, status: Status) -> tuple[str, str]:
    first = certificate.first_to_expire
    if first is None:
        return "-", "-"
    whose = "" if first is certificate.chain[0] else ", its CA"
    return f"{first.not_after:%F} ({time_left(first.not_after, status.time)}{whose})", f"{certificate.life_left:.0%}"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[Text]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*cells, strict=True)]
    for row in cells:
        line = "".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row[:-1], widths, strict=False))
        yield Text(line, "" if row[-1] in _STYLES else "bold") + Text(row[-1], _STYLES.get(row[-1], ""))
