"""What the given manifests say of the Secret that a reference names."""

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import certificates_in, dns_names
from certshift.kube.kinds import SECRET
from certshift.rules.manifest import Bundle, Manifest, grouped, hostname, text, texts


def certificates_for(bundle: Bundle, namespace: str | None, secret: str | None) -> list[Manifest]:
    return bundle.index(_by_secret).get((namespace, secret), []) if secret and namespace is not None else []


def sources_of(bundle: Bundle, namespace: str | None, secret: str | None) -> list[Manifest]:
    """The Certificates that fill a Secret, or else the Secret itself."""
    return certificates_for(bundle, namespace, secret) or bundle.named(SECRET, namespace, secret)


def _by_secret(bundle: Bundle) -> dict[object, list[Manifest]]:
    return grouped(((each.namespace, text(each.obj, "spec", "secretName")), each) for each in bundle.of(CERTIFICATE))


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
