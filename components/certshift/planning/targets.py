"""An operator's custom resource that an entry works on: one that exists, or one made from the entry's `spec`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import TypeAdapter, ValidationError

from certshift.kube.kinds import CRD, Kind
from certshift.kube.objects import Obj, describe, dig, is_deleting, merge_patch, without_nulls
from certshift.kube.schema import schema_of, unknown_fields
from certshift.kube.writes import Create, Patch, manifest
from certshift.planning.intent import READ, WRITE, Intent, Need
from certshift.planning.owners import left_to_owner
from certshift.planning.reasons import Reason
from certshift.planning.records import Record, name_taken, owned_labels
from certshift.planning.secrets import conceal, reveal
from certshift.planning.steps import Act, Entry, Hold, Pending, Wait
from certshift.planning.world import World
from certshift.planning.writers import reconciler_of
from certshift.values import DnsLabel

_READ_BACK_SECONDS = 10
"""A write that is still due after this long has not just lost a race: something undoes it."""


class AppliedSpec(Record):
    """The `spec` last written. Webhooks rewrite what is stored, so comparing with that would never settle."""

    annotation: ClassVar[str] = "certshift.io/applied-spec"
    spec: dict[str, Any]
    """With a digest in place of each secret."""


@dataclass(frozen=True)
class Target:
    entry: Entry
    kind: Kind
    namespace: str
    name: str
    spec: Obj | None
    """None for an object that must exist."""
    ignore_other_writers: bool | None = None

    def __str__(self) -> str:
        return f"{self.kind.name} {self.namespace}/{self.name}"

    @property
    def needs(self) -> list[Need]:
        return [Need(CRD, READ), Need(self.kind, (*READ, "patch") if self.spec is None else WRITE, self.namespace)]

    def live(self, world: World) -> Obj | None:
        return world.cluster.get(self.kind, self.namespace, self.name)

    def other_writer(self, world: World) -> str | None:
        """Who would undo a change to the object's spec."""
        live = self.live(world)
        return reconciler_of(live) if live and not self.ignore_other_writers else None

    def schema(self, world: World) -> Obj:
        return schema_of(world.cluster.get(CRD, None, self.kind.resource), self.kind)

    def refusal(self, tls: Obj, world: World) -> Hold | None:
        """Why the object cannot be given these TLS fields of its spec."""
        return self.unavailable(world) or self.unsupported(tls, world)

    def unavailable(self, world: World) -> Hold | None:
        live = self.live(world)
        if live is None and self.spec is None:
            return Hold(
                Reason.CLUSTER_NOT_FOUND, f"{self} does not exist", "correct namespace and name, or give a spec"
            )
        if live and is_deleting(live):
            return Hold("ClusterDeleting", f"{self} is being deleted", "wait until it is gone")
        if self.spec is not None and (taken := name_taken(live, world.stack)):
            return Hold(taken.reason, taken.cause, f"leave out spec to change only its TLS fields, or {taken.fix}")
        if self._spec_changes(live) and (writer := self.other_writer(world)):
            cause = f"The entry's spec has changed, but {writer} also writes {self}, and would undo that"
            return Hold("OtherWriter", cause, "make the change there, and take spec out of the entry")
        return None

    def unsupported(self, tls: Obj, world: World) -> Hold | None:
        if unknown := list(unknown_fields(self.schema(world), {"spec": overlay(self.spec or {}, tls)})):
            cause = f"The installed CRD {self.kind.resource} has no {', '.join(unknown)}"
            return Hold("FieldNotSupported", cause, "correct the field, or upgrade the operator and its CRDs")
        return None

    def has(self, tls: Obj, world: World) -> bool:
        """Whether the object's spec has these TLS fields already."""
        return has_fields((self.live(world) or {}).get("spec"), tls)

    def spec_after(self, tls: Obj, world: World) -> Obj:
        """The object's spec once `write` is done."""
        live = self.live(world)
        spec: Obj = merged(merged(live.get("spec") if live else {}, self._spec_changes(live)), tls)
        return spec

    def write(self, tls: Obj, reason: Reason, message: str, world: World) -> Pending | None:
        """The one write after which the object has its spec and these TLS fields, if it has not read back so."""
        live = self.live(world)
        record = {"annotations": self.record(world)} if self.spec is not None else {}
        if live is None:
            metadata = record | {"labels": owned_labels(world.stack)}
            made = manifest(self.kind, self.namespace, self.name, metadata, spec=self.spec_after(tls, world))
            return Act("CreateCluster", f"create {self}", [Create(self.kind, made)])
        changes = self._spec_changes(live)
        due = bool(changes) or self.record_leaks(world)
        has_tls = self.has(tls, world)
        if self.other_writer(world) and not has_tls:
            change = Patch(self.kind, live, {"spec": tls})
            return left_to_owner(Act(reason, message, [change]), change)
        if not due and has_tls:
            return None
        if world.waited(self.entry, reason) > _READ_BACK_SECONDS or world.waited(self.entry, Reason.WRITE_NOT_KEPT):
            cause = f"{describe(live)} does not read back with the TLS fields that were written"
            return Hold(Reason.WRITE_NOT_KEPT, cause, "find the webhook or the sync tool that resets them")
        if has_tls:
            reason, message = Reason.UPDATE_CLUSTER, f"update the spec of {self}"
        patch = {"spec": overlay(changes, tls), "metadata": record if due else {}}
        act, last = Act(reason, message, [Patch(self.kind, live, patch)]), world.last_decision(self.entry)
        # The same write to the same version changed nothing, so rest for a round before the next try.
        return Wait(reason, f"{self} has not taken the change") if last and last.step == act else act

    def applied(self, live: Obj | None) -> Obj | None:
        """The `spec` last written, in a form to compare with the entry's."""
        record = AppliedSpec.read(live)
        return reveal(record.spec, self.spec) if record else None

    def record(self, world: World) -> dict[str, str]:
        """The annotation that says that the entry's `spec` has been written."""
        return AppliedSpec(spec=conceal(self.spec, self._secrets(world))).annotations(self.live(world))

    def record_leaks(self, world: World) -> bool:
        """Whether the annotation has a value in the clear that has since become a secret."""
        record = AppliedSpec.read(self.live(world)) if self.spec is not None else None
        return record is not None and conceal(record.spec, self._secrets(world)) != record.spec

    def _secrets(self, world: World) -> list[str]:
        return [value for each in world.intents if each.hidden and each.entry == self.entry for value in each.hidden]

    def _spec_changes(self, live: Obj | None) -> Obj:
        return {} if self.spec is None else merge_patch(self.applied(live) or {}, without_nulls(self.spec))


