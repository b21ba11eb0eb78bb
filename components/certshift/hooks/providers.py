"""The dynamic providers. Pulumi state names them by this module's path and their class names: never move them.

The *ledger* remembers which entries a rollout has had. Its create writes nothing to the cluster, so it is in the state
before the first change, and its delete takes its entries off the cluster however an earlier run ended. An *entry* does
the same for one component, whose removal is then the engine's to decide. The *shift* comes last and does the work of
`up`, and its delete does nothing.
"""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from pulumi import dynamic

from certshift.errors import CertshiftError
from certshift.hooks.internals import as_secret, is_unknown, widen_host
from certshift.hooks.state import Props, secrets_in
from certshift.planning.secrets import redact

if TYPE_CHECKING:
    from certshift.hooks.session import Session

STATE_VERSION = 1
TARGET_ALL = "A rollout is applied as a whole: run without that option, or add --target '**certshift:**'."
_SHARED = ("version", "kubeconfig", "context", "kubeCluster", "stack", "cluster", "settings", "sealed", "entries")

# By rollout, what the engine has checked in this run. It does not check a resource that --target leaves out.
_ledgers: dict[str, Props] = {}
_entries: set[tuple[str, str]] = set()


class LedgerProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        today = _ledgers[news.pop("rollout")] = dict(news)

        def past() -> Props:
            today.update(found := _session(news).open_ledger(olds, news))
            return found | ({"dropped": as_secret(found["dropped"])} if secrets_in(found) else {})

        return _checked(olds, news, past)

    def diff(self, id_: str, olds: Props, news: Props) -> dynamic.DiffResult:
        # `dropped` shrinking is no change: the run that finished those entries must be followed by a clean preview.
        # Nor is a release that derives other manifests from the same entries.
        return _diff(_differ(olds, news, "stackName", "components"))

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult("ledger", props)

    def update(self, id_: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(news)

    def delete(self, id_: str, props: Props) -> None:
        with _plain_errors(props):
            _session(props).destroy(props)


class EntryProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        _entries.add((news["rollout"], news["name"]))
        if news["rollout"] not in _ledgers and olds.get("entries") != news["entries"]:
            return _refused(news, f"--target or --exclude names {news['name']} without its rollout. {TARGET_ALL}")
        return dynamic.CheckResult(news, [])

    def diff(self, id_: str, olds: Props, news: Props) -> dynamic.DiffResult:
        if _known(news) and (olds["cluster"] != news["cluster"] or olds["entries"].keys().isdisjoint(news["entries"])):
            return dynamic.DiffResult(True, ["entries"])  # It is now another thing on the cluster.
        return _diff(_differ(olds, news, "stackName", "rollout", "name", "uses"))

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult("entry", props)

    def update(self, id_: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(news)

    def delete(self, id_: str, props: Props) -> None:
        widen_host()
        today = _ledgers.get(props["rollout"], {})
        today = today if today.get("cluster") == props["cluster"] else {}
        with _plain_errors(props, today):
            _session(today or props).remove(props, today)


class ShiftProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        rollout = news.pop("rollout")
        left_out = [name for name in news.get("components", ()) if (rollout, name) not in _entries]
        if left_out or rollout not in _ledgers:
            return _refused(
                news, f"--target or --exclude leaves out {', '.join(left_out) or 'the Ledger'}. {TARGET_ALL}"
            )
        # When only the cluster has changed, this is the one difference for the engine to show.
        news["run"] = olds.get("run", 0) + 1
        is_preview = news.pop("preview")
        return _checked(olds, news, lambda: _session(news).check(olds, news, is_preview=is_preview))

    def diff(self, id_: str, olds: Props, news: Props) -> dynamic.DiffResult:
        with _plain_errors(olds, news):
            drifted = _known(news) and _session(news).preview(olds, news)
        if drifted and not _ledgers:
            return dynamic.DiffResult(True)  # A refresh checks nothing, so `run` is as it was.
        return _diff(drifted or _differ(olds, news, "components"))

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult("shift", self.update("shift", {}, props).outs)

    def update(self, id_: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        widen_host()
        with _plain_errors(olds, news):
            return dynamic.UpdateResult(_with_reports(news, _session(news).execute(olds, news)))

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        with _plain_errors(props):
            return dynamic.ReadResult(id_, _with_reports(props, _session(props).observe(props)))


def _session(props: Props) -> "Session":
    if props["version"] > STATE_VERSION:
        raise CertshiftError("The stack's state was written by a newer certshift. Upgrade certshift.")
    return _session_for(props.get("kubeconfig", ""), props.get("context", ""), props.get("kubeCluster", ""))


@cache
def _session_for(kubeconfig: str, context: str, cluster: str) -> "Session":
    """One per cluster, shared by a process's calls. Imported late: the program only needs this module's class names."""
    from certshift.hooks.session import Session

    return Session(kubeconfig, context, cluster)


def _known(props: Props) -> bool:
    return not any(map(is_unknown, props.values()))


def _with_reports(props: Props, reports: object) -> Props:
    return props | {"reports": as_secret(json.dumps(reports)) if secrets_in(props) else json.dumps(reports)}


def _checked(olds: Props, news: Props, check: Callable[[], Props | None]) -> dynamic.CheckResult:
    """An input that is unknown in preview is known, and checked, before the first write of the update."""
    try:
        return dynamic.CheckResult(news | (check() or {}) if _known(news) else news, [])
    except CertshiftError as error:
        return _refused(news, redact(str(error), secrets_in(olds, news)))


def _refused(news: Props, message: str) -> dynamic.CheckResult:
    return dynamic.CheckResult(news, [dynamic.CheckFailure("", line) for line in message.splitlines()])


def _differ(olds: Props, news: Props, *more: str) -> bool:
    return not _known(news) or any(olds.get(key) != news.get(key) for key in (*_SHARED, "unknown", *more))


def _diff(changed: bool) -> dynamic.DiffResult:
    """Told only that something has changed, the engine prints every input. Left to compare them, it prints what has."""
    return dynamic.DiffResult(None if changed else False)


@contextmanager
def _plain_errors(*props: Props) -> Iterator[None]:
    """The provider host prints a traceback with any error, which would bury a message meant for the user."""
    try:
        yield
    except CertshiftError as error:
        sys.tracebacklimit = 0
        raise CertshiftError(redact(str(error), secrets_in(*props))) from None
