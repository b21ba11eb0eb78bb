"""What the program says and exports once a rollout has run."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import pulumi

from certshift.engine.progress import folded
from certshift.hooks.inputs import output
from certshift.planning import Commit, Entry, Intent, Report, Settings
from certshift.planning.secrets import leaves, redact

_MOST_ROWS = 20
_HELD = "held"
NOT_TARGETED = {
    "state": _HELD,
    "reason": "NotTargeted",
    "message": "--target or --exclude left this entry out. Fix: run `pulumi up` without them.",
    "probed": False,
}


@dataclass(frozen=True)
class Outcome:
    reports: dict[str, dict[str, Report]]
    intents: Mapping[Entry, Intent]
    secrets: Collection[str]
    settings: Settings

    def report(self, entry: Entry) -> pulumi.Output[Report]:
        """A secret only if it could give one away, so that the others stay readable."""
        report = self.reports.get(entry.section, {}).get(entry.name, NOT_TARGETED)
        return output(report, secret=self._is_secret(entry, report))

    def section(self, section: str) -> object:
        if any(redact(name, self.secrets) != name for name in self.reports.get(section, ())):
            return output(self.reports[section], secret=True)
        found = ((Entry(section, name), report) for name, report in self.reports.get(section, {}).items())
        return {entry.name: self.report(entry) if self._is_secret(entry, each) else each for entry, each in found}

    def _is_secret(self, entry: Entry, report: Report) -> bool:
        if not self.secrets:
            return False
        intent = self.intents.get(entry)
        return not intent or bool(intent.hidden) or any(redact(each, self.secrets) != each for each in leaves(report))

    def _all(self) -> Iterator[tuple[Entry, Report]]:
        return ((Entry(section, name), each) for section, found in self.reports.items() for name, each in found.items())

    def announce(self, rollout: pulumi.Resource) -> None:
        warnings = ((entry, warning) for entry, report in self._all() for warning in report.get("warnings", ()))
        for entry, warning in folded(warnings):
            pulumi.log.warn(redact(f"{entry}: {warning}", self.secrets), rollout)
        for entry, report in self._all():
            if report["state"] == _HELD:
                log = pulumi.log.error if self._fails(report) else pulumi.log.warn
                log(redact(f"{entry} is held ({report['reason']}): {report['message']}", self.secrets), rollout)
            elif report["state"] == Commit.state:
                pulumi.log.info(redact(f"{entry} awaits a commit: {report['message']}", self.secrets), rollout)
        if not pulumi.runtime.is_dry_run() and self.reports:
            pulumi.log.info(self.table(), rollout)

    def fail_if_due(self) -> None:
        if failed := [str(entry) for entry, report in self._all() if self._fails(report)]:
            raise pulumi.RunError(f"The run fails because of the hold on {', '.join(failed)}.")

    def _fails(self, report: Report) -> bool:
        # Failing a preview would keep `up` from finishing the entries that are not held.
        if report["state"] != _HELD or pulumi.runtime.is_dry_run():
            return False
        return self.settings.on_hold == "fail" or bool(report.get("critical"))

    def table(self) -> str:
        """Those that need something come first. A Gateway or an issuer that is ready says nothing new."""
        rows = [(entry, report) for entry, report in self._all() if _next_step(report) or _is_served(entry)]
        rows = sorted(rows or self._all(), key=lambda row: not _next_step(row[1]))
        cells = [("HOST", "STATE", "EVIDENCE", "NEXT STEP")]
        for entry, report in rows[:_MOST_ROWS]:
            title = redact(self.intents[entry].title if entry in self.intents else str(entry), self.secrets)
            evidence = "real connection" if report["probed"] else "status alone"
            cells.append((title, report["state"], evidence, redact(_next_step(report), self.secrets) or "none"))
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        more = [f"and {len(rows) - _MOST_ROWS} more: see `pulumi stack output`"] if rows[_MOST_ROWS:] else []
        return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells), *more])


def _is_served(entry: Entry) -> bool:
    return entry.section not in ("issuers", "gateways")


def _next_step(report: Report) -> str:
    if report["state"] == Commit.state:
        return "run `certshift patch`, and merge its change"
    if report["state"] == _HELD:
        fix = report["message"].rpartition(" Fix: ")[2].rstrip(".")
        return f"{report['reason']}: {fix}"
    return ""
