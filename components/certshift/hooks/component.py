"""The base of the components: one entry of a rollout, with a resource of its own in the engine."""

import asyncio
import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import pulumi
from pydantic import BaseModel

from certshift.engine.subjects import encode
from certshift.hooks.inputs import Inputs, RefusedError, later, marked, output, pick
from certshift.hooks.internals import protects, reference
from certshift.hooks.members import Declared, EntryResource, Member, leaves_of
from certshift.hooks.options import differ, provider_of, require_honoured, way_to_cluster
from certshift.hooks.outcome import Outcome
from certshift.hooks.providers import EntryProvider
from certshift.hooks.rollout import SHARED, Rollout
from certshift.hooks.state import Props
from certshift.planning import Entry, Intent, Report


class Component(pulumi.ComponentResource):
    """One entry of a rollout, with its report as outputs."""

    report: pulumi.Output[Report]
    state: pulumi.Output[str]
    reason: pulumi.Output[str]
    message: pulumi.Output[str]
    probed: pulumi.Output[bool]
    rollout: Rollout
    _member: Member
    _kind: ClassVar[tuple[str, str, type[BaseModel]]]
    """The name of its type, its section, and the model of its spec."""

    def __init__(
        self,
        name: str,
        spec: object,
        build: Callable[..., Intent],
        uses: Sequence["Component | None"],
        rollout: Rollout | None,
        opts: pulumi.ResourceOptions | None,
    ) -> None:
        """`build` gets the spec, and the intent of each in `uses`. Without `rollout`, it joins that of the first."""
        type_name, section, _ = self._kind
        entry, used = Entry(section, name), [each for each in uses if each]
        require_honoured(str(entry), opts)
        # Waiting here for another entry of the rollout would keep this one from joining it.
        own = copy.copy(opts or pulumi.ResourceOptions())
        depends_on, own.depends_on = own.depends_on, None
        super().__init__(f"certshift:index:{type_name}", name, None, own)
        self.rollout = rollout = rollout or (used[0].rollout if used else Rollout.default(provider_of(self)))
        rollout._require_open()
        retained = bool(own.retain_on_delete or rollout._opts.retain_on_delete)
        protected = protects(self) or (own.protect is None and protects(rollout))
        self._member = member = Member(entry, rollout, [each._member for each in used], retained, protected)
        member.declared = asyncio.ensure_future(self._declare(spec, build, uses))
        member.ready = asyncio.ensure_future(self._await_dependencies(depends_on))
        rollout._members.append(member)
        ledger, props = rollout._ledger, asyncio.ensure_future(self._props())
        member.resource = EntryResource(
            EntryProvider(),
            member,
            pick(props, *SHARED, "entries", "uses")
            | {"name": str(entry), "stack": ledger.stack, "cluster": ledger.cluster, "stackName": rollout._stack_name},
            pulumi.ResourceOptions(
                parent=self,
                depends_on=pulumi.Output.from_input(self._dependencies()),
                protect=protected or None,
                retain_on_delete=retained or None,
                deleted_with=own.deleted_with or rollout._opts.deleted_with,
            ),
        )
        self.report = member.resource.registered.apply(lambda _: later(rollout._outcome, self._report))
        self.state, self.reason = self.report["state"], self.report["reason"]
        self.message, self.probed = self.report["message"], self.report["probed"]
        self._read_report()
        self.register_outputs({"report": self.report})

    def _read_report(self) -> None:
        """Set the outputs that only this kind of entry has."""

    def _reported(self, key: str) -> pulumi.Output[Any]:
        return self.report.apply(lambda report: report.get(key))

    def _once_applied(self, value: pulumi.Output[Any]) -> pulumi.Output[Any]:
        return self._member.resource.registered.apply(lambda _: later(self.rollout._outcome, lambda _: value))

    def _from_intent(self, read: Callable[[Any], object]) -> pulumi.Output[Any]:
        """Known before the run."""

        def found(declared: Declared) -> pulumi.Output[Any]:
            intent = declared.intent
            return output(intent and read(intent), secret=bool(intent and intent.hidden), known=bool(intent))

        return later(self._member.declared, found)

    async def _declare(
        self, spec: object, build: Callable[..., Intent], uses: Sequence["Component | None"]
    ) -> Declared:
        inputs, model = Inputs(), self._kind[2]
        given = await inputs.resolve(spec)
        used = [(await each._member.declared).intent if each else None for each in uses]
        if not inputs.known or any(each and not intent for each, intent in zip(uses, used, strict=True)):
            return Declared(None, inputs)
        try:
            intent = build(model.model_validate(given), *used)
        except ValueError as error:
            raise inputs.refusal(self._member.entry, error, model) from None
        theirs = {secret for each in used if each for secret in each.hidden or ()}
        return Declared(marked(intent, inputs.secrets, theirs), inputs)

    async def _await_dependencies(self, depends_on: object) -> list[pulumi.Resource]:
        member, rollout = self._member, self.rollout
        await rollout._sealed
        provider = provider_of(self)
        if (
            provider
            and provider is not rollout._provider
            and differ(await way_to_cluster(provider), await rollout._way)
        ):
            raise RefusedError(
                f"{member.entry}: its Kubernetes provider has another kubeconfig or context than the rollout that it "
                f"joins, {rollout.pulumi_resource_name}. Give that provider to its gateway, issuer or rollout too."
            )
        given = await Inputs().resolve(depends_on) or []
        named = [each for each in (given if isinstance(given, list) else [given]) if each]
        found = {*leaves_of(named), *(await member.declared).inputs.resources, *(each.resource for each in member.uses)}
        near = {each.member for each in found if isinstance(each, EntryResource) and each.member.rollout is rollout}
        member.after = {each for each in near if each not in member.uses and each is not member}
        others = [each for each in found if getattr(each, "member", None) not in near]
        for each in others:
            await each.urn.future()
        return others

    async def _dependencies(self) -> list[pulumi.Resource]:
        member = self._member
        await self.rollout._gathered
        near = [*member.after, *(each for each in member.uses if each.rollout is member.rollout)]
        return [*await member.ready, *[reference(await each.resource.registered.future() or "") for each in near]]

    async def _props(self) -> Props:
        member, gathered = self._member, await self.rollout._gathered

        def listed(members: Sequence[Member]) -> pulumi.Output[dict[str, str]]:
            intents = [intent for each in members if (intent := each.declared.result().intent)]
            parts, secret = [part for each in intents for part in each.parts()], any(each.hidden for each in intents)
            return output(encode(parts), secret=secret, known=len(intents) == len(members))

        return gathered.props | {"entries": listed([member]), "uses": listed(member.uses)}

    def _report(self, outcome: Outcome | None) -> pulumi.Output[Report]:
        return outcome.report(self._member.entry) if outcome else output(None, known=False)
