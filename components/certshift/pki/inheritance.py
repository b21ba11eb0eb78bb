"""A Certificate that takes over from another: it has all of that one's fields, and then what the stack file says."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import Field

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.objects import Obj, annotations_of, contains, differences, labels_of, without_nulls
from certshift.kube.writes import Create, Patch, Write
from certshift.pki.sources import CertManager, PrivateKey
from certshift.planning.records import Record, Stored

# These say who owns the old object. On the new one they would have that tool prune it.
_OWNERS_MARKS = (
    *("certshift.io/", "kubectl.kubernetes.io/", "argocd.argoproj.io/", "meta.helm.sh/", "helm.sh/", "pulumi.com/"),
    *("kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "kapp.k14s.io/", "config.k8s.io/owning-inventory"),
    *("objectset.rio.cattle.io/", "applyset.kubernetes.io/", "app.kubernetes.io/managed-by"),
    "app.kubernetes.io/instance",
)
_IN_PLACE = (
    *("renewBefore", "renewal", "revisionHistoryLimit", "secretTemplate", "keystores", "additionalOutputFormats"),
    *("privateKey.rotationPolicy", "privateKey.encoding"),
)
"""The starts of the fields that do not shape the certificate itself."""
_RIVALS = {
    "renewBefore": ("renewBeforePercentage",),
    "renewBeforePercentage": ("renewBefore",),
    "literalSubject": ("subject", "commonName"),
    "subject": ("literalSubject",),
    "commonName": ("literalSubject",),
}
"""cert-manager refuses these together."""
_LONGEST_COMMON_NAME = 64


class Inherited(Stored):
    spec: Obj
    """Its `dnsNames` are only those besides the app's own."""
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    names_origin: bool = False
    """It does not name the host, as behind a CDN, and its `dnsNames` are all."""

    @property
    def key_type(self) -> tuple[str, int | None]:
        key = self.spec["privateKey"]
        return key["algorithm"], PrivateKey.model_construct(algorithm=key["algorithm"], size=key.get("size")).bits


class CertificateRecord(Record):
    """On an app's Certificate, so that what it inherited outlives the old one."""

    annotation = "certshift.io/certificate"
    inherited: Inherited | None = None
    written: Obj = Field(default_factory=lambda: {"spec": {"duration": {}, "renewBefore": {}}})
    """The keys that certshift set, without their values. Only these are ever removed, so a webhook's defaults stay."""


def inherit(old: Obj, hostname: str, other_names: Sequence[str], *, names_origin: bool) -> Inherited:
    """`other_names` are those of its `dnsNames` that go along."""
    spec = {key: value for key, value in old["spec"].items() if key not in ("secretName", "issuerRef")}
    spec["privateKey"] = {"algorithm": "RSA"} | (spec.get("privateKey") or {})
    for kind in with_password(old):
        spec["keystores"] = spec["keystores"] | {kind: spec["keystores"][kind] | {"password": None}}
    if spec.get("commonName") in set(spec.get("dnsNames") or ()) - set(other_names):
        spec["commonName"] = hostname if len(hostname) <= _LONGEST_COMMON_NAME else None
    return Inherited(
        spec=without_nulls(spec | {"dnsNames": list(other_names) or None}),
        labels=_unmarked(labels_of(old)),
        annotations=_unmarked(annotations_of(old)),
        names_origin=names_origin,
    )


def with_password(certificate: Obj) -> list[str]:
    """The keystores whose password is in the spec itself. It must reach no record, since those are annotations."""
    return [kind for kind, store in (certificate["spec"].get("keystores") or {}).items() if store.get("password")]


def _unmarked(found: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in found.items() if not key.startswith(_OWNERS_MARKS)}


