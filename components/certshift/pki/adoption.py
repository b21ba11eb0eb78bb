"""Whether a new Certificate would adopt a copy of an old Secret as it is, the copy, and when it can be adopted."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from cryptography import x509

from certshift.certs.kinds import CERTIFICATE_NAME, GROUP, WATCHED
from certshift.certs.material import Material, common_names, key_type
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, annotations_of, describe, dig
from certshift.kube.writes import manifest
from certshift.pki.sources import PrivateKey
from certshift.planning import Reason, Wait, World
from certshift.values import parse_duration

_HEAD_START_SECONDS = 1
_OTHER_NAMES = {
    "ipAddresses": x509.IPAddress,
    "uris": x509.UniformResourceIdentifier,
    "emailAddresses": x509.RFC822Name,
}
_UNCHECKED = ("subject", "literalSubject", "otherNames", "isCA", "usages")
"""cert-manager does not compare these on adoption, so a change would first show at the next renewal."""


def secret_copy(secret: Obj, namespace: str, name: str, labels: dict[str, str], certificate: str = "") -> Obj:
    """A copy that cert-manager would adopt for the named Certificate, which is by default named like the copy."""
    annotations = {key: value for key, value in annotations_of(secret).items() if key.startswith(f"{GROUP}/")}
    metadata = {"labels": labels | WATCHED}
    if annotations:
        metadata["annotations"] = annotations | {CERTIFICATE_NAME: certificate or name}
    data = {key: value for key, value in secret["data"].items() if key in ("tls.crt", "tls.key", "ca.crt") and value}
    return manifest(TLS_SECRET, namespace, name, metadata, type="kubernetes.io/tls", data=data)


def seed_for(certificate: Obj, secret: Obj, labels: dict[str, str]) -> Obj:
    metadata, spec = certificate["metadata"], certificate["spec"]
    copy = secret_copy(secret, metadata["namespace"], spec["secretName"], labels)
    issued_by = {f"{GROUP}/issuer-{key}": value for key, value in spec["issuerRef"].items()}
    copy["metadata"]["annotations"] = issued_by | {CERTIFICATE_NAME: metadata["name"]}
    return copy


def not_yet_seen(secrets: Iterable[Obj | None], world: World) -> Wait | None:
    """cert-manager watches Secrets apart from Certificates, and issues anew for a Certificate that it sees first.

    No status shows that it has seen a Secret which no Certificate names, so only time can.
    """
    newest = min(filter(None, secrets), key=world.since_written, default=None)
    if newest is None or (left := _HEAD_START_SECONDS - world.since_written(newest)) <= 0:
        return None
    return Wait(Reason.SECRET_UNSEEN, f"a moment, for cert-manager to see {describe(newest)}", seconds_left=left)


def why_not_adopted(old: Material, old_spec: Obj | None, spec: Obj, now: datetime) -> str:
    """`old_spec` is that of the Certificate behind the old Secret. The signer is not judged here."""
    leaf = old.leaf
    if {*old.names, *common_names(leaf.subject)} != {*spec.get("dnsNames", ()), spec.get("commonName")} - {None}:
        return "the old one is not for this host alone" if len(spec["dnsNames"]) == 1 else "the old one has other names"
    alternatives = next(
        (each.value for each in leaf.extensions if isinstance(each.value, x509.SubjectAlternativeName)), ()
    )
    for field, type_ in _OTHER_NAMES.items():
        if {str(each.value) for each in alternatives if isinstance(each, type_)} != set(spec.get(field, ())):
            return f"the old one has other {field}"
    key = PrivateKey.model_construct(algorithm=spec["privateKey"]["algorithm"], size=dig(spec, "privateKey", "size"))
    if key_type(leaf) != (key.algorithm, key.bits):
        return f"the old key is not {key}"
    for field in _UNCHECKED if old_spec else ():
        if (dig(old_spec, field) or None) != (spec.get(field) or None):
            return f"the old one was asked for with another {field}"
    lifetime = leaf.not_valid_after_utc - leaf.not_valid_before_utc
    if now > leaf.not_valid_after_utc - _renew_before(spec, lifetime):
        return "the old one is due for renewal"
    # Many CAs ignore the duration that is asked for, so it counts only where it changes.
    duration = _duration(spec, "duration")
    if duration and duration != _duration(old_spec, "duration") and abs(lifetime - duration) > duration / 10:
        return "the old one has another lifetime"
    return ""


def _duration(spec: Obj | None, field: str) -> timedelta | None:
    return parse_duration(text) if (text := dig(spec, field)) else None


def _renew_before(spec: Obj, lifetime: timedelta) -> timedelta:
    if (given := _duration(spec, "renewBefore")) and given < lifetime:
        return given
    share: int | None = spec.get("renewBeforePercentage")
    return lifetime * share / 100 if share else lifetime / 3
