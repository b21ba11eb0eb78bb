"""The Pulumi resources: a rollout that gathers entries, and the base of the components that declare them."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import pulumi
from pulumi import dynamic

from certshift.engine.subjects import encode
from certshift.errors import InputError
from certshift.hooks.providers import STATE_VERSION, LedgerProvider, ShiftProvider
from certshift.planning import Intent, Report, Settings
from certshift.planning.intent import clashes
from certshift.planning.records import stack_label
from certshift.rules.intents import broken_rules


class _RefusedError(InputError, pulumi.RunError):
    """Pulumi prints a RunError without a traceback."""


class _Ledger(dynamic.Resource, module="certshift", name="Ledger"):
    stack: pulumi.Output[str]
    cluster: pulumi.Output[str]
    dropped: pulumi.Output[dict[str, str] | None]


class _Shift(dynamic.Resource, module="certshift", name="Shift"):
    reports: pulumi.Output[str]


class Rollout(pulumi.ComponentResource):
    """Changes one cluster. Its entries share one deadline, and all are checked before the first write.

    Components join the stack's default rollout unless they are given another. Make your own to choose the cluster or
    the settings in code, or when one component's input depends on another's output.
    """

    reports: pulumi.Output[dict[str, dict[str, Report]]]
    """What became of each entry, by section and name."""
    _follows_stack_file = False

    def __init__(
        self,
        name: str,
        settings: Settings | None = None,
        *,
        kubeconfig: pulumi.Input[str] | None = None,
        context: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("certshift:index:Rollout", name, None, opts)
        self._settings = settings or Settings()
        self._intents: list[pulumi.Input[Intent]] = []
        self._after = opts or pulumi.ResourceOptions()
        self._sealed = False
        config = pulumi.Config("kubernetes")
        sealed: pulumi.Output[bool] = pulumi.Output.from_input(self._seal())
        gathered: pulumi.Output[list[Intent]] = sealed.apply(lambda _: _gather(self._intents))
        known: pulumi.Output[list[Any]] = sealed.apply(lambda _: self._known())
        judged: pulumi.Output[list[Intent]] = known.apply(
            lambda some: gathered if len(some) == len(self._intents) else _gather(some)
        )
        shared = {
            "version": STATE_VERSION,
            "kubeconfig": _hide_credentials(config.get("kubeconfig") or "" if kubeconfig is None else kubeconfig),
            "context": config.get("context") or "" if context is None else context,
            "settings": self._settings.model_dump_json(),
            "entries": gathered.apply(encode),
        }
        ledger = _Ledger(
            LedgerProvider(),
            name,
            shared
            | {
                "stack": stack_label(pulumi.get_project(), pulumi.get_stack()),
                "stackName": pulumi.get_stack() if self._follows_stack_file else "",
                "manifests": judged.apply(_manifests),
                "cluster": None,
                "dropped": None,
            },
            pulumi.ResourceOptions(parent=self, depends_on=sealed.apply(lambda _: self._after.depends_on or [])),
        )
        past = {"stack": ledger.stack, "cluster": ledger.cluster, "dropped": ledger.dropped, "reports": None}
        shift = _Shift(ShiftProvider(), name, shared | past, pulumi.ResourceOptions(parent=self))
        self.reports = shift.reports.apply(self._announce)
        # Logging an error does not fail a run. Pulumi raises this only once it has saved the outputs.
        self.reports.apply(self._fail_if_due)
        self.register_outputs({})

    @staticmethod
    def default() -> "Rollout":
        """The stack's own rollout, set by the `certshift:` and `kubernetes:` config keys."""
        root = pulumi.runtime.get_root_resource()
        assert root is not None, "a rollout needs a running Pulumi program"
        if root not in _defaults:
            from certshift.hooks.config import settings_from_config

            _defaults[root] = StackRollout("certshift", settings_from_config())
        return _defaults[root]

    def add(self, intent: pulumi.Input[Intent], opts: pulumi.ResourceOptions | None = None) -> None:
        if self._sealed:
            raise InputError(
                "A certshift component was made after its rollout had started. Make components while the program "
                "runs, not inside `apply` or after an `await`; their arguments may be Outputs."
            )
        self._intents.append(intent)
        self._after = pulumi.ResourceOptions.merge(self._after, opts)

    async def _seal(self) -> bool:
        # Pulumi runs no task until the program's own code has returned, so by now every component has been made.
        await asyncio.sleep(0)
        self._sealed = True
        return True

    async def _known(self) -> list[pulumi.Input[Intent]]:
        """An entry that is unknown in a preview must not hide the others from policies."""
        return [each for each in self._intents if not isinstance(each, pulumi.Output) or await each.is_known()]

    def _announce(self, text: str) -> dict[str, dict[str, Report]]:
        reports: dict[str, dict[str, Report]] = json.loads(text)
        for section, entries in reports.items():
            for name, report in entries.items():
                for warning in report.get("warnings", ()):
                    pulumi.log.warn(f"{section}.{name}: {warning}", self)
                if report["state"] == "held":
                    log = pulumi.log.error if self._fails(report) else pulumi.log.warn
                    log(f"{section}.{name} is held ({report['reason']}): {report['message']}", self)
        return reports

    def _fails(self, report: Report) -> bool:
        # Failing a preview would keep `up` from finishing the entries that are not held.
        if report["state"] != "held" or pulumi.runtime.is_dry_run():
            return False
        return self._settings.on_hold == "fail" or bool(report.get("critical"))

    def _fail_if_due(self, reports: dict[str, dict[str, Report]]) -> None:
        entries = ((f"{section}.{name}", report) for section in reports for name, report in reports[section].items())
        if failed := [entry for entry, report in entries if self._fails(report)]:
            raise pulumi.RunError(f"The run fails because of the hold on {', '.join(failed)}.")


