"""Renewing the client certificate, by certshift itself or by cert-manager, and trying it against every member."""

from contextlib import suppress
from dataclasses import replace

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import read_certificates, to_pem
from certshift.etcd.certificates import Due, Renewal
from certshift.etcd.find import Found
from certshift.etcd.kinds import CLUSTER_NAME_LABEL, SECRET_TYPE
from certshift.etcd.model import endpoint_address
from certshift.etcd.traits import Traits, differences, unproven
from certshift.etcd.view import EtcdView
from certshift.kube.kinds import SECRET, Kind
from certshift.kube.objects import Obj, describe, dig, encode_data, is_deleting, secret_value
from certshift.kube.writes import Create, Patch, Write, ensure, manifest
from certshift.pki.certificates import issued_leaf, reissue
from certshift.pki.issuers import issuer_not_ready, signers_of
from certshift.pki.sources import IssuerRef
from certshift.planning import Act, Hold, Pending, Wait, World
from certshift.planning.records import delete_first, is_ours, name_taken, owned_labels
from certshift.probes.etcd import ClientPair, EtcdHealth

_ATTEMPTS = 3


def renew(now: EtcdView) -> Pending | None:
    step = _have_issued(now) if now.by_cert_manager else _sign(now.due, now) if now.due else None
    if isinstance(step, Act) and now.plane and now.record is None:
        return replace(step, writes=[now.plane.note(now.before_renewal), *step.writes])
    return step


def _sign(due: Due, now: EtcdView) -> Pending:
    """Sign under the existing CA, prove, then write two data keys."""
    task = now.signing_task
    results = now.world.results(task)
    pair = next((result for result in results if isinstance(result, ClientPair)), None)
    if pair is None and len(results) >= _ATTEMPTS:
        cause = f"Nothing could be signed with {describe(now.authority.secret)}: {results[-1]}"
        return Hold("SigningFailed", cause, "remove that cause, then run `pulumi up` again")
    if pair is None:
        return Wait("Signing", f"signing a new client certificate, because {due.cause}", [task])
    proof = prove(pair, "the new client certificate", now)
    if not isinstance(proof, bool):
        return proof
    signer, new = now.authority.signer, Traits.of(read_certificates(pair.certificate)[0])
    if not proof and (hold := unproven(now.found, new, task.ca_fingerprint, differences(now.found, new, signer))):
        return hold
    how = "etcd accepted it first" if proof else "it was not tried against etcd"
    return Act(due.reason, f"write a new client certificate ({how}), because {due.cause}", [_write(pair, now.found)])


def _write(pair: ClientPair, found: Found) -> Write:
    intent, data = found.intent, encode_data({"tls.crt": pair.certificate, "tls.key": pair.key})
    if found.client_secret:
        return Patch(SECRET, found.client_secret, {"data": data})
    labels = {"labels": {CLUSTER_NAME_LABEL: intent.cluster}}
    return Create(
        SECRET, manifest(SECRET, intent.spec.namespace, intent.client_secret, labels, type=SECRET_TYPE, data=data)
    )


def _have_issued(now: EtcdView) -> Pending | None:
    """For an external etcd that etcdadm does not manage."""
    due, found, world = now.due, now.found, now.world
    if found.intent.issuer and (step := _declare(found.intent.issuer, now) or end_trial(found, world)):
        return step
    certificate = found.certificate
    assert certificate
    ref = found.intent.issuer or IssuerRef.of(certificate)
    leaf = issued_leaf(certificate, found.intent.entry, world)
    pending = leaf if isinstance(leaf, Wait | Hold) else None
    if pending is None and due is None:
        return None
    if blocked := issuer_not_ready(ref, found.intent.spec.namespace, world):
        return blocked
    if pending or due is None:
        return pending
    trusted = _signs_under(ref, now)
    if trusted is False or (trusted is None and due.reason == Renewal.FOREIGN_CA):
        return _wrong_issuer(ref, now)
    if due.reason == Renewal.INVALID:
        return Hold("CertificateUnusable", due.cause, f"correct {describe(certificate)}; it needs `client auth`")
    return reissue(certificate, due.cause, world)


def _declare(ref: IssuerRef, now: EtcdView) -> Pending | None:
    found, intent, stored, world = now.found, now.found.intent, now.stored, now.world
    live = found.certificate or world.cluster.get(CERTIFICATE, intent.spec.namespace, intent.client_secret)
    if taken := name_taken(live, world.stack):
        return taken
    name = dig(live, "spec", "commonName") or (stored.common_name if stored else None)
    wanted = intent.certificate_manifest(owned_labels(world.stack), name)
    if live:
        wanted["metadata"]["name"] = live["metadata"]["name"]
    if not (writes := ensure(CERTIFICATE, live, wanted)):
        return None
    if blocked := issuer_not_ready(ref, intent.spec.namespace, world):
        return blocked
    # cert-manager would overwrite a working certificate with one that etcd refuses.
    if _signs_under(ref, now) is False:
        return _wrong_issuer(ref, now)
    issuing = Act("Issuing", f"have cert-manager issue {found.secret_name} from {ref}", writes)
    return _try_first(ref, live, wanted["spec"], now) or issuing


