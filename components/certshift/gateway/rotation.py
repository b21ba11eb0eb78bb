"""An app's part in a CA rotation. Its clients are outside, and the gateway's probe stands for them."""

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import fingerprint, read_certificates, signed_by
from certshift.gateway.observe.gateway import probe_addresses
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.spec.kinds import GATEWAY, LISTENER_SET
from certshift.kube.objects import dig, is_true
from certshift.pki.authority import Authority, Loaded, follow_signer
from certshift.pki.certificates import issued_leaf
from certshift.planning import Hold, Pending, Reason, Wait, World
from certshift.planning.records import is_ours
from certshift.probes.https import HttpsProbe, system_roots

_TRIES_FOR_PROXY = 30


def rotation_step(app: AppIntent, authority: Authority, world: World) -> Loaded | Pending:
    found = (world.cluster.get(CERTIFICATE, app.spec.namespace, name) for name in app.issued_names)
    # The app's own planner decides whether it may change to this issuer.
    certificates = [
        each
        for each in found
        if each and is_ours(each, world.stack) and dig(each, "spec", "issuerRef", "name") == authority.ref.name
    ]
    if not certificates:
        return Loaded(False)
    gateway = next(each for each in world.wanted(GatewayIntent) if each.identity == app.gateway)
    prints = []
    for certificate in certificates:
        if step := _clients_distrust(gateway, authority) or follow_signer(certificate, authority, app.entry, world):
            return step
        leaf = issued_leaf(certificate, app.entry, world)
        if isinstance(leaf, Wait | Hold):
            return leaf
        prints.append(fingerprint(leaf))
    probe = _probe(app, gateway, f"serving {prints}", world)
    if probe is None:
        return Loaded(False)
    answers = world.results(probe)
    if answers and answers[-1].fingerprint in prints and not answers[-1].distrust:
        return Loaded(True)
    if len(answers) < _TRIES_FOR_PROXY:
        return Wait("Verifying", f"checking the certificate that https://{app.spec.hostname} serves", [probe])
    cause = answers[-1].error or answers[-1].distrust or "another certificate is served"
    return Hold(
        Reason.NOT_ANSWERING,
        f"https://{app.spec.hostname} does not answer under the certificate in its Secret: {cause}",
        "look at the Gateway's controller, or correct the gateway's probe.address and probe.caFile",
    )


def _clients_distrust(gateway: GatewayIntent, authority: Authority) -> Hold | None:
    """It holds from `widen` on, before the signer changes: any renewal after that would be under the new root."""
    if not authority.root_changes:
        return None
    roots = read_certificates(gateway.roots.encode() or system_roots())
    if authority.new_root and any(signed_by(authority.new_root, root) for root in roots):
        return None
    where = gateway.spec.probe.ca_file or ("probe.caBundle" if gateway.roots else "the system's roots")
    return Hold(
        "ClientsDoNotTrustRoot",
        f"The root {authority.objects.root_name(authority.record.new.root)} is not in {where}, so the clients of "
        f"{gateway.entry} would refuse a certificate under it",
        "give them both roots (the issuer's output trustBundle), and once they have them, put "
        "that in the gateway's probe.caFile",
    )


def _probe(app: AppIntent, intent: GatewayIntent, occasion: str, world: World) -> HttpsProbe | None:
    """None if no request is wanted, or if the app's own listener is not the one that serves it."""
    gateway = world.cluster.get(GATEWAY, app.gateway_namespace, app.gateway_name)
    listener_set = world.cluster.get(LISTENER_SET, app.spec.namespace, app.name)
    if intent.spec.probe.status_only or app.spec.probe.status_only or gateway is None or listener_set is None:
        return None
    own = min(listener_set["spec"]["listeners"], key=lambda each: each.get("hostname") != app.spec.hostname)
    claimed = {(each.get("hostname"), each["port"]) for each in gateway["spec"]["listeners"]}
    if not is_true(listener_set, "Programmed") or (own.get("hostname"), own["port"]) in claimed:
        return None
    if not (addresses := probe_addresses(intent, gateway)):
        return None
    address, port = addresses[0]
    hostname = app.spec.hostname.replace("*", "certshift-probe")
    return HttpsProbe(address, port or own["port"], hostname, app.spec.probe.path or "/", intent.roots, occasion)
