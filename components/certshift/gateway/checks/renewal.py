"""Whether an ACME issuer could renew a Certificate from the app's namespace, as far as the objects show."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, cast

from certshift.acme import solvers
from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.checks.evidence import probes_for, probes_wanted
from certshift.gateway.observe.certificates import Slot
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Parent, Route, most_specific, within
from certshift.gateway.spec.api import ParentRef
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.kube.kinds import CRD
from certshift.kube.objects import Obj, annotations_of, describe, dig, labels_of, namespace_of
from certshift.kube.schema import declares, schema_of
from certshift.pki.issuers import find_issuer, issuer_kind
from certshift.pki.sources import IssuerRef
from certshift.planning import Hold, Reason, Wait, World
from certshift.probes.challenge import ChallengeProbe
from certshift.values import split_address

REFUSALS = (401, 403)
_OTHER_SOLVER = "give the issuer a gatewayHTTPRoute or DNS-01 solver for that name"
_EXEMPT = f"use a DNS-01 solver, or give the routes labelled {solvers.SOLVER_LABEL} a policy of their own"


class Way(NamedTuple):
    """Where the solver's route would answer for a name."""

    namespace: str
    """The Certificate's."""
    name: str
    listener: Listener
    port: int
    """The one that the ACME server asks. The listener has another if a redirect to HTTPS leads there."""
    labels: Mapping[str, str] = MappingProxyType({})
    """Of the solver's route, by which a policy may select it."""


def acme_issuer_of(certificate: Obj, world: World) -> Obj | None:
    ref, namespace = IssuerRef.of(certificate), namespace_of(certificate)
    kind = issuer_kind(ref, world)
    readable = world.cluster.can_list(kind, namespace if kind.namespaced else None)
    issuer = find_issuer(ref, namespace, world) if readable else None
    return issuer if solvers.is_acme(issuer) else None


def mended(move: Move, slot: Slot, *, issues: bool) -> Obj:
    """The Certificate, with annotations that give its solver a parent where it needs one and cert-manager takes it."""
    wanted = slot.wanted
    assert wanted is not None
    if not isinstance(ways(move, wanted, issues=issues), Hold) or not _takes_parent_namespace(move):
        return wanted
    for parent in (move.view.parent, move.app.set_parent):
        keys = (solvers.PARENT_KIND, solvers.PARENT_NAMESPACE, solvers.PARENT_NAME)
        notes = annotations_of(wanted) | dict(zip(keys, parent, strict=True))
        candidate = wanted | {"metadata": wanted["metadata"] | {"annotations": notes}}
        if not isinstance(ways(move, candidate, issues=issues), Hold):
            return candidate
    return wanted


def _takes_parent_namespace(move: Move) -> bool:
    """From cert-manager 1.21, which also brought `spec.renewal`."""
    readable = move.cluster.can_list(CRD, None, CERTIFICATE.resource)
    crd = move.cluster.get(CRD, None, CERTIFICATE.resource) if readable else None
    return declares(schema_of(crd, CERTIFICATE), "spec", "renewal")


def would_fail(move: Move, slot: Slot, *, issues: bool) -> Wait | Hold | None:
    certificate = mended(move, slot, issues=issues) if slot.wanted else _renewing(move, slot)
    found = ways(move, certificate, issues=issues) if certificate else []
    if isinstance(found, Hold):
        return found
    return next(filter(None, (_guarded(move, way) for way in found)), None)


def _renewing(move: Move, slot: Slot) -> Obj | None:
    """The user's own Certificate behind a Secret, with only this host. It stays, but its challenge may lose its way."""
    return None if move.on_ingress else narrowed(move.view.survey.certificate_of(*slot.place), move.hostname)


def narrowed(certificate: Obj | None, name: str) -> Obj | None:
    """The Certificate with this name alone, if it lists it."""
    if certificate is None or name not in (certificate["spec"].get("dnsNames") or ()):
        return None
    return certificate | {"spec": certificate["spec"] | {"dnsNames": [name]}}


def ways(move: Move, certificate: Obj, *, issues: bool) -> list[Way] | Hold:
    """One for each name that is validated through this Gateway. With `issues`, an order comes before the switch."""
    issuer, namespace, found = acme_issuer_of(certificate, move.world), namespace_of(certificate), []
    for name in certificate["spec"]["dnsNames"] if issuer else ():
        solver = solvers.pick_solver(issuer or {}, name, labels_of(certificate))
        if solver is None:
            needed = "a DNS-01 solver, which a wildcard needs," if name.startswith("*") else "a solver"
            fix = f"give the issuer {needed} for that name, or give the Certificate the labels that one selects"
            return fails(
                move, namespace, name, "none of its solvers is chosen for that name and the Certificate's labels", fix
            )
        ingress = dig(solver, "http01", "ingress")
        if ingress is not None and APP_LABEL in labels_of(certificate) and (hold := _by_ingress(move, name, ingress)):
            return hold
        if dig(solver, "http01", "gatewayHTTPRoute") is not None:
            refs = solvers.solver_parents(solver, annotations_of(certificate), namespace)
            way = _way(move, namespace, name, cast(list[ParentRef], refs), issues=issues)
            if isinstance(way, Hold):
                return way
            labels = {solvers.SOLVER_LABEL: "true"} | (dig(solver, "http01", "gatewayHTTPRoute", "labels") or {})
            found += [way._replace(labels=labels)] if way else []
    return found


