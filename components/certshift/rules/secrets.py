"""What the given manifests say of the Secret that a reference names."""

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import certificates_in, dns_names
from certshift.kube.kinds import SECRET
from certshift.planning.users import COPIERS
from certshift.rules.manifest import UNKNOWN, Bundle, Manifest, get, grouped, hostname, text, texts


def certificates_for(bundle: Bundle, namespace: str | None, secret: str | None) -> list[Manifest]:
    return bundle.index(_by_secret).get((namespace, secret), []) if secret and namespace is not None else []


def sources_of(bundle: Bundle, namespace: str | None, secret: str | None) -> list[Manifest]:
    """The Certificates that fill a Secret, or else the Secret itself."""
    return certificates_for(bundle, namespace, secret) or bundle.named(SECRET, namespace, secret)


def secret_of(source: Manifest) -> str | None:
    """The name of a Secret, or of the one that a Certificate fills."""
    return source.name if source.type[1] == SECRET.name else text(source.obj, "spec", "secretName")


def _by_secret(bundle: Bundle) -> dict[object, list[Manifest]]:
    return grouped(((each.namespace, secret_of(each)), each) for each in bundle.of(CERTIFICATE))


def is_copied(source: Manifest) -> bool:
    """Whether its Secret may turn up in any namespace."""
    annotations = (
        get(source.obj, "spec", "secretTemplate", "annotations") or get(source.obj, "metadata", "annotations") or {}
    )
    marked = isinstance(annotations, dict) and any(key.startswith(COPIERS) for key in annotations)
    return marked or annotations is UNKNOWN or not source.namespace


def may_be_filled(bundle: Bundle, namespace: str, secret: str) -> bool:
    """By an ExternalSecret, a SealedSecret or the like, or by a source whose name or namespace is not known."""
    fillers = bundle.index(_fillers)
    return any((home, name) in fillers for home in (namespace, None) for name in (secret, None))


def _fillers(bundle: Bundle) -> set[tuple[str | None, str | None]]:
    found = {(each.namespace or None, secret_of(each)) for each in bundle.of(CERTIFICATE)}
    for each in bundle.all:
        if each.type[1].endswith(SECRET.name):
            found.add((each.namespace or None, text(each.obj, "spec", "target", "name", default=each.name)))
    return found


def names_of(source: Manifest) -> list[str] | None:
    """The DNS names of a Certificate, or of the certificate in a Secret. None if they are not all known."""
    if source.type[1] == CERTIFICATE.name:
        written = texts(source.obj, "spec", "dnsNames")
        known = written or not source.partial
        return [hostname(name) or name for name in written] if written is not None and known else None
    if not (chain := certificates_in(source.secret_bytes("tls.crt")[1])):
        return None
    # The leaf of a chain that is out of order is the one that signs no other.
    issuers = {each.issuer.public_bytes() for each in chain if each.issuer != each.subject}
    return list(dns_names(next((each for each in chain if each.subject.public_bytes() not in issuers), chain[0])))
