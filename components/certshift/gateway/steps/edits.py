"""Changes to the Gateway itself. Apps ask for them, and one guarded write makes all that are asked for together."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.admission import edit_admission
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.topology import Listener
from certshift.gateway.spec.api import ListenerSpec, SecretRef, with_secrets
from certshift.gateway.spec.kinds import GATEWAY
from certshift.gateway.spec.records import Drain, GatewayRecord, Origin, Plaintext
from certshift.kube.objects import Obj, annotations_of, merge_patch
from certshift.kube.writes import Patch, Write
from certshift.planning import Reason, Wait
from certshift.planning.writers import FLUX_PAUSE, PAUSED_BY

HEAD_START_SECONDS = 1
"""The controller watches each kind apart, so a write can overtake one that was made just before it."""


@dataclass(frozen=True)
class GatewayEdit(Wait):
    """An app waits for a write to the Gateway. Its reason says which write it belongs to."""

    admit: str = ""
    withdraw: str = ""
    remove: str = ""
    restore: Origin | None = None
    repoint: tuple[str, list[SecretRef], Drain | None] | None = None
    """A listener, its new `certificateRefs`, and the drain that this starts, if it does."""
    missed: tuple[str, str] | None = None
    """A listener, and a host that had not left it when its drain began."""
    plaintext: tuple[str, Plaintext | None] | None = None
    first: Sequence[Write] = ()
    """What must exist before the Gateway refers to it."""
    by_commit: bool = False
    urgent: bool = False
    """Requests may be failing, so it waits for no other app."""
    pause: bool = False
    """Flux must leave the Gateway alone until the drain is over."""

    def in_words(self) -> Iterator[str]:
        """For a person who makes the change by hand."""
        if self.remove:
            yield f"remove the listener {self.remove}"
        if self.restore:
            yield f"add the listener {json.dumps(self.restore.listener, sort_keys=True)}"
        if self.admit:
            yield f"have allowedListeners select the namespace {self.admit}"
        if self.withdraw:
            yield f"take the namespace {self.withdraw} out of allowedListeners"
        if self.repoint:
            name, refs, _ = self.repoint
            yield f"point the listener {name} at Secret {' and '.join(ref['name'] for ref in refs)}"


def edited(view: GatewayView, controller: Controller, edits: Sequence[GatewayEdit]) -> tuple[Obj, GatewayRecord]:
    """The Gateway's spec and record after the edits."""
    removed = {edit.remove for edit in edits}
    listeners = [listener.spec for listener in view.listeners if listener.name not in removed]
    for origin in sorted((edit.restore for edit in edits if edit.restore), key=lambda origin: len(origin.after)):
        listeners.insert(_place_for(origin, listeners, controller), origin.listener)
    allowed, record = edit_admission(
        view.gateway, view.record, {edit.admit for edit in edits} - {""}, {edit.withdraw for edit in edits} - {""}
    )
    drains, plaintext = dict(record.drains), dict(record.plaintext)
    for name, refs, drain in (edit.repoint for edit in edits if edit.repoint):
        listeners = [with_secrets(each, refs) if each["name"] == name else each for each in listeners]
        earlier = drains.pop(name, None)
        if drain:
            hostnames = tuple(dict.fromkeys((earlier.hostnames if earlier else ()) + drain.hostnames))
            drains[name] = (earlier or drain).model_copy(update=dict(drain) | {"hostnames": hostnames})
    for name, host in (edit.missed for edit in edits if edit.missed):
        others = tuple(each for each in drains[name].hostnames if each != host)
        drains[name] = drains[name].model_copy(update={"hostnames": others})
    for key, saved in (edit.plaintext for edit in edits if edit.plaintext):
        plaintext.pop(key, None)
        plaintext |= {key: saved} if saved else {}
    record = record.model_copy(update={"drains": drains, "plaintext": plaintext})
    spec = {key: value for key, value in view.gateway["spec"].items() if key != "allowedListeners"}
    spec |= {"listeners": listeners} | ({"allowedListeners": allowed} if allowed else {})
    return spec, record


def record_before(view: GatewayView, controller: Controller, edits: Sequence[GatewayEdit]) -> GatewayRecord:
    """What the record must say before a commit. What the commit ends is struck off once it has arrived."""
    begun = [
        replace(edit, withdraw="", repoint=edit.repoint if edit.repoint and edit.repoint[2] else None) for edit in edits
    ]
    return edited(view, controller, begun)[1]


def gateway_writes(view: GatewayView, controller: Controller, edits: Sequence[GatewayEdit]) -> list[Write]:
    spec, record = edited(view, controller, edits)
    changes = {"metadata": record_change(record), "spec": merge_patch(view.gateway["spec"], spec)}
    if any(edit.pause for edit in edits):
        changes["metadata"]["annotations"] |= {FLUX_PAUSE: "disabled", PAUSED_BY: view.world.stack}
    elif PAUSED_BY in annotations_of(view.gateway) and not record.drains:
        changes["metadata"]["annotations"] |= {FLUX_PAUSE: None, PAUSED_BY: None}
    first = {(write.kind, write.obj["metadata"]["name"]): write for edit in edits for write in edit.first}
    return [*first.values(), Patch(GATEWAY, view.gateway, changes)]


def record_change(record: GatewayRecord) -> Obj:
    empty = record == GatewayRecord() and not record.model_extra
    return {"annotations": {record.annotation: None} if empty else record.annotations()}


def _place_for(origin: Origin, listeners: list[ListenerSpec], controller: Controller) -> int:
    """Where it stood, but never before the listener that its port depends on."""
    before = {*origin.after, controller.anchor(listeners, origin.listener["port"])}
    return max((index for index, each in enumerate(listeners) if each["name"] in before), default=-1) + 1


def remove_listener(listener: Listener, admit: str = "") -> GatewayEdit:
    message = f"the Gateway write that removes listener {listener.name}"
    return GatewayEdit(Reason.LISTENER_REMOVED, message, remove=listener.name, admit=admit)


def restore_listener(origin: Origin, withdraw: str = "") -> GatewayEdit:
    message = f"the Gateway write that restores listener {origin.listener['name']}"
    return GatewayEdit(Reason.LISTENER_RESTORED, message, restore=origin, withdraw=withdraw)