def successor(plain: Obj, source: CertManager, inherited: Inherited | None, *, key_given: bool) -> Obj:
    """`plain` is the Certificate that certshift would make from nothing. Its names, issuer and labels always stand."""
    plain = dict(without_nulls(plain))
    own, stated = plain["spec"], source.spec or {}
    spec = own
    if inherited:
        spec = inherited.spec
        stated = {key: own[key] for key in ("duration", "renewBefore") if key in own} | stated
        if key_given and inherited.key_type != (source.private_key.algorithm, source.private_key.bits):
            same = spec["privateKey"]["algorithm"] == source.private_key.algorithm
            key = {"algorithm": source.private_key.algorithm, "size": source.private_key.bits}
            spec = _overlaid(spec, {"privateKey": key} | ({} if same else {"signatureAlgorithm": None}))
    rivals = [rival for key, value in stated.items() if value for rival in _RIVALS.get(key, ())]
    spec = _overlaid(spec, dict.fromkeys(rivals) | stated)
    hosts = [] if inherited and inherited.names_origin else own["dnsNames"]
    fixed = {key: own.get(key) for key in ("secretName", "secretTemplate") if key in own}
    spec = _overlaid(spec, fixed | {"dnsNames": list(dict.fromkeys([*hosts, *spec.get("dnsNames", ())]))})
    metadata = {"labels": inherited.labels, "annotations": inherited.annotations} if inherited else {}
    metadata = _overlaid(metadata, {"labels": source.labels or {}, "annotations": source.annotations or {}})
    return plain | {"metadata": _overlaid(metadata, plain["metadata"]), "spec": spec | {"issuerRef": own["issuerRef"]}}


def _overlaid(base: Obj, changes: Obj) -> Obj:
    """As a merge patch, where an empty text or list also removes."""
    merged = base | {
        key: _overlaid(base.get(key) or {}, value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }
    return {key: value for key, value in merged.items() if key not in changes or value not in (None, "", [], {})}


def write_certificate(live: Obj | None, wanted: Obj, inherited: Inherited | None) -> list[Write]:
    if live is not None and contains(live, _with_removals(live, wanted)):
        return []
    shape = _shape({"metadata": _marks(wanted), "spec": wanted["spec"]})
    note = CertificateRecord(inherited=inherited, written=shape).annotations(live)
    noted = wanted | {"metadata": wanted["metadata"] | {"annotations": annotations_of(wanted) | note}}
    return [Create(CERTIFICATE, noted) if live is None else Patch(CERTIFICATE, live, _with_removals(live, noted))]


def reshaping_fields(live: Obj, wanted: Obj) -> list[str]:
    """The fields whose change gives another certificate: at once, or unseen at the next renewal."""
    if live["spec"] == wanted["spec"]:
        return []
    changed = differences(live["spec"], _with_removals(live, wanted)["spec"])
    return [field for field in changed if not field.startswith(_IN_PLACE)]


def as_written(live: Obj) -> Obj:
    """The Certificate with only the keys that certshift set."""

    def pick(shape: Obj, found: Any) -> Any:
        return {key: pick(shape[key], found[key]) for key in shape if key in found} if shape else found

    return dict(pick((CertificateRecord.peek(live) or CertificateRecord()).written, live))


def _marks(obj: Obj) -> Obj:
    return {key: obj["metadata"][key] for key in ("labels", "annotations", "ownerReferences") if key in obj["metadata"]}


def _shape(value: Any) -> Obj:
    return {key: _shape(each) for key, each in value.items()} if isinstance(value, dict) else {}


def _with_removals(live: Obj, wanted: Obj) -> Obj:
    def removing(shape: Obj, found: Any, value: Obj) -> Obj:
        stale: Iterable[str] = shape.keys() & found.keys() if isinstance(found, dict) else ()
        nested = {key: removing(shape[key], found[key], value.get(key) or {}) for key in stale if shape[key]}
        gone = {key: None for key in stale if key not in value and key != "annotations"}
        return value | nested | gone

    return removing((CertificateRecord.peek(live) or CertificateRecord()).written, live, wanted)
