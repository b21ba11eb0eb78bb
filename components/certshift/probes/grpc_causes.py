"""Why a TLS connection was refused. Servers rarely say, so the cause is worked out from the certificates."""

from datetime import datetime

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from certshift.certs.material import allows, chain_fault, covers, dns_names
from certshift.planning import Reason
from certshift.probes.grpc_channel import Credentials, expiry_fault

CERTIFICATE_REFUSED = (Reason.CLIENT_EXPIRED, Reason.CLIENT_WRONG_USAGE, Reason.CLIENT_UNTRUSTED, Reason.CLIENT_REFUSED)
CLIENT_REFUSED = (Reason.NO_CLIENT_CERTIFICATE, *CERTIFICATE_REFUSED)
"""The causes for which the server's certificate is good, so that it was the server that said no."""


def refusal_cause(
    served: tuple[x509.Certificate, ...], server_name: str, credentials: Credentials, now: datetime
) -> tuple[str, str]:
    """A code and a sentence, in the order in which the two sides check."""
    leaf, client = served[0], credentials.identity
    if fault := expiry_fault(served, now):
        return "ServerExpired", f"the server's certificate {fault}"
    if chain_fault(leaf, served[1:], credentials.roots, now):
        return "ServerUntrusted", f"the server's certificate is from {_issuer(served)}, which the client does not trust"
    if not covers(names := dns_names(leaf), server_name):
        return "WrongName", f"the server's certificate is for {', '.join(names) or 'no DNS name'}, not {server_name}"
    if not allows(leaf, ExtendedKeyUsageOID.SERVER_AUTH):
        return "ServerWrongUsage", "the server's certificate lacks the usage `server auth`"
    if client is None:
        return Reason.NO_CLIENT_CERTIFICATE, "the server demands a client certificate"
    if fault := expiry_fault(client.chain, now):
        return Reason.CLIENT_EXPIRED, f"the client certificate {fault}"
    if not allows(client.leaf, ExtendedKeyUsageOID.CLIENT_AUTH):
        return Reason.CLIENT_WRONG_USAGE, "the client certificate lacks the usage `client auth`"
    own_roots = [root for root in credentials.roots if not chain_fault(leaf, served[1:], [root], now)]
    if chain_fault(client.leaf, client.chain, own_roots, now):
        return (
            Reason.CLIENT_UNTRUSTED,
            f"the server does not trust {_issuer(client.chain)}, where the client certificate is from",
        )
    return (
        Reason.CLIENT_REFUSED,
        "the server refused a valid client certificate under its own root; check what it trusts",
    )


def _issuer(chain: tuple[x509.Certificate, ...]) -> str:
    return chain[-1].issuer.rfc4514_string() or "a CA with no name"
