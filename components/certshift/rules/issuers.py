"""Rules about whether cert-manager can issue a Certificate, and whether clients can use the result."""

from collections.abc import Iterator
from typing import Any

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, GROUP, ISSUER
from certshift.files.mistakes import nearest
from certshift.kube.kinds import SECRET
from certshift.rules.manifest import UNKNOWN, Bundle, Manifest, flag, get, grouped, hostname, items, number, text, texts
from certshift.rules.rule import Fault, Options, rule
from certshift.rules.secrets import certificates_for, is_copied, may_be_filled, secret_of, sources_of
from certshift.values import DnsLabel

_KINDS = (ISSUER.name, CLUSTER_ISSUER.name)
_IDENTITIES = ("commonName", "literalSubject", "dnsNames", "uris", "emailAddresses", "ipAddresses", "otherNames")
_LONGEST_COMMON_NAME = 64


class HomeOptions(Options):
    cluster_resource_namespace: DnsLabel = "cert-manager"
    """Where cert-manager keeps the Secrets of ClusterIssuers."""


def issuers_of(bundle: Bundle, certificate: Manifest) -> list[Manifest]:
    """Several, if the manifests have several versions of it."""
    ref = get(certificate.obj, "spec", "issuerRef")
    kind, name = text(ref, "kind", default=certificate.default(ISSUER.name)), text(ref, "name")
    if text(ref, "group", default=GROUP) != GROUP or kind not in _KINDS:
        return []
    return (
        bundle.named(ISSUER, certificate.namespace, name)
        if kind == ISSUER.name
        else bundle.named(CLUSTER_ISSUER, "", name)
    )


def signers_of(bundle: Bundle, certificate: Manifest, home: str) -> Iterator[Manifest]:
    """The Certificates of its issuer's CA."""
    for issuer in issuers_of(bundle, certificate):
        namespace = home if issuer.type[1] == CLUSTER_ISSUER.name else certificate.namespace
        yield from certificates_for(bundle, namespace, text(issuer.obj, "spec", "ca", "secretName"))


@rule("certificate-refused", CERTIFICATE)
def certificate_refused(certificate: Manifest, options: Options) -> Iterator[Fault]:
    """cert-manager accepts a Certificate's names and key."""
    spec = get(certificate.obj, "spec")
    if get(spec, "secretName") and not certificate.partial and not any(get(spec, key) for key in _IDENTITIES):
        yield Fault(certificate, ("spec",), "it names nobody", "give it dnsNames or a commonName")
    if len((text(spec, "commonName") or "").encode(errors="replace")) > _LONGEST_COMMON_NAME:
        cause = f"a common name has at most {_LONGEST_COMMON_NAME} bytes"
        yield Fault(certificate, ("spec", "commonName"), cause, "leave it out, and put the name in dnsNames")
    algorithm, size = text(spec, "privateKey", "algorithm"), number(spec, "privateKey", "size") or 0
    # Smaller ones are weak keys.
    if algorithm == "ECDSA" and size > 256 and size not in (384, 521):
        yield Fault(certificate, ("spec", "privateKey", "size"), f"no curve has {size} bits", "use 256, 384 or 521")
    elif algorithm != "Ed25519" and size > 8192:
        yield Fault(
            certificate, ("spec", "privateKey", "size"), "cert-manager makes no key so large", "use 8192 or less"
        )


