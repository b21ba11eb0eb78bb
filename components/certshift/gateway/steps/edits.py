"""Changes to the Gateway itself. Apps ask for them, and one guarded write makes all that are asked for together."""

from collections.abc import Sequence
from dataclasses import dataclass

from certshift.gateway.observe.admission import edit_admission
from certshift.gateway.observe.gateway import Site
from certshift.gateway.spec.kinds import GATEWAY
from certshift.gateway.spec.records import Drain, GatewayRecord, Origin, Plaintext
from certshift.kube.objects import Obj, merge_patch
from certshift.kube.writes import Patch, Write
from certshift.planning import Wait

RESTORE, SWITCH, ADMIT, DRAIN, RECORD, WITHDRAW = (
    "ListenerRestored",
    "ListenerRemoved",
    "NamespaceAdmitted",
    "ListenerDrained",
    "RecordUpdated",
    "NamespaceWithdrawn",
)
HEAD_START_SECONDS = 1
"""The controller watches each kind apart, so a write can overtake one that was made just before it."""


@dataclass(frozen=True)
class Ask(Wait):
    """An app waits for a write to the Gateway. Its reason says which write it belongs to."""

    admit: str = ""
    withdraw: str = ""
    remove: str = ""
    restore: Origin | None = None
    repoint: tuple[str, list[Obj], Drain | None] | None = None
    """A listener, its new `certificateRefs`, and the drain that this starts, if it does."""
    plaintext: tuple[str, Plaintext | None] | None = None
    first: Sequence[Write] = ()
    """What must exist before the Gateway refers to it."""


def gateway_writes(site: Site, asks: Sequence[Ask]) -> list[Write]:
    removed = {ask.remove for ask in asks}
    listeners = [listener.spec for listener in site.listeners if listener.name not in removed]
    for origin in sorted((ask.restore for ask in asks if ask.restore), key=lambda origin: len(origin.after)):
        listeners.insert(_place_for(origin, listeners), origin.listener)
    allowed, record = edit_admission(
        site.gateway, site.record, {ask.admit for ask in asks} - {""}, {ask.withdraw for ask in asks} - {""}
    )
    drains, plaintext = dict(record.drains), dict(record.plaintext)
    for name, refs, drain in (ask.repoint for ask in asks if ask.repoint):
        listeners = [_with_refs(each, refs) if each["name"] == name else each for each in listeners]
        earlier = drains.pop(name, None)
        if drain:
            drains[name] = drain.model_copy(
                update={"hostnames": (earlier.hostnames if earlier else ()) + drain.hostnames}
            )
    for key, saved in (ask.plaintext for ask in asks if ask.plaintext):
        plaintext.pop(key, None)
        plaintext |= {key: saved} if saved else {}
    record = record.model_copy(update={"drains": drains, "plaintext": plaintext})
    spec = {key: value for key, value in site.gateway["spec"].items() if key != "allowedListeners"}
    spec |= {"listeners": listeners} | ({"allowedListeners": allowed} if allowed else {})
    changes = {"metadata": record_change(record), "spec": merge_patch(site.gateway["spec"], spec)}
    first = {(write.kind, write.obj["metadata"]["name"]): write for ask in asks for write in ask.first}
    return [*first.values(), Patch(GATEWAY, site.gateway, changes)]


def record_change(record: GatewayRecord) -> Obj:
    return {"annotations": {record.annotation: None} if record == GatewayRecord() else record.annotations()}


def _with_refs(listener: Obj, refs: list[Obj]) -> Obj:
    return listener | {"tls": listener["tls"] | {"certificateRefs": refs}}


def _place_for(origin: Origin, listeners: list[Obj]) -> int:
    """Where it stood, but never first on its port: Envoy names a port after its first listener, and would drain it."""
    earlier = [index for index, each in enumerate(listeners) if each["name"] in origin.after]
    same_port = [index for index, each in enumerate(listeners) if each["port"] == origin.listener["port"]]
    return max([*earlier, *same_port[:1]], default=-1) + 1
