"""A `clusters` entry with its issuer resolved, and the objects that it asks for."""

from collections.abc import Iterable, Sequence

from certshift.cluster import names
from certshift.cluster.model import ClusterSpec
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, without_nulls
from certshift.pki.certificates import certificate_manifest
from certshift.pki.sources import IssuerLookup, IssuerRef
from certshift.planning import Intent, World
from certshift.planning.targets import name_from_key
from certshift.values import fit_name

_USAGES = ("digital signature", "key encipherment", "client auth")


class ClusterIntent(Intent):
    section = "clusters"
    spec: ClusterSpec
    name: str
    issuer: IssuerRef

    @staticmethod
    def of(key: str, spec: ClusterSpec, issuers: IssuerLookup) -> "ClusterIntent":
        """Raises ValueError for a mistake that only shows beside the issuer or the key."""
        intent = ClusterIntent(key=key, spec=spec, name=spec.name or name_from_key(key), issuer=issuers(spec.issuer))
        intent.issuer.check_leaf("the server certificate", spec.server.duration, spec.server.renew_before)
        intent.issuer.check_leaf("the client certificate", spec.client.duration, spec.client.renew_before)
        if intent.server_secret == intent.client_secret:
            raise ValueError("server.secretName and client.secretName must differ")
        return intent

    @property
    def identity(self) -> str:
        return f"{self.spec.namespace}/{self.name}"

    @property
    def server_name(self) -> str:
        return self.spec.server.name or names.server_name(self.spec.namespace, self.name)

    @property
    def server_secret(self) -> str:
        return self.spec.server.secret_name or names.server_secret(self.name)

    @property
    def client_secret(self) -> str:
        return self.spec.client.secret_name or names.client_secret(self.name)

    @property
    def trust_name(self) -> str:
        return names.trust(self.name)

    def resource_kind(self, world: World) -> Kind | None:
        resource = self.spec.resource
        if resource is None:
            return None
        wanted = (resource.api_version, resource.kind)
        unserved = Kind(*wanted, f"{resource.kind.lower()}s")
        return next((kind for kind in world.cluster.kinds() if (kind.api_version, kind.name) == wanted), unserved)

    def certificates(self, labels: dict[str, str]) -> tuple[Obj, Obj]:
        """The server's may act as a client too, because a cluster's members call each other."""
        spec, namespace = self.spec, self.spec.namespace
        hosts = list(dict.fromkeys([self.server_name, *spec.server.dns_names]))
        usages = (*_USAGES, "server auth")
        server = certificate_manifest(
            namespace, self.server_secret, spec.server.source, self.issuer, hosts, labels, usages=usages
        )
        client = certificate_manifest(
            namespace, self.client_secret, spec.client.source, self.issuer, (), labels, usages=_USAGES
        )
        client["spec"]["commonName"] = fit_name(f"operator.{self.name}.{namespace}", 64)
        return server, client

    def manifests(self) -> Sequence[Obj]:
        return [without_nulls(found) for found in self.certificates({})]

    def issuer_refs(self) -> Iterable[IssuerRef]:
        return (self.issuer,)
