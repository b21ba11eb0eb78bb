"""Whether the clients of a host would take a certificate, judged against the one that they get now."""

from cryptography import x509

from certshift.certs.kinds import GROUP
from certshift.certs.material import Material, chain_fault, covers, read_certificates, serving_material, signed_by
from certshift.gateway.observe.certificates import Served, Slot
from certshift.gateway.observe.move import Move
from certshift.kube.objects import Obj, annotations_of, describe, dig
from certshift.pki.issuers import find_issuer, signers_of
from certshift.pki.sources import IssuerRef
from certshift.planning import Hold
from certshift.probes.https import system_roots

_LETS_ENCRYPT_STAGING = "acme-staging-v02.api.letsencrypt.org"


def trusted_roots(move: Move) -> tuple[x509.Certificate, ...]:
    return read_certificates(move.view.intent.roots.encode() or system_roots())


def is_trusted(move: Move, material: Material) -> bool:
    return chain_fault(material.leaf, material.chain, trusted_roots(move), move.world.now) is None


def servable(move: Move, secret: Obj, origin_names: tuple[str, ...] = ()) -> Material | Hold:
    """The Secret's contents, if the host's listener could present them now."""
    found, now = serving_material(secret, [], move.world.now), move.world.now
    if isinstance(found, Hold):
        return found
    names = origin_names or (move.origin.certified if move.origin else None)
    if not (names and all(covers(found.names, name) for name in names)):
        found = serving_material(secret, [move.hostname], now)
    # Envoy Gateway refuses the whole Secret, although clients would find another path.
    for member in found.chain[1:] if isinstance(found, Material) else ():
        if not member.not_valid_before_utc <= now <= member.not_valid_after_utc:
            period = f"from {member.not_valid_before_utc:%F} to {member.not_valid_after_utc:%F}"
            cause = f"The chain in {describe(secret)} has {member.subject.rfc4514_string()}, valid only {period}"
            return Hold("SecretExpired", cause, "take that certificate out of tls.crt, or replace it")
    return found


def issued_by(secret: Obj | None, ref: IssuerRef) -> bool:
    """By cert-manager's annotations, which nothing checks."""
    said = annotations_of(secret) if secret else {}
    name, kind, group = (said.get(f"{GROUP}/issuer-{part}") for part in ("name", "kind", "group"))
    return (name, kind or "Issuer", group or GROUP) == (ref.name, ref.kind, ref.group)


def would_be_distrusted(move: Move, slot: Slot, new: Material) -> Hold | None:
    before = _before(move, slot)
    if before is None or before.material is None or before.material.leaf == new.leaf or is_trusted(move, new):
        return None
    which, old = f"the one in Secret {'/'.join(slot.place)}, from {new.leaf.issuer.rfc4514_string()}", before.material
    if is_trusted(move, old):
        return _untrusted(which)
    # The clients' roots are not known, as behind a CDN. The same CA is all that they are known to take.
    ref = move.intent.issuer if slot.wanted else None
    authorities = [each for each in (*old.ca, *old.chain) if each != old.leaf]
    if (
        (ref and issued_by(before.secret, ref))
        or chain_fault(new.leaf, new.chain, authorities, move.world.now) is None
        or _authority(new.leaf) == _authority(old.leaf)
        or (signed_by(old.leaf, old.leaf) and not (ref and "staging" in _server(move, ref)))
    ):
        return None
    return _untrusted(which, f"may trust only {old.leaf.issuer.rfc4514_string()}, which signed")


def issuer_would_be_distrusted(move: Move, slot: Slot) -> Hold | None:
    """Where the signer is on the cluster, this is known before it is asked."""
    ref, before = move.intent.issuer, _before(move, slot)
    if ref is None or not move.on_set or before is None or before.material is None or issued_by(before.secret, ref):
        return None
    signers, roots = signers_of(ref, move.namespace, move.world), trusted_roots(move)
    foreign = signers and signers[0] not in roots and chain_fault(signers[0], signers, roots, move.world.now)
    own = dig(find_issuer(ref, move.namespace, move.world), "spec", "selfSigned") is not None
    return _untrusted(f"one from {ref}") if (foreign or own) and is_trusted(move, before.material) else None


def renewal_would_be_distrusted(move: Move, slot: Slot) -> Hold | None:
    """The issuer of the certificate that is served has since been pointed at Let's Encrypt's staging server."""
    ref, served = move.intent.issuer, slot.model
    if ref is None or served is None or served.material is None or move.intent.spec.allow_untrusted_certificate:
        return None
    if _LETS_ENCRYPT_STAGING not in _server(move, ref) or not issued_by(served.secret, ref):
        return None
    if "(STAGING)" in served.material.leaf.issuer.rfc4514_string() or not is_trusted(move, served.material):
        return None
    cause = f"{ref} now orders from {_LETS_ENCRYPT_STAGING}, so clients would not trust the next renewal"
    return Hold("CertificateNotTrusted", cause, "point it at the production server again, or name another issuer")


def _before(move: Move, slot: Slot) -> Served | None:
    before = slot.replaces or slot.model
    return None if move.intent.spec.allow_untrusted_certificate or (before and before.place == slot.place) else before


def _authority(leaf: x509.Certificate) -> tuple[x509.Name, bytes | None]:
    keys = (each.value for each in leaf.extensions if isinstance(each.value, x509.AuthorityKeyIdentifier))
    return leaf.issuer, next((each.key_identifier for each in keys), None)


def _server(move: Move, ref: IssuerRef) -> str:
    return dig(find_issuer(ref, move.namespace, move.world), "spec", "acme", "server") or ""


def _untrusted(which: str, trust: str = "trust") -> Hold:
    return Hold(
        "CertificateNotTrusted",
        f"Clients {trust} the certificate that is served now, and would not trust {which}",
        "choose another certificate, or give clients its root and add that to the gateway's probe.caFile",
    )