class TargetIntent(Intent):
    """An entry that stands for one object of one kind."""

    name: str
    spec: Any
    """The section's own model. Each has `namespace`, `spec`, `ignore_other_writers` and `allow_disruption`."""

    @property
    def kind(self) -> Kind:
        raise NotImplementedError

    @property
    def target(self) -> Target:
        spec = self.spec
        return Target(self.entry, self.kind, spec.namespace, self.name, spec.spec, spec.ignore_other_writers)

    @property
    def identity(self) -> str:
        return f"{self.target.namespace}/{self.target.name}"

    @property
    def claim(self) -> str:
        return str(self.target)


def name_from_key(key: str, form: Any = DnsLabel) -> str:
    """The object's name, for an entry that gives none."""
    try:
        return TypeAdapter[str](form).validate_python(key)
    except ValidationError:
        raise ValueError(f"{key!r} cannot be an object's name, so the entry needs `name`") from None


def merged(value: Any, patch: Any) -> Any:
    """The result of a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    old = value if isinstance(value, dict) else {}
    return {key: item for key, item in old.items() if key not in patch} | {
        key: merged(old.get(key), item) for key, item in patch.items() if item is not None
    }


def overlay(base: Obj, more: Obj) -> Obj:
    """Two merge patches as one. Unlike `merged`, this keeps the nulls that ask for a field's removal."""
    nested = (key for key, item in more.items() if isinstance(item, dict) and isinstance(base.get(key), dict))
    return base | more | {key: overlay(base[key], more[key]) for key in nested}


def has_fields(live: Any, wanted: Any) -> bool:
    """Like `contains`, but Go leaves out false and empty values."""
    if isinstance(wanted, dict):
        return all(has_fields(dig(live, key), item) for key, item in wanted.items())
    if isinstance(wanted, list) and wanted:
        return isinstance(live, list) and len(live) == len(wanted) and all(map(has_fields, live, wanted))
    return bool((live or None) == (wanted or None))
