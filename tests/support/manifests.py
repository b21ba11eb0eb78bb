"""Small manifests that break no rule, for tests to spoil."""

import base64
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

GATEWAY_API = "gateway.networking.k8s.io/v1"


def obj(api_version, kind, name, namespace="app", /, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def certificate(name="web", namespace="app", **spec):
    base = {"secretName": name, "dnsNames": ["web.example.com"], "issuerRef": {"name": "ca"}}
    return obj("cert-manager.io/v1", "Certificate", name, namespace, **base | spec)


def authority(name="ca", namespace="app", **spec):
    base = {"isCA": True, "duration": "87600h", "privateKey": {"rotationPolicy": "Never"}, "dnsNames": []}
    base |= {"commonName": name}
    return certificate(name, namespace, **base | {"issuerRef": {"name": "self"}} | spec)


def issuer(name="ca", secret="ca", kind="Issuer"):
    return obj("cert-manager.io/v1", kind, name, "app" if kind == "Issuer" else "", ca={"secretName": secret})


def listener(name="web", host="web.example.com", port=443, secret="web", **ref):
    tls = {"certificateRefs": [{"name": secret, **ref}]}
    return {"name": name, "protocol": "HTTPS", "port": port, "tls": tls} | ({"hostname": host} if host else {})


def gateway(*listeners, name="shared", **spec):
    selector = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["app", "b"]}]}
    base = {
        "listeners": list(listeners),
        "allowedListeners": {"namespaces": {"from": "Selector", "selector": selector}},
    }
    return obj(GATEWAY_API, "Gateway", name, "edge", **base | spec)


def listener_set(*listeners, name="web", namespace="app", parent="shared"):
    parent_ref = {"name": parent, "namespace": "edge"}
    return obj(GATEWAY_API, "ListenerSet", name, namespace, parentRef=parent_ref, listeners=list(listeners))


def route(**parent):
    return obj(GATEWAY_API, "HTTPRoute", "web", parentRefs=[parent])


def grant(kind="ListenerSet", **to):
    spec = {"from": [{"kind": kind, "namespace": "app"}], "to": [{"kind": "Secret", **to}]}
    return obj("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "grant", "edge", **spec)


def security_policy(**spec):
    return obj("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", "login", "edge", **spec)


def temporal(namespace="app", internode=True, frontend=True, **mtls):
    features = {"internode": {"enabled": internode}, "frontend": {"enabled": frontend}}
    return obj("temporal.io/v1beta1", "TemporalCluster", "flow", namespace, mTLS=features | mtls)


def valkey(namespace="app", secret="web", **spec):
    tls = {"networking": {"tls": {"certificates": {"server": {"secretName": secret}}}}} if secret is not None else {}
    return obj("valkey.io/v1alpha1", "ValkeyCluster", "cache", namespace, **tls | spec)


def multigres(name="orders", namespace="app", **spec):
    return obj(
        "multigres.com/v1alpha1", "MultigresCluster", name, namespace, **{"internalTLS": {"enabled": True}} | spec
    )


def secret(name, data, namespace="app"):
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "data": encoded}


def key_pem(key=None, form=serialization.PrivateFormat.PKCS8):
    key = key or ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def certificate_pem(name, key=None, signer=None):
    """`signer` is a name and a key."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    signer_name, signer_key = signer or (name, key)
    now = datetime.now(UTC)
    subject, issuer_name = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, signer_name))
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(now - timedelta(hours=1)).not_valid_after(now + timedelta(days=1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    return builder.sign(signer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