class StackRollout(Rollout):
    """One whose settings are the stack file's, so that a destroy may read them there again."""

    _follows_stack_file = True


_defaults: WeakKeyDictionary[pulumi.Resource, Rollout] = WeakKeyDictionary()


class Component(pulumi.ComponentResource):
    """One entry of a rollout, with its report as outputs."""

    report: pulumi.Output[Report]
    state: pulumi.Output[str]
    reason: pulumi.Output[str]
    message: pulumi.Output[str]
    probed: pulumi.Output[bool]

    def __init__(
        self,
        type_name: str,
        name: str,
        intent: pulumi.Output[Any],
        rollout: Rollout | None,
        opts: pulumi.ResourceOptions | None,
    ) -> None:
        super().__init__(f"certshift:index:{type_name}", name, None, opts)
        self.rollout = rollout or Rollout.default()
        self.rollout.add(intent, opts)
        self.report = pulumi.Output.all(self.rollout.reports, intent).apply(lambda both: both[0][both[1].section][name])
        self.state, self.reason = self.report["state"], self.report["reason"]
        self.message, self.probed = self.report["message"], self.report["probed"]
        self._read_report()
        self.register_outputs({"report": self.report})

    def _read_report(self) -> None:
        """Set the outputs that only this kind of entry has."""


def _gather(intents: list[pulumi.Input[Intent]]) -> pulumi.Input[list[Intent]]:
    if all(isinstance(intent, Intent) for intent in intents):
        return _distinct(intents)
    return pulumi.Output.all(*intents).apply(_distinct)


def _distinct(intents: Sequence[Any]) -> list[Intent]:
    if problems := clashes(intents) + broken_rules(intents):
        raise _RefusedError(*problems)
    return list(intents)


def _manifests(intents: Sequence[Intent]) -> dict[str, str]:
    """By entry, a JSON list of the objects that it asks for."""
    return {str(intent.entry): json.dumps(found) for intent in intents if (found := list(intent.manifests()))}


def _hide_credentials(kubeconfig: pulumi.Input[str]) -> pulumi.Output[str]:
    """A kubeconfig given as text may hold a key, and one given as a path does not."""
    return pulumi.Output.from_input(kubeconfig).apply(
        lambda value: pulumi.Output.secret(value) if "\n" in value or "{" in value else value
    )