def _try_first(ref: IssuerRef, live: Obj | None, spec: Obj, now: EtcdView) -> Pending | None:
    """cert-manager writes the Secret unasked, so a certificate of another kind is first issued under another name."""
    found, world, new = now.found, now.world, Traits.asked_by(spec)
    namespace, name = found.intent.spec.namespace, found.intent.trial
    was = dig(live, "spec") or {}
    comparable = live and ref.is_named_by(live) and Traits.are_stated_in(was)
    signer = next(iter(signers_of(ref, namespace, world)), None)
    differs = new.changes_from(Traits.asked_by(was)) if comparable else differences(found, new, signer)
    hold = unproven(found, new, str(ref), differs)
    reached = prove(now.stored.pair, f"the certificate in {found.secret_name}", now) if hold and now.stored else True
    if hold is None or found.intent.spec.probe.status_only or reached is False:
        return hold
    if isinstance(reached, Wait):
        return reached
    trial, labels = world.cluster.get(CERTIFICATE, namespace, name), {"labels": owned_labels(world.stack)}
    wanted = manifest(CERTIFICATE, namespace, name, labels, spec=spec | {"secretName": name, "secretTemplate": labels})
    if writes := ensure(CERTIFICATE, trial, wanted):
        message = f"have cert-manager issue a certificate from {ref}, to try it against etcd"
        return name_taken(trial, world.stack) or Act("Issuing", message, writes)
    assert trial is not None
    if isinstance(leaf := issued_leaf(trial, found.intent.entry, world), Wait | Hold):
        return leaf
    secret = world.cluster.get(SECRET, namespace, name) or {}
    pair = ClientPair(secret_value(secret, "tls.crt"), secret_value(secret, "tls.key"))
    proof = prove(pair, f"a certificate from {ref}", now)
    return None if proof is True else proof or hold


def end_trial(found: Found, world: World) -> Act | None:
    def left(kind: Kind) -> list[Obj]:
        obj = world.cluster.get(kind, found.intent.spec.namespace, found.intent.trial)
        return [obj] if obj and is_ours(obj, world.stack) and not is_deleting(obj) else []

    return delete_first("EndingTrial", (CERTIFICATE, SECRET), left) if found.intent.issuer else None


def _signs_under(ref: IssuerRef, now: EtcdView) -> bool | None:
    """None for an issuer whose signer is not on the cluster."""
    signers = signers_of(ref, now.found.intent.spec.namespace, now.world)
    if not signers:
        return None
    same_key = any(signers[0].public_key() == ca.public_key() for ca in now.authority.certificates)
    return same_key or now.authority.vouches_for(signers, now.world.now)


def _wrong_issuer(ref: IssuerRef, now: EtcdView) -> Hold:
    return Hold(
        "IssuerNotTrusted",
        f"{ref} does not sign under etcd's CA in {describe(now.authority.secret)}",
        "use an issuer that does; a KubeadmControlPlane cannot follow a change of etcd's CA",
    )


def prove(pair: ClientPair, what: str, now: EtcdView) -> Wait | Hold | bool:
    """True once a member has accepted it and none has refused it. False if none could be asked."""
    found, world, settings, probes = now.found, now.world, now.found.intent.spec.probe, {}
    roots = to_pem((*now.authority.trusted, *now.authority.certificates))
    for endpoint in () if settings.status_only else settings.endpoints or found.endpoints:
        with suppress(ValueError):
            probes[endpoint] = EtcdHealth(*endpoint_address(endpoint), roots, pair)
    if asking := [probe for probe in probes.values() if not _is_settled(probe, world)]:
        return Wait("Proving", f"trying {what} against etcd", asking)
    answers = {endpoint: world.results(probe)[-1] for endpoint, probe in probes.items()}
    for endpoint, answer in answers.items():
        if answer.outcome == "refused":
            return Hold(
                "EtcdRefused",
                f"etcd at {endpoint} refuses {what}, although it is under the CA in {describe(now.authority.secret)}"
                + (f": {answer.detail}" if answer.detail else ""),
                "compare that CA with the member's --trusted-ca-file, and check its allowed names and its clock",
            )
        if answer.outcome == "untrusted":
            return Hold(
                "EtcdNotTrusted",
                f"etcd at {endpoint} does not verify under the CA in {describe(now.authority.secret)}: {answer.detail}",
                "renew the member's own certificate if it has expired; otherwise correct the endpoint or the CA",
            )
    accepted = any(answer.outcome == "accepted" for answer in answers.values())
    if settings.required and not accepted:
        tried = ", ".join(f"{endpoint} ({answer.detail})" for endpoint, answer in answers.items())
        return Hold(
            "EtcdUnreachable",
            f"probe.required is set, and no member of etcd can be reached: {tried or 'no endpoint is known'}",
            "give probe.endpoints that this machine can reach, or drop probe.required",
        )
    return accepted


def _is_settled(probe: EtcdHealth, world: World) -> bool:
    """A member that restarts drops a connection just as one that refuses it, so a refusal is asked again."""
    answers = world.results(probe)
    return bool(answers) and (answers[-1].outcome != "refused" or len(answers) > 1)
