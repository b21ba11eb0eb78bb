"""Ending a shared listener's open connections, which would otherwise get 404 for a host that has left it.

Envoy drains a filter chain only when it changes, so the listener points at copies of its Secrets for one drain time.
"""

from certshift.gateway.checks.gates import gateway_unseen
from certshift.gateway.observe.gateway import Site
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.kinds import ENVOY_PROXY, GATEWAY_CLASS
from certshift.gateway.spec.records import Drain
from certshift.gateway.steps.edits import DRAIN, Ask
from certshift.gateway.steps.secrets import secret_copy
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, dig, labels_of, name_of
from certshift.kube.writes import Create, Delete, Write, ensure
from certshift.planning import Act, Wait
from certshift.planning.records import owned_labels
from certshift.values import fit_name, parse_duration, short_hash

_COPY_LABEL = "certshift.io/drain"
_COPIES = TLS_SECRET.labelled(_COPY_LABEL)
_DEFAULT_SECONDS = 60
_MARGIN_SECONDS = 3


def drain_seconds(site: Site) -> float:
    if site.intent.spec.drain_time is not None:
        return site.intent.spec.drain_time.total_seconds()
    cluster = site.world.cluster
    class_name = site.gateway["spec"]["gatewayClassName"]
    gateway_class = cluster.get(GATEWAY_CLASS, None, class_name) if cluster.can_list(GATEWAY_CLASS) else None
    refs = dig(site.gateway, "spec", "infrastructure", "parametersRef"), dig(gateway_class, "spec", "parametersRef")
    for ref in filter(None, refs):
        namespace = ref.get("namespace", site.parent.namespace)
        proxy = cluster.get(ENVOY_PROXY, namespace, ref["name"]) if cluster.can_list(ENVOY_PROXY, namespace) else None
        if timeout := dig(proxy, "spec", "shutdown", "drainTimeout"):
            return parse_duration(timeout).total_seconds()
    return _DEFAULT_SECONDS


def drain_source(move: Move) -> Wait | None:
    site, listener = move.site, move.source
    assert listener is not None
    running = site.record.drains.get(listener.name)
    if running and move.hostname in running.hostnames:
        seconds = drain_seconds(site)
        last = move.world.last_decision(move.entry)
        finished = last is not None and last.step.reason == "RoutesSettled"
        if finished or move.waited("Draining") > seconds + _MARGIN_SECONDS:
            return None
        draining = Wait("Draining", f"{seconds:g}s for Envoy to end the connections that were open on {listener}")
        return draining if move.waited("Draining") else gateway_unseen(site) or draining
    if running:
        return Wait("DrainBusy", f"{listener} is being drained for other hosts first")
    secrets = [move.cluster.get(TLS_SECRET, *place) for place in listener.secrets]
    if not secrets or not all(secrets) or not any(map(listener.is_, site.listeners)):
        return None  # A listener that cannot serve has no connections.
    labels = owned_labels(move.world.stack) | {_COPY_LABEL: short_hash(str(site.parent))}
    copies = [secret_copy(each, site.parent.namespace, _copy_name(site, each), labels) for each in secrets if each]
    first = [
        write
        for copy in copies
        for write in ensure(TLS_SECRET, move.cluster.get(TLS_SECRET, site.parent.namespace, name_of(copy)), copy)
    ]
    refs = [{"group": "", "kind": "Secret", "name": name_of(copy)} for copy in copies]
    drain = Drain(certificate_refs=listener.spec["tls"]["certificateRefs"], hostnames=(move.hostname,))
    message = f"the Gateway write that drains {listener}"
    return Ask(DRAIN, message, repoint=(listener.name, refs, drain), first=first)


def finished_drains(site: Site) -> list[Ask]:
    """Point each listener back, once no route is masked for its hosts."""
    asks = []
    for name, drain in site.record.drains.items():
        if any(route.record and route.record.hostname in drain.hostnames for route in site.topology.masked):
            continue
        listener = next((each for each in site.listeners if each.name == name), None)
        copies = [site.world.cluster.get(TLS_SECRET, *place) for place in listener.secrets] if listener else []
        # If somebody has pointed the listener elsewhere since, their choice stays.
        ours = all(copy is None or _COPY_LABEL in labels_of(copy) for copy in copies)
        refs = drain.certificate_refs if ours or not listener else listener.spec["tls"]["certificateRefs"]
        first = _collected(site, drain.certificate_refs, copies) if ours else []
        asks.append(Ask(DRAIN, f"pointed listener {name} back at its Secret", repoint=(name, refs, None), first=first))
    return asks


def spent_copies(site: Site) -> Act | Wait | None:
    if site.record.drains:
        return None
    spent = [
        Delete(_COPIES, copy)
        for copy in site.world.cluster.list(_COPIES, site.parent.namespace)
        if labels_of(copy)[_COPY_LABEL] == short_hash(str(site.parent))
        and (site.parent.namespace, name_of(copy)) not in site.topology.secret_users
    ]
    if not spent:
        return None
    return gateway_unseen(site) or Act("CopyDeleted", "deleted the copy of the shared listener's Secret", spent)


def _copy_name(site: Site, secret: Obj) -> str:
    return fit_name(f"{name_of(secret)}-drain-{short_hash(str(site.parent) + secret['metadata']['namespace'])}")


def _collected(site: Site, refs: list[Obj], copies: list[Obj | None]) -> list[Write]:
    """cert-manager's Gateway shim deletes a Certificate that no listener names, and its Secret may go with it."""
    writes: list[Write] = []
    for ref, copy in zip(refs, copies, strict=False):
        place = ref.get("namespace") or site.parent.namespace, ref["name"]
        if copy and site.world.cluster.get(TLS_SECRET, *place) is None:
            writes.append(Create(TLS_SECRET, secret_copy(copy, *place, {})))
    return writes
