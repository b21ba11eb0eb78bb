"""The permissions that depend on what an app turns out to have: its routes, its policies and its old certificate."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.checks import renewal
from certshift.gateway.controllers.registry import POLICY_GROUPS
from certshift.gateway.from_ingress.needs import ingress_needs
from certshift.gateway.guards.guard import originals
from certshift.gateway.observe.policy_kinds import policy_kinds
from certshift.gateway.planner import moves_of
from certshift.gateway.spec.kinds import HTTP_ROUTE, REFERENCE_GRANT
from certshift.gateway.steps.shim import is_shims
from certshift.kube.kinds import CRD, SECRET
from certshift.kube.objects import namespace_of
from certshift.planning import READ, WRITE, Need, World


def found_needs(world: World) -> Iterator[Need]:
    yield from (
        Need(kind, READ) for kind in policy_kinds(world.cluster, POLICY_GROUPS).read if kind.group in POLICY_GROUPS
    )
    for move in moves_of(world):
        if move.intent.spec.certificate:
            yield from (Need(REFERENCE_GRANT, WRITE, home) for home, _ in move.target.secrets if home != move.namespace)
        if any(slot.wanted and renewal.acme_issuer_of(slot.wanted, world) for slot in move.certificates):
            yield Need(HTTP_ROUTE, WRITE, move.namespace)
        yield from ingress_needs(move)
        if move.source_listener is None:
            continue
        yield from (Need(route.kind, ("patch",), route.namespace) for route in move.routes)
        # Going back, retiring and draining all write where the old Secret is.
        for namespace, _ in move.source_listener.secrets:
            yield Need(SECRET, WRITE, move.view.parent.namespace if move.shared else namespace)
            if move.origin and move.origin.certificate:
                shims = any(map(is_shims, move.origin.certificates))
                yield Need(CERTIFICATE, WRITE if shims else (*READ, "create", "delete"), namespace)
        for kind, policy in originals(move):
            yield Need(CRD, READ)
            yield Need(kind, WRITE, move.namespace)
            yield from (Need(REFERENCE_GRANT, WRITE, each) for each in (namespace_of(policy), move.namespace))