@rule("issuer-ref-wrong")
def issuer_ref_wrong(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """A Certificate names its issuer by the right group and kind."""
    for certificate in bundle.of(CERTIFICATE):
        ref, path = get(certificate.obj, "spec", "issuerRef"), ("spec", "issuerRef", "kind")
        group, name = text(ref, "group", default=certificate.default(GROUP)), text(ref, "name")
        kind = text(ref, "kind", default=certificate.default(ISSUER.name))
        if group and "/" in group:
            fix = f"write {group.partition('/')[0]}"
            yield Fault(certificate, (*path[:2], "group"), "a group has no version, so no issuer answers to this", fix)
        elif group != GROUP or kind is None:
            continue
        elif kind not in _KINDS:
            meant = nearest(kind, _KINDS, 0.9)
            fix = f"write {meant}" if meant else "write Issuer or ClusterIssuer, or give the issuer's own group"
            yield Fault(certificate, path, f"cert-manager has no issuer of kind {kind}", fix)
        elif other := _namesake(bundle, certificate, kind, name):
            cause = f"this names {kind} {name}{'' if get(ref, 'kind') else ' by default'}, but there is only {other}"
            yield Fault(certificate, path, cause, f"write `kind: {other.type[1]}`")


def _namesake(bundle: Bundle, certificate: Manifest, kind: str, name: str | None) -> Manifest | None:
    """An issuer of the other kind, where none of this kind can be the one."""
    named = bundle.index(_issuers_by_name)
    if name is None or certificate.namespace is None:
        return None
    near = [
        each
        for each in (*named.get(name, ()), *named.get(None, ()))
        if not (each.namespace and certificate.namespace) or each.namespace == certificate.namespace
    ]
    if any(each.type[1] == kind for each in near):
        return None
    return next((each for each in near if each.name == name and each.namespace in ("", certificate.namespace)), None)


def _issuers_by_name(bundle: Bundle) -> dict[object, list[Manifest]]:
    return grouped((each.name, each) for each in bundle.of(ISSUER, CLUSTER_ISSUER))


@rule("secret-claimed-twice")
def secret_claimed_twice(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """One Certificate fills each Secret."""
    for certificate in bundle.of(CERTIFICATE):
        secret = secret_of(certificate)
        if not secret or not (certificate.namespace or (certificate.namespace == "" and bundle.applied_together)):
            continue
        first = certificates_for(bundle, certificate.namespace, secret)[0]
        if first.name and certificate.name and not first.same_object(certificate):
            cause = f"{first} also fills Secret {secret}, and cert-manager issues only one of them"
            yield Fault(certificate, ("spec", "secretName"), cause, "give each its own Secret, or make them one")


@rule("ca-secret-wrong-namespace")
def ca_secret_wrong_namespace(bundle: Bundle, options: HomeOptions) -> Iterator[Fault]:
    """A CA issuer's Secret is where the issuer looks for it."""
    for issuer in bundle.of(ISSUER, CLUSTER_ISSUER):
        name, for_cluster = text(issuer.obj, "spec", "ca", "secretName"), issuer.type[1] == CLUSTER_ISSUER.name
        home = options.cluster_resource_namespace if for_cluster else issuer.namespace
        if (
            not name
            or not home
            or issuer.managed
            or sources_of(bundle, home, name)
            or may_be_filled(bundle, home, name)
        ):
            continue
        strays = bundle.index(_authorities_by_secret).get(name, [])
        if strays and not any(map(is_copied, strays)):
            where = f"cert-manager's cluster resource namespace, {home}" if for_cluster else f"namespace {home}"
            cause = f"Secret {name} is looked for in {where}, but {strays[0]} puts it elsewhere"
            other = ", or set this rule's clusterResourceNamespace" if for_cluster else ""
            yield Fault(issuer, ("spec", "ca", "secretName"), cause, f"move the {strays[0].type[1]} to {home}{other}")


def _authorities_by_secret(bundle: Bundle) -> dict[object, list[Manifest]]:
    return grouped((secret_of(each), each) for each in bundle.of(CERTIFICATE, SECRET))


@rule("acme-no-solver")
def acme_no_solver(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """An ACME issuer has a solver for each name."""
    for certificate in bundle.of(CERTIFICATE):
        issuers = issuers_of(bundle, certificate)
        # certshift gives its own Certificates the labels of those that they replace.
        labels = UNKNOWN if certificate.managed or certificate.partial else get(certificate.obj, "metadata", "labels")
        solvers = [[each for _, each in items(issuer.obj, "spec", "acme", "solvers")] for issuer in issuers]
        # With no solver at all, the CA may have authorized the account beforehand.
        if not solvers or not all(solvers) or any(issuer.partial for issuer in issuers):
            continue
        for path, written in items(certificate.obj, "spec", "dnsNames"):
            if not (name := hostname(written)):
                continue
            chosen = [each for listed in solvers for each in listed if _selects(get(each, "selector"), name, labels)]
            if not chosen:
                cause = f"no solver of {issuers[0]} selects {name}, so its order never starts"
                yield Fault(certificate, path, cause, "add a solver for it, or use another issuer")
            elif name.startswith("*.") and all(get(each, "dns01") is None for each in chosen):
                cause = f"{issuers[0]} has only HTTP-01 for {name}, and a wildcard needs DNS-01"
                yield Fault(certificate, path, cause, "add a dns01 solver for it, or list each host")


def _selects(selector: Any, name: str, labels: Any) -> bool:
    """Or may. Each part that the selector has must match."""
    names, zones, wanted = texts(selector, "dnsNames"), texts(selector, "dnsZones"), get(selector, "matchLabels")
    if names and name not in map(hostname, names):
        return False
    if zones and not any(f".{name}".endswith(f".{hostname(zone)}") for zone in zones):
        return False
    pairs = [(text(wanted, key), text(labels, key, default="")) for key in (wanted if isinstance(wanted, dict) else ())]
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


@rule("subject-unusable")
def subject_unusable(bundle: Bundle, options: HomeOptions) -> Iterator[Fault]:
    """A CA has a subject, and what it signs has another."""
    for certificate in bundle.of(CERTIFICATE):
        subject, path = _subject(certificate), ("spec", "commonName")
        if subject == {} and flag(certificate.obj, "spec", "isCA"):
            cause = "this CA has an empty subject, so all that it signs has an empty issuer, which RFC 5280 forbids"
            yield Fault(certificate, path, cause, "give it a commonName")
        elif subject:
            signers = list(signers_of(bundle, certificate, options.cluster_resource_namespace))
            if signers and all(_subject(each) == subject and not each.same_object(certificate) for each in signers):
                cause = f"it has the subject of its CA, {signers[0]}, so clients take it for self-signed"
                yield Fault(certificate, path, cause, "give one of them another commonName")


def _subject(certificate: Manifest) -> dict[str, Any] | None:
    """None unless all of it is known."""
    spec = get(certificate.obj, "spec")
    parts = {key: value for key in ("commonName", "subject", "literalSubject") if (value := get(spec, key))}
    return None if certificate.partial or certificate.name is None or _has_unknown(parts) else parts


def _has_unknown(value: Any) -> bool:
    below = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return get(value) is UNKNOWN or any(map(_has_unknown, below))
