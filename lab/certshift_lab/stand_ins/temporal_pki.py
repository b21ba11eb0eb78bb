"""The Issuers and Certificates that the stand-in for temporal-operator makes. It shares no code with the product."""

from certshift_lab.kube import Object
from certshift_lab.manifests import CERTIFICATE, manifest
from certshift_lab.stand_ins.base import controlled_by

ISSUER = ("cert-manager.io/v1", "Issuer")
_DURATIONS = {"rootCACertificate": "87600h0m0s", "intermediateCAsCertificates": "43830h0m0s"}
_CA = {"isCA": True, "usages": ["digital signature", "crl sign", "cert sign"]}


def is_on(cluster: Object, *path: str) -> bool:
    value = cluster["spec"]
    for key in path:
        value = value.get(key) or {}
    return bool(value.get("enabled"))


def pki_objects(cluster: Object) -> list[tuple[Object, bool]]:
    """Every object that the operator has a name for, and whether its feature is on."""
    name, namespace = cluster["metadata"]["name"], cluster["metadata"]["namespace"]
    suffix = f"{namespace}.svc.cluster.local"
    on = {feature: is_on(cluster, "mTLS", feature) for feature in ("internode", "frontend")}

    def issuer(role: str, **spec: Object) -> Object:
        return manifest(*ISSUER, namespace, f"{name}-{role}-issuer", metadata=controlled_by(cluster), spec=spec)

    def authority(role: str, subject: str, signer: str, tier: str) -> list[Object]:
        made = _certificate(cluster, f"{role}-certificate", subject, [f"{name}.{suffix}"], signer, tier, _CA)
        return [made, issuer(role, ca={"secretName": made["spec"]["secretName"]})]

    root = authority("root-ca", "Root CA certificate", "bootstrap", "rootCACertificate")
    objects = [(each, any(on.values())) for each in (issuer("bootstrap", selfSigned={}), *root)]
    for feature, enabled in on.items():
        role, title = f"{feature}-intermediate-ca", feature.title()
        extra = cluster["spec"].get("mTLS", {}).get(feature, {}).get("extraDnsNames", [])
        names, usages = [f"{name}-{feature}.{suffix}", *extra], {"usages": ["digital signature"]}
        tier = f"{feature}Certificate"
        leaf = _certificate(cluster, f"{feature}-certificate", f"{title} Certificate", names, role, tier, usages)
        middle = authority(role, f"{title} intermediate CA certificate", "root-ca", "intermediateCAsCertificates")
        objects += [(each, enabled) for each in (*middle, leaf)]
    clients = {
        "worker": not is_on(cluster, "services", "internalFrontend"),
        "ui": is_on(cluster, "ui"),
        "admintools": is_on(cluster, "admintools"),
    }
    return objects + [(client_certificate(cluster, each), on["frontend"] and runs) for each, runs in clients.items()]


def client_certificate(cluster: Object, client: str) -> Object:
    name, namespace = cluster["metadata"]["name"], cluster["metadata"]["namespace"]
    names, more = (
        [f"{client}.{name}.{namespace}.svc.cluster.local"],
        {"secretName": f"{name}-{client}-mtls-certificate"},
    )
    subject = f"{client} client certificate"
    return _certificate(cluster, client, subject, names, "frontend-intermediate-ca", "clientCertificates", more)


def _certificate(
    cluster: Object, role: str, subject: str, names: list[str], signer: str, tier: str, more: Object
) -> Object:
    name, mtls = cluster["metadata"]["name"], cluster["spec"].get("mTLS", {})
    spec = {
        "secretName": f"{name}-{role}",
        "commonName": subject,
        "dnsNames": names,
        "duration": mtls.get("certificatesDuration", {}).get(tier) or _DURATIONS.get(tier, "8766h0m0s"),
        **({"renewBefore": mtls["renewBefore"]} if "renewBefore" in mtls else {}),
        "privateKey": {"algorithm": "RSA", "size": 4096, "encoding": "PKCS8", "rotationPolicy": "Always"},
        "issuerRef": {"kind": "Issuer", "name": f"{name}-{signer}-issuer"},
    }
    place = cluster["metadata"]["namespace"], f"{name}-{role}"
    return manifest(*CERTIFICATE, *place, metadata=controlled_by(cluster), spec=spec | more)
