"""The verdict on one certificate. Pure, like a planner."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Final

from cryptography import x509

from certshift.certs.material import (
    Material,
    covers,
    dns_names,
    first_certificate,
    read_certificates,
    read_material,
    signed_by,
    stored_certificate,
)
from certshift.kube.objects import Obj, describe, name_of, secret_value
from certshift.pki.sources import IssuerRef
from certshift.planning import Reason, World
from certshift.planning.inventory import Kept, Sighting
from certshift.status.causes import Issuance
from certshift.status.chains import chain_of, link, short_name, time_left
from certshift.status.report import CertificateStatus, Finding, Link, Served, Thresholds

_OF_CHAIN = "Chain"
"""Begins the reason of a finding about a CA above the certificate."""
_CLOCK_SKEW = timedelta(minutes=5)


def judge(kept: Kept, issuance: Issuance, thresholds: Thresholds, world: World) -> CertificateStatus | None:
    """None for one that is still to come."""
    secret = world.cluster.get(kept.kind, kept.namespace, kept.secret)
    certificate = issuance.certificate_of(kept.namespace, kept.secret)
    if secret is None and certificate is None and not kept.in_use:
        return None
    leaf, broken = _read(kept, secret)
    signers = issuance.signers(certificate) if certificate else b""
    own = [secret_value(secret, key) for key in ("tls.crt", "ca.crt")] if secret else []
    chain = chain_of(leaf, [*own, signers, kept.issuers]) if leaf else []
    links = [link(each, world.now, thresholds, kept.issued if each == leaf else None) for each in chain]
    served, serving = _served(kept, links, [world.results(probe)[-1] for probe in kept.servers])
    stored = [*filter(None, [broken]), *_dates(kept, links, certificate, world), *_names(kept, leaf)]
    issuing = issuance.fault(certificate) if certificate else None
    if issuing is None and leaf and certificate:
        issuing = _other_signer(leaf, signers, certificate)
    return CertificateStatus(
        role=kept.role,
        namespace=kept.namespace,
        secret=kept.secret,
        certificate=name_of(certificate) if certificate else None,
        issuer=str(IssuerRef.of(certificate)) if certificate else short_name(leaf.issuer) if leaf else "",
        dns_names=dns_names(leaf) if leaf else (),
        chain=tuple(links),
        served=served,
        findings=(*_explained(stored, issuing), *serving),
    )


def _explained(symptoms: Sequence[Finding], cause: Finding | None) -> list[Finding]:
    """A missing or expiring certificate that cert-manager fails to issue is one finding, named for why it fails."""
    if cause is None or not symptoms:
        return [*symptoms, *filter(None, [cause])]
    first, *rest = symptoms
    if first.reason.startswith(_OF_CHAIN) and cause.reason != Reason.ISSUER_EXPIRED:
        return [*symptoms, cause]
    return [cause.model_copy(update={"severity": first.severity, "trail": (first.cause, *cause.trail)}), *rest]


def _read(kept: Kept, secret: Obj | None) -> tuple[x509.Certificate | None, Finding | None]:
    def broken(reason: str, cause: str, fix: str) -> Finding:
        return Finding(severity="critical" if kept.in_use else "warning", reason=reason, cause=cause, fix=fix)

    if secret is None:
        typed = " with the type kubernetes.io/tls" if kept.kind.fields else ""
        return None, broken("SecretMissing", f"There is no Secret {_place(kept)}{typed}", "restore or issue it")
    if not kept.has_key:
        with suppress(ValueError):
            for key in ("ca.crt", "tls.crt"):
                if found := read_certificates(secret_value(secret, key)):
                    return min(found, key=lambda each: each.not_valid_after_utc), None
        return None, broken("SecretInvalid", f"{describe(secret)} holds no readable certificate", "store the CA in it")
    material = read_material(secret)
    if isinstance(material, Material):
        return material.leaf, None
    return stored_certificate(secret), broken(material.reason, material.cause, material.fix)


def _place(kept: Kept) -> str:
    return f"{kept.namespace}/{kept.secret}"


def _dates(kept: Kept, links: Sequence[Link], certificate: Obj | None, world: World) -> Iterator[Finding]:
    for depth, each in enumerate(links):
        what = f"The CA {each.name}, above Secret" if depth else "The certificate in Secret"
        what, prefix = f"{what} {_place(kept)}{',' if depth else ''}", _OF_CHAIN if depth else ""
        fix = "renew that CA, then reissue what it signed" if depth else "renew it"
        if certificate and not depth:
            fix = f"run `cmctl renew --namespace {kept.namespace} {name_of(certificate)}`, or raise its renewBefore"
        when = f"{each.not_after:%F}, {time_left(each.not_after, world.now)}"
        if each.not_after <= world.now:
            yield _critical(f"{prefix}Expired", f"{what} expired on {when}", fix)
        elif each.not_before > world.now + _CLOCK_SKEW:
            cause = f"{what} is not valid until {each.not_before:%F %R} UTC"
            yield _critical(f"{prefix}NotYetValid", cause, "check the clocks")
        elif each.severity != "ok":
            cause = f"{what} expires on {when}, with {each.life_left:.0%} of its lifetime left"
            yield Finding(severity=each.severity, reason=f"{prefix}Expiring", cause=cause, fix=fix)


def _names(kept: Kept, leaf: x509.Certificate | None) -> Iterator[Finding]:
    for hostname in kept.hostnames:
        if leaf and not covers(dns_names(leaf), hostname):
            cause = f"The certificate in Secret {_place(kept)} does not cover {hostname}"
            yield _critical(Reason.SECRET_WRONG_HOST, cause, "use one for that name")


def _critical(reason: str, cause: str, fix: str) -> Finding:
    return Finding(severity="critical", reason=reason, cause=cause, fix=fix)


def _other_signer(leaf: x509.Certificate, signers: bytes, certificate: Obj) -> Finding | None:
    signer = first_certificate(signers)
    if signer is None or signed_by(leaf, signer):
        return None
    return Finding(
        severity="warning",
        reason="SignerChanged",
        cause=f"{IssuerRef.of(certificate)} now signs with another CA than the one that signed {describe(certificate)}",
        fix="finish the rotation, or reissue it once its peers trust the new CA; cert-manager will not",
    )


def _served(kept: Kept, links: Sequence[Link], sightings: Sequence[Sighting]) -> tuple[Served, list[Finding]]:
    def finding(reason: str, which: Sequence[Sighting], words: str, fix: str) -> Finding:
        more = f" (and {len(which) - 1} more)" if len(which) > 1 else ""
        return _critical(reason, f"{which[0].server}{more} {words}", fix)

    stored = links[0].fingerprint if links else ""
    seen, down = [each for each in sightings if each.fingerprint], [each for each in sightings if each.down]
    same = [each for each in seen if each.fingerprint == stored]
    other = [each for each in seen if each.fingerprint != stored and each.fingerprint not in kept.siblings]
    findings = []
    if other:
        ends = f"; the served one expires on {other[0].not_after:%F}" if other[0].not_after else ""
        words = f"does not serve the certificate in Secret {_place(kept)}{ends}"
        fix = "if it was renewed a moment ago, look again; otherwise have the server reload it, or check the address"
        findings.append(finding("ServedDiffers", other, words, fix))
    if down:
        words = f"does not answer: {down[0].fault}"
        findings.append(finding("NotServed", down, words, "check the server and its address"))
    if kept.no_route and (unrouted := [each for each in sightings if each.unrouted]):
        fix = "restore the route if it is gone, then run `pulumi up`"
        findings.append(finding("NotRouted", unrouted, f"answers 404: {kept.no_route}", fix))
    # An expired chain is reported already.
    if (distrusted := [each for each in same if each.fault and not each.down]) and "expired" not in distrusted[0].fault:
        words = f"serves a certificate that is not trusted: {distrusted[0].fault}"
        findings.append(finding("NotTrusted", distrusted, words, "complete its chain, or correct probe.caFile"))
    if kept.behind:
        cause = f"An older certificate than Secret {_place(kept)} holds is still used by {', '.join(kept.behind)}"
        findings.append(Finding(severity="warning", reason="NotLoaded", cause=cause, fix="replace or restart them"))
    if other or kept.behind or down:
        state: Final = "different" if other or kept.behind else "down"
        return Served(state=state, detail=findings[0].cause, probed=bool(seen)), findings
    if same:
        detail = same[0].server if len(sightings) == 1 else f"{len(same)} of {len(sightings)} servers"
        return Served(state="same", detail=detail, probed=True), findings
    why = "the server chose another of its certificates" if seen else sightings[0].fault if sightings else kept.unseen
    return Served(state="notSeen", detail=why), findings