def _by_ingress(move: Move, name: str, solver: Obj) -> Hold | None:
    """No request can stand for this challenge: only a Pod of the solver's would make another controller answer it."""
    plain = _http_listeners(move, move.view.parent, name) if name == move.hostname and not move.on_ingress else []
    if plain and not _may_reach_ingress(move, plain[0], name):
        cause = f"its solver answers through an Ingress, and the challenge goes to {plain[0]}, which serves none"
        return fails(move, move.namespace, name, cause, _OTHER_SOLVER)
    old = move.certificates[0].model
    if old is None or old.place[0] == move.namespace:
        return None
    if solver.get("name"):
        cause = f"its solver edits Ingress {solver['name']}, which it would look for in that namespace"
        return fails(move, move.namespace, name, cause, _OTHER_SOLVER)
    if name not in old.names:
        return None  # Its first order comes before the switch, and cannot reuse an earlier validation.
    return Hold(
        "RenewalUnproven",
        f"{move.intent.issuer} validates {name} through an Ingress, and only an order could show whether its "
        f"controller would serve one from namespace {move.namespace}",
        f"{_OTHER_SOLVER}, or name a Secret that is renewed where it is in certificate.secretName",
    )


def _may_reach_ingress(move: Move, listener: Listener, name: str) -> bool:
    """Whether a route passes the challenge on: by its path, or to a backend that is not the app's."""
    routes = [*_routes_for(move, listener, name), *(move.routes if _redirects(move, listener, name) else ())]
    return any(
        (backend.get("namespace") or route.namespace) != move.namespace if path == "/" else "/.well-known" in path
        for route in routes
        for rule in route.obj["spec"].get("rules") or []
        for path in [dig(match, "path", "value") or "/" for match in rule.get("matches") or [{}]]
        for backend in rule.get("backendRefs") or []
    )


def _way(move: Move, namespace: str, name: str, refs: list[ParentRef], *, issues: bool) -> Way | Hold | None:
    def takes(listener: Listener) -> bool:
        named = any(listener.named_by(ref, namespace) for ref in refs)
        return named and move.topology.allows(listener, "HTTPRoute", namespace)

    plain = _http_listeners(move, move.view.parent, name)
    if listener := next(filter(takes, plain), None):
        return Way(namespace, name, listener, listener.port)
    host = next((each for each in move.hosts if each.hostname == name), None)
    if (
        host
        and (host.on_set or not issues)
        and takes(host.target)
        and any(_redirects(move, each, name) for each in plain)
    ):
        # Until the set serves, the old listener stands for it: it has the same routes and policies.
        return Way(
            namespace, name, (host.live_target if host.on_set else host.source_listener) or host.target, plain[0].port
        )
    address = dig(move.view.gateway, "status", "addresses")
    for parent in {Parent.named_by(ref, namespace) for ref in refs} - {move.view.parent}:
        beside = not plain or (address and dig(move.topology.gateways.get(parent), "status", "addresses") == address)
        if beside and any(map(takes, _http_listeners(move, parent, name))):
            return None  # Another Gateway has port 80, and no probe of this one can show more.
    if not plain:
        cause = f"no HTTP listener of {move.view.parent} takes that name"
        return fails(
            move, namespace, name, cause, "add one on port 80 that allows the app's routes, or use a DNS-01 solver"
        )
    if not move.topology.allows(plain[0], "HTTPRoute", namespace):
        cause = f"the {plain[0]}, which gets the challenge, does not allow that namespace's routes"
        return fails(move, namespace, name, cause, "let its allowedRoutes select the namespace, or use a DNS-01 solver")
    parts = ((ref.get("sectionName"), Parent.named_by(ref, namespace)) for ref in refs)
    named = ", ".join(f"listener {part} of {parent}" if part else str(parent) for part, parent in parts) or "no parent"
    cause = f"its solver's route would name {named}, and the challenge goes to {plain[0]}"
    return fails(move, namespace, name, cause, "add that listener to the solver's parentRefs, with its namespace")


