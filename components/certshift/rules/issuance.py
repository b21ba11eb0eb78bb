"""Rules about who may sign, and for which names."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.files.mistakes import KeyPath
from certshift.gateway.spec.kinds import GATEWAY, LISTENER_SET
from certshift.ingress.kinds import INGRESS
from certshift.rules.manifest import Manifest, get, hostname, items, text
from certshift.rules.rule import Fault, Options, matches, rule
from certshift.values import Hostname

_SHIM_ANNOTATIONS = {"cert-manager.io/cluster-issuer": "ClusterIssuer", "cert-manager.io/issuer": "Issuer"}
_KINDS = (CERTIFICATE, GATEWAY, LISTENER_SET, INGRESS)


class IssuerOptions(Options):
    issuers: tuple[str, ...] = ()
    """Patterns of `NAME` or `KIND/NAME`. Empty allows any."""


class DomainOptions(Options):
    domains: tuple[Hostname, ...] = ()
    """`example.com` allows itself and all below it, and `*.example.com` only what is below. Empty allows any."""
    wildcards: bool = True
    """Whether a certificate may be for a wildcard."""


@rule("issuer-not-allowed", *_KINDS)
def issuer_not_allowed(manifest: Manifest, options: IssuerOptions) -> Iterator[Fault]:
    """Only the listed issuers sign."""
    for path, kind, name in _issuers(manifest) if options.issuers else ():
        # While the kind is unknown, any kind may be meant.
        patterns = options.issuers if kind else [pattern.rpartition("/")[2] for pattern in options.issuers]
        if name and not matches(patterns, name, f"{kind}/{name}"):
            cause = f"{kind or 'the issuer'} {name} may not sign here"
            yield Fault(manifest, path, cause, f"use one of {', '.join(options.issuers)}")


def _issuers(manifest: Manifest) -> Iterator[tuple[KeyPath, str | None, str | None]]:
    if manifest.type[1] == CERTIFICATE.name:
        ref = get(manifest.obj, "spec", "issuerRef")
        yield ("spec", "issuerRef", "name"), text(ref, "kind", default=manifest.default("Issuer")), text(ref, "name")
        return
    annotations = get(manifest.obj, "metadata", "annotations")
    for key, kind in _SHIM_ANNOTATIONS.items():
        if get(annotations, key) is not None:
            named_kind = text(annotations, "cert-manager.io/issuer-kind", default=kind)
            yield ("metadata", "annotations", key), named_kind, text(annotations, key)


@rule("domain-not-allowed", *_KINDS)
def domain_not_allowed(manifest: Manifest, options: DomainOptions) -> Iterator[Fault]:
    """Certificates name only the listed domains."""
    if not options.domains and options.wildcards:
        return
    for path in _requested_names(manifest):
        if not (name := hostname(manifest.obj, *path)):
            continue
        if options.domains and not any(_is_within(name, domain) for domain in options.domains):
            cause = f"{name} is outside the allowed domains"
            yield Fault(manifest, path, cause, f"use a name under {', '.join(options.domains)}")
        elif name.startswith("*.") and not options.wildcards:
            yield Fault(manifest, path, f"{name} is a wildcard, which is not allowed", "list each host")


def _is_within(name: str, domain: str) -> bool:
    return name == domain or name.endswith("." + domain.removeprefix("*."))


def _requested_names(manifest: Manifest) -> Iterator[KeyPath]:
    obj = manifest.obj
    if manifest.type[1] == CERTIFICATE.name:
        yield from (path for path, _ in items(obj, "spec", "dnsNames"))
        common = text(obj, "spec", "commonName") or ""
        if "." in common and " " not in common and not get(obj, "spec", "isCA"):
            yield "spec", "commonName"
    elif any(_issuers(manifest)):
        yield from ((*path, "hostname") for path, each in items(obj, "spec", "listeners") if get(each, "tls"))
        yield from (path for entry, _ in items(obj, "spec", "tls") for path, _ in items(obj, *entry, "hosts"))
