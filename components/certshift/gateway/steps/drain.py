"""Ending a shared listener's open connections, which would otherwise get 404 for a host that has left it.

A proxy drains a listener only when it changes, so the listener points at copies of its Secrets for one drain time.
"""

from collections.abc import Sequence
from dataclasses import replace

from certshift.certs.material import material_in
from certshift.gateway.checks.gates import gateway_unseen
from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.ownership import listener_path
from certshift.gateway.observe.topology import Listener, Parent
from certshift.gateway.spec.api import SecretRef
from certshift.gateway.spec.manifests import DRAIN_LABEL
from certshift.gateway.spec.records import Drain
from certshift.gateway.steps.edits import GatewayEdit
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, labels_of, name_of
from certshift.kube.writes import Create, Delete, Write, ensure
from certshift.pki.adoption import secret_copy
from certshift.planning import Act, Hold, Reason, Wait
from certshift.planning.records import owned_labels
from certshift.planning.writers import Tool
from certshift.values import fit_name, short_hash

_COPIES = TLS_SECRET.labelled(DRAIN_LABEL)
_MARGIN_SECONDS = 3


def drain_seconds(view: GatewayView, controller: Controller) -> float:
    given = view.intent.spec.drain_time
    return controller.drain_seconds() if given is None else given.total_seconds()


def waited_out(move: Move, reason: Reason, seconds: float) -> bool:
    """Whether this run has waited for a whole drain under this reason."""
    return move.waited(reason) > seconds + _MARGIN_SECONDS


def too_long(move: Move, listener: Listener, seconds: float) -> Hold | None:
    """One run must see a drain from its start to its end."""
    if not seconds or seconds < move.world.settings.timeout.total_seconds():
        return None
    cause = f"Draining {listener} takes {seconds:g}s, which is longer than a run may"
    return Hold("DrainTooLong", cause, f"raise certshift:timeout to {seconds + 120:g}s or more")


def drain_source(move: Move, controller: Controller) -> Wait | None:
    view, listener = move.view, move.source_listener
    assert listener is not None
    running = view.record.drains.get(listener.name)
    if running and move.hostname in running.hostnames and view.is_on_copies(listener.name):
        seconds = drain_seconds(view, controller)
        if move.follows(Reason.ROUTES_SETTLED) or waited_out(move, Reason.DRAINING, seconds):
            return None
        draining = Wait(
            Reason.DRAINING, f"{seconds:g}s for the proxy to end the connections that were open on {listener}"
        )
        return draining if move.waited(Reason.DRAINING) else gateway_unseen(view) or draining
    return start_drain(move)


def start_drain(move: Move) -> Wait | None:
    """Flux is paused for it. Where a tool has no pause, it is a commit."""
    view, listener = move.view, move.source_listener
    assert listener is not None
    if (running := view.record.drains.get(listener.name)) and view.is_on_copies(listener.name):
        if move.hostname in running.hostnames:
            message = f"the Gateway write that leaves {move.hostname} for a later drain"
            return GatewayEdit(Reason.RECORD_UPDATED, message, missed=(listener.name, move.hostname))
        return Wait(Reason.DRAIN_BUSY, f"{listener} is being drained for other hosts first")
    secrets = [move.cluster.get(TLS_SECRET, *place) for place in listener.secrets]
    if not secrets or not all(secrets) or not any(map(listener.is_, view.listeners)):
        return None  # A listener that cannot serve has no connections.
    labels = owned_labels(move.world.stack) | {DRAIN_LABEL: short_hash(str(view.parent))}
    copies = [secret_copy(each, view.parent.namespace, _copy_name(view, each), labels) for each in secrets if each]
    first = [
        write
        for copy in copies
        for write in ensure(TLS_SECRET, move.cluster.get(TLS_SECRET, view.parent.namespace, name_of(copy)), copy)
    ]
    refs: list[SecretRef] = [{"group": "", "kind": "Secret", "name": name_of(copy)} for copy in copies]
    tool = move.git.tool(view.gateway, *listener_path(listener))
    by_commit = tool not in (None, Tool.FLUX)
    own = listener.spec["tls"]["certificateRefs"]
    drain = Drain(certificate_refs=own, hostnames=(move.hostname,), by_commit=by_commit or None)
    message = f"the Gateway write that drains {listener}"
    edit = GatewayEdit(Reason.LISTENER_DRAINED, message, repoint=(listener.name, refs, drain), first=first)
    return replace(edit, by_commit=by_commit, pause=tool is Tool.FLUX)


