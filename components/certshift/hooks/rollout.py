"""The rollout, which gathers a program's entries for one cluster and applies them together."""

import asyncio
import json
import traceback
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pulumi
from pulumi import dynamic

from certshift.engine.subjects import encode
from certshift.hooks import internals
from certshift.hooks.inputs import Inputs, RefusedError, later, marked, output, pick
from certshift.hooks.members import Declared, Member, break_circles, leaves_of
from certshift.hooks.options import provider_of, require_honoured, way_to_cluster
from certshift.hooks.outcome import Outcome
from certshift.hooks.providers import STATE_VERSION, TARGET_ALL, LedgerProvider, ShiftProvider
from certshift.hooks.state import ComponentOptions, Props, secrets_in
from certshift.planning import Intent, Report, Settings
from certshift.planning.intent import clashes
from certshift.planning.records import stack_label
from certshift.planning.secrets import redact
from certshift.rules.intents import broken_rules

T = TypeVar("T")
SHARED = ("version", "kubeconfig", "context", "kubeCluster", "settings", "sealed", "rollout")
_LISTS = ("entries", "components", "unknown", "elsewhere")


class _Ledger(dynamic.Resource, module="certshift", name="Ledger"):
    stack: pulumi.Output[str]
    cluster: pulumi.Output[str]
    dropped: pulumi.Output[dict[str, str] | None]


class _Shift(dynamic.Resource, module="certshift", name="Shift"):
    entries: pulumi.Output[dict[str, str]]
    reports: pulumi.Output[str]


@dataclass
class _Program:
    """All the rollouts of one run."""

    defaults: dict[pulumi.ProviderResource | None, "Rollout"] = field(default_factory=dict)
    waiting: dict[asyncio.Future[Any], list[Member]] = field(default_factory=dict)
    stuck: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_event_loop().create_future())
    watcher: asyncio.Future[None] | None = None


_programs: WeakKeyDictionary[pulumi.Resource, _Program] = WeakKeyDictionary()


def _program() -> _Program:
    root = pulumi.runtime.get_root_resource()
    assert root is not None, "a rollout needs a running Pulumi program"
    return _programs.setdefault(root, _Program())


@dataclass(frozen=True)
class Gathered:
    props: Props
    intents: list[Intent]
    settings: Settings

    @property
    def secrets(self) -> set[str]:
        return {secret for intent in self.intents for secret in intent.hidden or ()}


