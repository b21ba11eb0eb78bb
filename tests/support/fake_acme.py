"""A fake cluster whose stand-in cert-manager also knows key types, ACME orders and the path of a challenge."""

from datetime import timedelta
from functools import cache

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from certshift.certs.material import key_type
from certshift.kube.objects import controller_of, owner_reference
from certshift.probes.challenge import MARKER, ChallengeProbe, Reply
from certshift_lab import manifests
from certshift_lab.manifests import CLUSTER_ISSUER, ISSUER, manifest
from tests.support.authorities import issue
from tests.support.envoy_model import key_of, leaf_of, names_in
from tests.support.envoy_status import conditions
from tests.support.fake_cluster import ROOT, STRANGE_ROOT, FakeCluster, tls_secret
from tests.support.fake_stack import FakeStack

LETS_ENCRYPT = "https://acme-v02.api.letsencrypt.org/directory"
STAGING = "https://acme-staging-v02.api.letsencrypt.org/directory"


@cache
def rsa_key():
    form = serialization.PrivateFormat.PKCS8
    return rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, form, serialization.NoEncryption()
    )


def http01(*parents, **more):
    return {"http01": {"gatewayHTTPRoute": {"parentRefs": list(parents)}}, **more}


def acme_issuer(*solvers, name=ISSUER, server=LETS_ENCRYPT):
    return manifest(*CLUSTER_ISSUER, None, name, spec={"acme": {"server": server, "solvers": list(solvers)}})


def cert_manager_crd():
    """As from 1.21."""
    schema = {"openAPIV3Schema": {"properties": {"spec": {"properties": {"renewal": {}}}}}}
    spec = {"versions": [{"name": "v1", "schema": schema}]}
    return manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", None, "certificates.cert-manager.io", spec=spec
    )


class FakeAcmeCluster(FakeCluster):
    """Clients trust every issuer whose name begins with that of the lab's."""

    def store(self, obj):
        new = key_of(obj) not in self.objects
        super().store(obj)
        if new and obj["kind"] == "Certificate":
            age = timedelta(days=0 if self._ticks else 40)
            self.objects[key_of(obj)]["metadata"]["creationTimestamp"] = (self.now - age).isoformat()

    def set_status(self, key, status):
        if key[0] == "Certificate":
            found = self.objects[key]
            revision = found["metadata"]["uid"] in self._signed
            status |= {"notBefore": found["metadata"]["creationTimestamp"]} | ({"revision": 1} if revision else {})
        super().set_status(key, status)

    def __init__(self, *arguments, **options):
        self._signed = set()
        super().__init__(*arguments, **options)

    def _issue(self, certificate):
        (_, namespace, name), spec = key_of(certificate), certificate["spec"]
        notes = {f"cert-manager.io/issuer-{part}": value for part, value in spec["issuerRef"].items()}
        notes["cert-manager.io/certificate-name"] = name
        secret = self._secret_seen(certificate)
        algorithm = spec.get("privateKey", {}).get("algorithm", "RSA")
        if (
            secret is None
            or not notes.items() <= secret["metadata"].get("annotations", {}).items()
            or set(names_in(secret["data"]["tls.crt"])) != set(spec["dnsNames"])
            or key_type(leaf_of(secret["data"]["tls.crt"]))[0] != algorithm
        ):
            signer = ROOT if spec["issuerRef"]["name"].startswith(ISSUER) else STRANGE_ROOT
            key = rsa_key() if algorithm == "RSA" else None
            files = issue(spec["dnsNames"][0], signer, hosts=spec["dnsNames"], key_pem=key)
            labels = spec.get("secretTemplate", {}).get("labels", {})
            self.store(tls_secret(namespace, spec["secretName"], files, annotations=notes, labels=labels))
            self.issuances.append((namespace, name))
            self._signed.add(certificate["metadata"]["uid"])

    def answer(self, probe):
        if not isinstance(probe, ChallengeProbe):
            return super().answer(probe)
        # The model knows only that a route redirects. Whose redirect it is shows in the exact path.
        for port, sni in ((80, None), (443, probe.hostname)):
            here, beside = (self.envoy.request(port, sni, probe.hostname, path).status for path in (probe.path, "/x"))
            table = self.envoy.table(port, sni) or {}
            if here == 301 and any(
                rule.exact and rule.path == probe.path for rules in table.values() for rule in rules
            ):
                return Reply(302, f"http://{MARKER}{probe.path}")
            if (here, beside) != (301, 301):
                break
        return Reply(here)


class FakeShimCluster(FakeAcmeCluster):
    """With cert-manager's Gateway shim, and an issuer that takes five seconds, or refuses the names in `refused`."""

    def __init__(self, *arguments, **options):
        self.refused, self._asked = set(), {}
        super().__init__(*arguments, **options)

    def _cert_manager(self):
        gateway, wanted = self.objects[self.gateway], {}
        for listener in gateway["spec"]["listeners"]:
            for ref in listener.get("tls", {}).get("certificateRefs", []):
                wanted.setdefault(("Certificate", self.gateway[1], ref["name"]), []).append(listener["hostname"])
        for key, names in wanted.items():
            if key not in self.objects:
                labels = gateway["metadata"].get("labels", {})
                made = manifests.certificate(key[1], key[2], key[2], *names, privateKey={"algorithm": "ECDSA"})
                made["metadata"] |= {"ownerReferences": [owner_reference(gateway) | {"controller": True}]}
                self.store(made | {"metadata": made["metadata"] | {"labels": labels}})
        for key, obj in list(self.objects.items()):
            if key[0] == "Certificate" and controller_of(obj):
                self.patch(key, {"spec": {"dnsNames": wanted[key]}}) if key in wanted else self.delete(key)
        super()._cert_manager()

    def _is_due(self, certificate):
        secret = self.objects.get(("Secret", certificate["metadata"]["namespace"], certificate["spec"]["secretName"]))
        return secret is not None and set(names_in(secret["data"]["tls.crt"])) != set(certificate["spec"]["dnsNames"])

    def _issue(self, certificate):
        asked = self._asked.setdefault(
            (certificate["metadata"]["uid"], certificate["metadata"]["generation"]), self.now
        )
        slow = self.now < asked + timedelta(seconds=5) or self.refused & set(certificate["spec"]["dnsNames"])
        if not (slow and self._is_due(certificate)):
            super()._issue(certificate)

    def set_status(self, key, status):
        if key[0] == "Certificate" and self._is_due(found := self.objects[key]):
            failed = self.refused & set(found["spec"]["dnsNames"])
            status = {"conditions": conditions(found, Ready=False, Issuing=not failed)}
        super().set_status(key, status)


def stack_of(layout, *version, cluster=FakeAcmeCluster, **options):
    return FakeStack(cluster(layout.objects, layout.key, *version, **options), layout.config)
