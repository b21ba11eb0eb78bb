"""The two dynamic providers. Pulumi state names them by this module's path and their class names: never move them.

The *ledger* remembers which entries the stack has had. Its create writes nothing to the cluster, so it is in the state
before the first change, and its delete takes every entry off the cluster however an earlier run ended. The *shift*
does the work of `up`, and its delete does nothing.
"""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from pulumi import dynamic

from certshift.errors import CertshiftError
from certshift.hooks.internals import is_unknown

if TYPE_CHECKING:
    from certshift.hooks.session import Session

STATE_VERSION = 1
Props = dict[str, Any]
_SHARED = ("version", "kubeconfig", "context", "stack", "cluster", "settings", "entries")


class LedgerProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        return _checked(news, lambda: _session(news).open_ledger(olds, news))

    def diff(self, id_: str, olds: Props, news: Props) -> dynamic.DiffResult:
        # `dropped` shrinking is no change: the run that finished those entries must be followed by a clean preview.
        return _diff(olds, news, (*_SHARED, "stackName", "manifests"), lambda: False)

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult("ledger", props)

    def update(self, id_: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(news)

    def delete(self, id_: str, props: Props) -> None:
        with _plain_errors():
            _session(props).destroy(props)


class ShiftProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        return _checked(news, lambda: _session(news).preview(olds, news))

    def diff(self, id_: str, olds: Props, news: Props) -> dynamic.DiffResult:
        with _plain_errors():
            return _diff(olds, news, _SHARED, lambda: _session(news).has_drifted(olds, news))

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult("shift", self.update("shift", {}, props).outs)

    def update(self, id_: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        with _plain_errors():
            return dynamic.UpdateResult(news | {"reports": json.dumps(_session(news).execute(olds, news))})

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        with _plain_errors():
            return dynamic.ReadResult(id_, props | {"reports": json.dumps(_session(props).observe(props))})


def _session(props: Props) -> "Session":
    if props["version"] > STATE_VERSION:
        raise CertshiftError("The stack's state was written by a newer certshift. Upgrade certshift.")
    return _session_for(props.get("kubeconfig", ""), props.get("context", ""))


@cache
def _session_for(kubeconfig: str, context: str) -> "Session":
    """One per cluster, shared by a process's calls. Imported late: the program only needs this module's class names."""
    from certshift.hooks.session import Session

    return Session(kubeconfig, context)


def _known(props: Props) -> bool:
    return not any(map(is_unknown, props.values()))


def _checked(news: Props, check: Callable[[], Props | None]) -> dynamic.CheckResult:
    """An input that is unknown in preview is known, and checked, before the first write of the update."""
    try:
        return dynamic.CheckResult(news | (check() or {}) if _known(news) else news, [])
    except CertshiftError as error:
        return dynamic.CheckResult(news, [dynamic.CheckFailure("", line) for line in str(error).splitlines()])


def _diff(olds: Props, news: Props, keys: tuple[str, ...], drifted: Callable[[], bool]) -> dynamic.DiffResult:
    return dynamic.DiffResult(not _known(news) or any(olds.get(key) != news.get(key) for key in keys) or drifted())


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The provider host prints a traceback with any error, which would bury a message meant for the user."""
    try:
        yield
    except CertshiftError as error:
        sys.tracebacklimit = 0
        raise error from None