class Rollout(pulumi.ComponentResource):
    """Changes one cluster. Its entries share one deadline, and all are checked before the first write.

    Components join the stack's default rollout, or that of their Kubernetes provider, unless they are given another.
    Make your own to choose the settings in code, or when one component's input depends on another's output.
    """

    reports: pulumi.Output[dict[str, dict[str, Report]]]
    """What became of each entry, by section and name. It is a secret if any entry has one."""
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
        require_honoured(f"Rollout {name}", opts)
        super().__init__("certshift:index:Rollout", name, None, opts)
        self._opts = opts or pulumi.ResourceOptions()
        self._settings = settings or Settings()
        self._intents: list[pulumi.Input[Intent]] = []
        self._members: list[Member] = []
        self._after: list[Any] = [self._opts.depends_on]
        self._provider = provider_of(self)
        self._program, self._error = _program(), internals.program_error()
        self._sealed = asyncio.ensure_future(self._seal())
        self._way = asyncio.ensure_future(way_to_cluster(self._provider, kubeconfig=kubeconfig, context=context))
        self._sources = Inputs()
        self._gathered = self._unless_stuck(self._gather())
        self._stack_name = pulumi.get_stack() if self._follows_stack_file else ""
        stack = {"stack": stack_label(pulumi.get_project(), pulumi.get_stack()), "stackName": self._stack_name}
        self._ledger = ledger = _Ledger(
            LedgerProvider(),
            name,
            pick(asyncio.ensure_future(self._props()), *SHARED, *_LISTS, "manifests")
            | stack
            | {"cluster": None, "dropped": None},
            pulumi.ResourceOptions(
                parent=self,
                depends_on=later(self._gathered, lambda _: list(self._sources.resources)),
                retain_on_delete=self._opts.retain_on_delete,
                deleted_with=self._opts.deleted_with,
            ),
        )
        past = {"stack": ledger.stack, "cluster": ledger.cluster, "dropped": ledger.dropped, "reports": None}
        self._shift = _Shift(
            ShiftProvider(),
            name,
            pick(self._unless_stuck(self._entered()), *SHARED, *_LISTS)
            | past
            | {"preview": pulumi.runtime.is_dry_run()},
            pulumi.ResourceOptions(parent=self),
        )
        self._outcome = asyncio.ensure_future(self._finish())
        outcome: pulumi.Output[Outcome | None] = self._shift.urn.apply(lambda _: self._outcome)
        self.reports = outcome.apply(
            lambda it: output(it and it.reports, secret=bool(it and it.secrets), known=bool(it))
        )
        # Logging an error does not fail a run. Pulumi raises this only once it has saved the outputs.
        outcome.apply(lambda known: known.fail_if_due() if known else None)
        self.register_outputs({})

    @staticmethod
    def default(provider: pulumi.ProviderResource | None = None) -> "Rollout":
        """The stack's own rollout, or a provider's. The `certshift:` config keys are its settings."""
        defaults = _program().defaults
        if provider not in defaults:
            from certshift.hooks.config import settings_from_config

            name = f"certshift-{provider.pulumi_resource_name}" if provider else "certshift"
            opts = pulumi.ResourceOptions(providers=[provider]) if provider else None
            defaults[provider] = StackRollout(name, settings_from_config(), opts=opts)
        return defaults[provider]

    def add(self, intent: pulumi.Input[Intent], opts: pulumi.ResourceOptions | None = None) -> None:
        """An entry with no resource of its own. It leaves when a program that ends well no longer adds it."""
        self._require_open()
        if opts:
            require_honoured("Rollout.add", opts, frozenset({"depends_on"}))
            self._after.append(opts.depends_on)
        self._intents.append(intent)

    def _require_open(self) -> None:
        if self._sealed.done():
            raise RefusedError(
                "A certshift component was made after its rollout had started. Make components while the program "
                "runs, not inside `apply` or after an `await`; their arguments may be Outputs."
            )

    def _unless_stuck(self, work: Awaitable[T]) -> asyncio.Future[T]:
        program = self._program

        async def race() -> T:
            task = asyncio.ensure_future(work)
            program.waiting[task] = self._members
            if program.watcher is None or program.watcher.done():
                program.watcher = asyncio.ensure_future(break_circles(program.waiting, program.stuck))
            either: list[asyncio.Future[Any]] = [task, program.stuck]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                await program.stuck
            return task.result()

        return asyncio.ensure_future(race())

    async def _seal(self) -> None:
        # Pulumi runs no task until the program's own code has returned or waits for it.
        await asyncio.sleep(0)
        while internals.program_is_in_a_call():
            await asyncio.sleep(0.01)
        # Half a program would be taken for the whole, and a CA would be rotated without its other users.
        if error := self._error():
            # On its way through the rollout's futures, the error loses its own traceback.
            error.add_note("Raised by the program at:\n" + "".join(traceback.format_tb(error.__traceback__)))
            raise error

    async def _gather(self) -> Gathered:
        await self._sealed
        declared = [await self._declare(each) for each in self._intents]
        declared += [await member.declared for member in self._members]
        for member in self._members:
            await member.ready
        for given in await self._sources.resolve(self._after):
            self._sources.resources.update(leaves_of(given if isinstance(given, list) else filter(None, [given])))
        intents = [part for each in declared if each.intent for part in each.intent.parts()]
        secrets = {secret for intent in intents for secret in intent.hidden or ()}
        if problems := clashes(intents) + broken_rules(intents):
            raise RefusedError(*(redact(problem, secrets) for problem in problems))
        unknown = [str(member.entry) for member in self._members if not member.declared.result().intent]
        nameless = sum(not each.intent for each in declared) > len(unknown)
        others = {member for members in self._program.waiting.values() for member in members} - set(self._members)
        settings, shared = await self._shared()
        lists = {
            # A diff gives a secret one line. So an edit is printed once, and not again in each copy of the entries.
            "entries": output(encode(intents), secret=bool(secrets or self._members), known=not nameless),
            "manifests": output(_manifests(intents), secret=True),
            "components": {str(member.entry): _options(member) for member in self._members} or None,
            "unknown": unknown or None,
            "elsewhere": sorted({str(member.entry) for member in others}) or None,
        }
        return Gathered(shared | lists, intents, settings)

    async def _declare(self, given: pulumi.Input[Intent]) -> Declared:
        inputs = Inputs(resources=self._sources.resources)
        intent = await inputs.resolve(given)
        return Declared(marked(intent, inputs.secrets, set()) if inputs.known else None, inputs)

    async def _shared(self) -> tuple[Settings, Props]:
        inputs, way = Inputs(resources=self._sources.resources), await self._way
        given = await inputs.resolve(self._settings)
        try:
            settings = Settings.model_validate(given if inputs.known else {})
        except ValueError as error:
            raise inputs.refusal("Settings", error, Settings) from None
        secret = bool(inputs.secrets) or self._has_secret_settings()
        # A kubeconfig given as text may hold a key, and one given as a path does not.
        path, cluster = way["kubeconfig"], way["cluster"]
        inline = "\n" in path.value or "{" in path.value
        sealed = [key for key, each in way.items() if each.secret and not (key == "kubeconfig" and inline)]
        return settings, {
            "version": STATE_VERSION,
            "kubeconfig": output(path.value, secret=path.secret or inline, known=path.known),
            "context": way["context"].as_input(),
            "kubeCluster": cluster.as_input() if cluster.value or not cluster.known else None,
            "settings": output(settings.model_dump_json(), secret=secret, known=inputs.known),
            # A provider cannot see the mark, and must store a value anew once it has become a secret.
            "sealed": [*sealed, *(["settings"] if secret else [])] or None,
            "rollout": await self.urn.future(),
        }

    def _has_secret_settings(self) -> bool:
        return False

    async def _props(self) -> Props:
        return (await self._gathered).props

    async def _entered(self) -> Props:
        """No write comes before every entry is in the state, so that a destroy after a kill finds them all."""
        gathered = await self._gathered
        for member in self._members:
            await member.resource.registered.future()
        return gathered.props | {"entries": pulumi.Output.secret(gathered.props["entries"])}

    async def _finish(self) -> Outcome | None:
        """None in a preview that has changes."""
        try:
            gathered, text = await self._gathered, await self._shift.reports.future()
            applied = await self._shift.entries.future()
        except BaseException as error:
            for member in self._members:
                if not member.applied.done():
                    member.applied.set_exception(error)
            raise
        for member in self._members:
            member.let_go(applied=True)
        # A create that --target skipped has no reports, whatever else it seems to have.
        if not pulumi.runtime.is_dry_run() and text is None:
            text, applied = "{}", {}
        if applied is not None and applied != encode(gathered.intents):
            self._left_out(gathered.intents, applied)
        if text is None:
            return None
        intents = {intent.entry: intent for intent in gathered.intents}
        outcome = Outcome(
            json.loads(text), intents, gathered.secrets | secrets_in({"entries": applied}), gathered.settings
        )
        outcome.announce(self)
        return outcome

    def _left_out(self, intents: Sequence[Intent], applied: dict[str, str]) -> None:
        changed = sorted({str(each.declared_as) for each in intents if not encode([each]).items() <= applied.items()})
        if not changed:
            return
        message = f"--target or --exclude left out the change to {', '.join(changed)}. {TARGET_ALL}"
        if any("certshift:index:" in argument for argument in internals.engine_arguments()):
            raise RefusedError(message)
        pulumi.log.warn(message, self)


class StackRollout(Rollout):
    """One whose settings are the stack file's, so that a destroy may read them there again."""

    _follows_stack_file = True

    def _has_secret_settings(self) -> bool:
        from certshift.hooks.config import settings_are_secret

        return settings_are_secret()

    def section(self, section: str) -> pulumi.Output[dict[str, Any]]:
        return later(self._outcome, lambda known: known.section(section) if known else output(None, known=False))


def _options(member: Member) -> str:
    after, uses = (tuple(sorted(str(each.entry) for each in found)) for found in (member.after, member.uses))
    options = ComponentOptions(retain=member.retained, protect=member.protected, uses=uses, after=after)
    return options.model_dump_json(exclude_defaults=True)


def _manifests(intents: Sequence[Intent]) -> dict[str, str]:
    """By entry, a JSON list of the objects that it asks for."""
    return {str(intent.entry): json.dumps(found) for intent in intents if (found := list(intent.manifests()))}
