"""What the given manifests say of the Secret that a reference names."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import SECRET
from certshift.rules.manifest import Bundle, Manifest, hostname, text, texts

if TYPE_CHECKING:
    from cryptography import x509


def certificates_for(bundle: Bundle, namespace: str | None, secret: str | None) -> list[Manifest]:
    return bundle.index(_by_secret).get((namespace, secret), []) if secret and namespace is not None else []


def sources_of(bundle: Bundle, namespace: str | None, secret: str | None) -> list[Manifest]:
    """The Certificates that fill a Secret, or else the Secret itself."""
    return certificates_for(bundle, namespace, secret) or bundle.named(SECRET, namespace, secret)


def _by_secret(bundle: Bundle) -> dict[tuple[str | None, str | None], list[Manifest]]:
    found = defaultdict(list)
    for certificate in bundle.of(CERTIFICATE):
        found[certificate.namespace, text(certificate.obj, "spec", "secretName")].append(certificate)
    return found


def stored_certificates(secret: Manifest) -> "tuple[x509.Certificate, ...]":
    pem = secret.secret_bytes("tls.crt")[1]
    if not pem:
        return ()
    from certshift.certs.material import certificates_in

    return certificates_in(pem)


def names_of(source: Manifest) -> list[str] | None:
    """The DNS names of a Certificate, or of the certificate in a Secret. None if they are not all known."""
    if source.type[1] == CERTIFICATE.name:
        written = texts(source.obj, "spec", "dnsNames")
        return None if written is None or (source.partial and not written) else list(_normalized(written))
    if not (chain := stored_certificates(source)):
        return None
    from certshift.certs.material import dns_names

    # The leaf of a chain that is out of order is the one that signs no other.
    issuers = {each.issuer.public_bytes() for each in chain if each.issuer != each.subject}
    return list(dns_names(next((each for each in chain if each.subject.public_bytes() not in issuers), chain[0])))


def _normalized(names: list[str]) -> Iterator[str]:
    return (hostname(name) or name for name in names)
