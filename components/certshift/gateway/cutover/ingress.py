"""The stages from an Ingress to a ListenerSet. The Ingress serves throughout, and DNS decides who gets the clients."""

from certshift.gateway.checks import gates, preconditions
from certshift.gateway.cutover import forward
from certshift.gateway.cutover.stage import Cutover, stage
from certshift.gateway.from_ingress import certificate, comparison, dns, objects, report
from certshift.gateway.from_ingress import preconditions as own
from certshift.gateway.spec.records import SetRecord
from certshift.gateway.steps.drain import drain_seconds
from certshift.gateway.steps.listener_set import write_record, write_set
from certshift.ingress import kinds
from certshift.planning import Done, Step


@stage("check that the host converts")
def check(cutover: Cutover) -> Step | None:
    move, controller = cutover.move, cutover.controller
    return (
        preconditions.namespace_missing(move)
        or controller.unsupported()
        or own.partly_gone(move)
        or own.precondition(move, controller)
        or (forward.precondition(move, controller, cutover.schedule.known) if move.ingresses.secure else None)
        or certificate.cannot_be_issued_yet(move)
        or comparison.would_open_again(move)
    )


def _certificate_words(cutover: Cutover) -> str:
    return "Its Certificate is taken from the Ingress, to outlive it." if certificate.is_owned(cutover.move) else ""


@stage("keep the Certificate", _certificate_words)
def keep_certificate(cutover: Cutover) -> Step | None:
    return certificate.release(cutover.move)


def _policy_words(cutover: Cutover) -> str:
    conversion = cutover.move.ingresses.conversion
    found = [obj["spec"] for _, obj in conversion.of(kinds.SECURITY_POLICY)] if conversion else []
    guards = [words for key, words in _GUARDS.items() if any(key in spec for spec in found)]
    guards += ["client certificates"] if conversion and conversion.client_certificates else []
    return f"In force before any route has a backend: {', '.join(guards)}." if guards else ""


_GUARDS = {"authorization": "address lists", "basicAuth": "basic auth", "extAuth": "external auth"}


@stage("make the policies, and routes with no backend", _policy_words)
def make_policies(cutover: Cutover) -> Step | None:
    return objects.make_policies(cutover.move) or objects.make_closed_routes(cutover.move)


@stage("make the ListenerSet")
def make_set(cutover: Cutover) -> Step | None:
    move = cutover.move
    return write_set(move, move.record) or gates.set_not_serving(move)


@stage("give the routes their backends")
def open_routes(cutover: Cutover) -> Step | None:
    move = cutover.move
    return (
        objects.guards_not_in_force(move)
        or objects.await_drain(move, drain_seconds(move.view, cutover.controller))
        or objects.open_routes(move)
        or objects.prune(move)
    )


@stage("compare both sides", lambda each: comparison.in_words(each.move) if each.move.ingresses.server else "")
def compare(cutover: Cutover) -> Step | None:
    return comparison.compare(cutover.move)


def _dns_words(cutover: Cutover) -> str:
    return "The Ingress and DNS are left as they are." if cutover.move.ingresses.server else ""


@stage("keep the DNS record", _dns_words)
def publish(cutover: Cutover) -> Step | None:
    return dns.publish(cutover.move)


@stage("report")
def finish(cutover: Cutover) -> Step | None:
    """Once the Ingresses are gone, the routes and policies are no longer rewritten."""
    move = cutover.move
    if move.ingresses.server:
        return report.on_both(move)
    if early := dns.left_behind(move):
        return early
    if not move.ingresses.secure:
        return Done("TlsDisabled", f"{move.view.parent} serves {move.hostname} without TLS.", "disabled")
    record = SetRecord(moved_at=move.world.now, probed=move.ingresses.probed)
    message = f"{move.app.set_parent} alone serves {move.hostname}"
    return certificate.fails_on_gateway(move) or write_record(move, record, "Moved", message)


def headline(cutover: Cutover) -> str:
    move, server = cutover.move, cutover.move.ingresses.server
    if server is None:
        return f"will be served by {move.view.parent} alone, as its Ingresses are gone."
    return f"will also be served by {move.view.parent}, with the paths of {server.in_words}."
