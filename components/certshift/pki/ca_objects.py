"""The names and manifests of a private CA's objects."""

from dataclasses import dataclass

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from certshift.kube.kinds import CONFIG_MAP
from certshift.kube.objects import Obj, dig, namespace_of
from certshift.kube.writes import manifest
from certshift.pki.ca_model import CaIdentity, CaRecord, Generation, RootSpec
from certshift.pki.certificates import certificate_manifest
from certshift.pki.sources import CertManager, IssuerRef
from certshift.planning.records import owned_labels
from certshift.values import fit_name

CA_LABEL = "certshift.io/private-ca"
BUNDLE_KEY = "ca.crt"


def root_key(root: int) -> str:
    """The trust ConfigMap's key for one root. It outlasts the root's place in the bundle, and the root's Secret."""
    return f"root-{root}.crt"


def identity_in(trust: Obj | None) -> CaIdentity | None:
    """What the trust ConfigMap says."""
    record = CaRecord.read(trust)
    if trust is None or record is None:
        return None
    roots = {each.root: pem for each in record.generations if (pem := dig(trust, "data", root_key(each.root)))}
    return CaIdentity(namespace=namespace_of(trust), record=record, roots=roots)


@dataclass(frozen=True)
class CaObjects:
    name: str
    namespace: str
    stack: str

    @property
    def labels(self) -> dict[str, str]:
        return (owned_labels(self.stack) if self.stack else {}) | {CA_LABEL: self.name}

    @property
    def trust_name(self) -> str:
        return f"{self.name}-trust"

    @property
    def bootstrap_name(self) -> str:
        return f"{self.name}-bootstrap"

    def root_name(self, root: int) -> str:
        """Of the root's Certificate, its Secret and the Issuer that signs with it."""
        return f"{self.name}-root-{root}"

    def intermediate_name(self, generation: Generation) -> str:
        return f"{self.name}-intermediate-{generation.root}-{generation.intermediate}"

    def witness_name(self, root: int) -> str:
        return f"{self.name}-witness-{root}"

    def bootstrap(self) -> Obj:
        return manifest(ISSUER, self.namespace, self.bootstrap_name, {"labels": self.labels}, spec={"selfSigned": {}})

    def root(self, root: int, spec: RootSpec) -> Obj:
        return self._authority(self.root_name(root), self.bootstrap_name, spec)

    def root_issuer(self, root: int) -> Obj:
        name = self.root_name(root)
        return manifest(ISSUER, self.namespace, name, {"labels": self.labels}, spec={"ca": {"secretName": name}})

    def intermediate(self, generation: Generation, spec: RootSpec) -> Obj:
        return self._authority(self.intermediate_name(generation), self.root_name(generation.root), spec)

    def witness(self, root: int) -> Obj:
        """A client certificate under one root. Whether a server lets it in shows whether it trusts that root."""
        name, issuer = self.witness_name(root), IssuerRef(kind=ISSUER.name, name=self.root_name(root))
        usages = ("digital signature", "client auth")
        found = certificate_manifest(self.namespace, name, CertManager(), issuer, (), self.labels, usages=usages)
        return found | {"spec": found["spec"] | {"commonName": fit_name(name, 64)}}

    def cluster_issuer(self, signer: Generation) -> Obj:
        spec = {"ca": {"secretName": self.intermediate_name(signer)}}
        return manifest(CLUSTER_ISSUER, None, self.name, {"labels": self.labels}, spec=spec)

    def trust(self, identity: CaIdentity, live: Obj | None) -> Obj:
        former = dict.fromkeys(key for key in dig(live, "data") or {} if key.startswith("root-"))
        data = former | {root_key(root): pem for root, pem in identity.roots.items()} | {BUNDLE_KEY: identity.bundle}
        metadata = {"labels": self.labels, "annotations": identity.record.annotations(live)}
        return manifest(CONFIG_MAP, self.namespace, self.trust_name, metadata, data=data)

    def _authority(self, name: str, issuer: str, spec: RootSpec) -> Obj:
        source = CertManager(
            duration=spec.duration, renew_before=spec.lifetime(name).renew_before, private_key=spec.private_key
        )
        ref = IssuerRef(kind=ISSUER.name, name=issuer)
        usages = ("digital signature", "cert sign", "crl sign")
        body = certificate_manifest(self.namespace, name, source, ref, (), self.labels, usages=usages)["spec"]
        # By default a renewal changes the key, and nothing that the old key signed is reissued.
        body["privateKey"]["rotationPolicy"] = "Never"
        body |= {"isCA": True, "commonName": fit_name(name, 64)}
        return manifest(CERTIFICATE, self.namespace, name, {"labels": self.labels}, spec=body)