def _http_listeners(move: Move, gateway: Parent, name: str) -> list[Listener]:
    """Those on which a route for the name would be asked. A listener for that very name takes it from the others."""
    topology = move.topology
    shared = move.view.shared_listeners if gateway == move.view.parent else topology.admitted.get(gateway, [])
    for near in (topology.claims(gateway, name), shared):
        if found := [
            each for each in near if each.protocol == "HTTP" and each.port == 80 and within(name, each.hostname)
        ]:
            return found
    # A load balancer may send port 80 to another.
    everywhere = [*topology.claims(gateway, name), *shared]
    return [each for each in everywhere if each.protocol == "HTTP" and within(name, each.hostname)]


def _routes_for(move: Move, listener: Listener, name: str) -> list[Route]:
    hosts = {
        host: own for host, routes in move.topology.virtual_hosts(listener).items()
        if (own := [route for route in routes if not route.is_solver])
    }  # fmt: skip
    return hosts.get(most_specific(name, hosts) or "", [])


def _redirects(move: Move, listener: Listener, name: str) -> bool:
    """Whether all of the name's requests there are sent on to HTTPS."""
    rules = [rule for route in _routes_for(move, listener, name) for rule in route.obj["spec"].get("rules") or []]
    redirects = (each.get("requestRedirect") or {} for rule in rules for each in rule.get("filters") or [])
    return any(each.get("scheme") == "https" and not each.keys() & {"hostname", "path"} for each in redirects)


def challenge_probe(move: Move, way: Way, token: str) -> ChallengeProbe | None:
    """None where no request is wanted, or where only the address of the HTTPS port is known."""
    secure = next(iter(probes_for(move, way.name, "/", "")), None) if probes_wanted(move) else None
    given = move.view.intent.spec.probe.http_address
    if secure is None or (not given and secure.port != move.port):
        return None
    address, port = split_address(given) if given else (secure.address, None)
    path = solvers.CHALLENGE_PATH + token
    return ChallengeProbe((address, port or way.port), (secure.address, secure.port), way.name, path)


def policies_on(move: Move, way: Way) -> list[Obj]:
    """Those that apply to the solver's route, the nearest first."""
    survey, listener = move.view.survey, way.listener
    route = {"kind": "HTTPRoute", "metadata": {"namespace": way.namespace, "name": "", "labels": dict(way.labels)}}
    found = [
        *survey.selecting(route),
        *survey.policies_on(listener.parent, listener.name),
        *survey.policies_on(listener.parent),
    ]
    return [each for _, each in (*found, *survey.policies_on(move.view.parent), *survey.selecting(move.view.gateway))]


def _guarded(move: Move, way: Way) -> Wait | Hold | None:
    policies = policies_on(move, way)
    nearest = next((each for each in policies if each["kind"] == "SecurityPolicy"), None)
    if nearest and _refuses_strangers(nearest["spec"]):
        return fails(
            move,
            way.namespace,
            way.name,
            f"{describe(nearest)} would refuse the ACME server on {way.listener}",
            _EXEMPT,
        )
    # At rest nothing is written. A route that is there stands for the solver's, if the same policies hold for both.
    probe = challenge_probe(move, way, "certshift") if policies and move.settled else None
    hosts = move.topology.virtual_hosts(way.listener) if probe else {}
    routes = hosts.get(most_specific(way.name, hosts) or "", [])
    own = policies != policies_on(move, way._replace(labels={}))
    if probe is None or own or not routes or any(list(move.view.survey.policies_on_route(each.obj)) for each in routes):
        return None
    if not (replies := move.world.results(probe)):
        return Wait(Reason.PROBING, f"asking http://{way.name} whether a challenge would get through", [probe])
    # An app that answers the path itself may be the one that refuses.
    backed = any(rule.get("backendRefs") for route in routes for rule in route.obj["spec"].get("rules") or [])
    return refused(move, way, replies[-1].status) if replies[-1].status in REFUSALS and not backed else None


def _refuses_strangers(spec: Obj) -> bool:
    closed = "authorization" in spec and dig(spec, "authorization", "defaultAction") != "Allow"
    login = any(spec.get(key) for key in ("basicAuth", "oidc", "apiKeyAuth")) or (
        spec.get("jwt") and not spec["jwt"].get("optional")
    )
    return bool(login or (closed and not dig(spec, "authorization", "rules")))


def refused(move: Move, way: Way, status: int | None) -> Hold:
    cause = f"a policy on {way.listener} answers {status} to {solvers.CHALLENGE_PATH}"
    return fails(move, way.namespace, way.name, cause, _EXEMPT)


def fails(move: Move, namespace: str, name: str, cause: str, fix: str) -> Hold:
    start = f"{move.intent.issuer or 'The ACME issuer'} could not validate {name} from namespace {namespace}"
    return Hold("RenewalWouldFail", f"{start}, so renewal would fail: {cause}", fix)