def renew_copies(view: GatewayView) -> Act | None:
    """Between two commits a listener may point at a copy for weeks, while only its own Secret is renewed."""
    writes: list[Write] = []
    for listener in view.listeners:
        drain = view.record.drains.get(listener.name)
        if not (drain and drain.by_commit and view.is_on_copies(listener.name)):
            continue
        for ref, place in zip(drain.certificate_refs, listener.secrets, strict=False):
            own = view.world.cluster.get(TLS_SECRET, ref.get("namespace") or view.parent.namespace, ref["name"])
            copy = view.world.cluster.get(TLS_SECRET, *place)
            # cert-manager's Gateway shim renews the copy itself.
            if own and copy and not view.survey.certificate_of(*place) and material_in(own):
                writes += ensure(TLS_SECRET, copy, secret_copy(own, *place, labels_of(copy)))
    return Act("CopyRenewed", "brought the copy of the shared listener's Secret up to date", writes) if writes else None


def finished_drains(view: GatewayView, moves: Sequence[Move]) -> list[GatewayEdit]:
    """Point each listener back, once no route is rewritten for its hosts, or only a commit is left to restore it."""
    over = {move.hostname for move in moves if move.by_commit and (move.settled or move.app.set is None)}
    # The same host may be moving on another Gateway.
    here = (
        route
        for route in view.topology.rewritten
        if any(Parent.named_by(ref, route.namespace) == view.parent for ref in route.parents)
    )
    moving = {host for route in here if route.record for host in route.record.hosts.values()} - over
    asks = []
    for name, drain in view.record.drains.items():
        if moving & set(drain.hostnames):
            continue
        listener = next((each for each in view.listeners if each.name == name), None)
        copies = [view.world.cluster.get(TLS_SECRET, *place) for place in listener.secrets] if listener else []
        ours = view.is_on_copies(name)
        refs = drain.certificate_refs if ours or not listener else listener.spec["tls"]["certificateRefs"]
        first = _collected(view, drain.certificate_refs, copies) if ours else []
        asks.append(
            GatewayEdit(
                Reason.LISTENER_DRAINED,
                f"pointed listener {name} back at its Secret",
                repoint=(name, refs, None),
                first=first,
                by_commit=ours and bool(drain.by_commit),
            )
        )
    return asks


def needs_copies(move: Move) -> bool:
    """A commit that names a copy may be open, or may come back by a revert until the rollback window has passed."""
    listener, moved_at = move.source_listener, move.record.moved_at
    if listener is None or move.git.tool(move.view.gateway, *listener_path(listener)) in (None, Tool.FLUX):
        return False
    return move.world.now < moved_at + move.view.intent.spec.rollback_window if moved_at else move.has_rewrites


def spent_copies(view: GatewayView) -> Act | Wait | None:
    if view.record.drains:
        return None
    spent = [
        Delete(_COPIES, copy)
        for copy in view.world.cluster.list(_COPIES, view.parent.namespace)
        if labels_of(copy)[DRAIN_LABEL] == short_hash(str(view.parent))
        and (view.parent.namespace, name_of(copy)) not in view.topology.secret_users
    ]
    if not spent:
        return None
    return gateway_unseen(view) or Act("CopyDeleted", "deleted the copy of the shared listener's Secret", spent)


def _copy_name(view: GatewayView, secret: Obj) -> str:
    return fit_name(f"{name_of(secret)}-drain-{short_hash(str(view.parent) + secret['metadata']['namespace'])}")


def _collected(view: GatewayView, refs: list[SecretRef], copies: list[Obj | None]) -> list[Write]:
    """cert-manager's Gateway shim deletes a Certificate that no listener names, and its Secret may go with it."""
    writes: list[Write] = []
    for ref, copy in zip(refs, copies, strict=False):
        place = ref.get("namespace") or view.parent.namespace, ref["name"]
        if copy and view.world.cluster.get(TLS_SECRET, *place) is None:
            writes.append(Create(TLS_SECRET, secret_copy(copy, *place, {})))
    return writes
