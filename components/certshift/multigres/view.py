"""One entry, and what the cluster holds for it in this round."""

from functools import cached_property

from certshift.certs.material import Material, material_in
from certshift.kube.kinds import POD, Kind
from certshift.kube.objects import Obj, dig, labels_of, name_of
from certshift.kube.schema import declares
from certshift.multigres import kinds
from certshift.multigres.model import MultigresIntent
from certshift.pki.target_view import TargetView
from certshift.planning.workloads import is_finished, mounted_secrets


def has_internal_tls(cluster: Obj | None) -> bool:
    return bool(dig(cluster, "spec", "internalTLS", "enabled"))


class View(TargetView[MultigresIntent]):
    def supports(self, field: str) -> bool:
        return declares(self.intent.target.schema(self.world), "spec", field)

    @property
    def present_issuer(self) -> str:
        return str(dig(self.live, "spec", "issuerName") or kinds.DEFAULT_ISSUER)

    @property
    def wanted_issuer(self) -> str:
        """The ClusterIssuer that the operator's Certificates will name."""
        return self.intent.issuer.name if self.intent.issuer and self.supports("issuerName") else kinds.DEFAULT_ISSUER

    @cached_property
    def tls(self) -> Obj:
        if not self.intent.spec.internal_tls and not self.supports("internalTLS"):
            return {}
        return self.intent.tls_fields(issuer_name=self.wanted_issuer != self.present_issuer)

    @cached_property
    def public_name(self) -> str:
        return str(self.intent.target.spec_after(self.tls, self.world).get("certCommonName") or "")

    def identity(self, component: str) -> str:
        return kinds.identity(component, self.intent.name, self.namespace)

    @cached_property
    def secrets(self) -> dict[str, str]:
        """Each Certificate that the operator should have made, and its Secret."""
        internal = {name: name for name in map(self.identity, (*kinds.SERVERS, kinds.OPERATOR))}
        return internal | ({self.public_name: kinds.PUBLIC_SECRET} if self.public_name else {})

    def material(self, secret_name: str) -> Material | None:
        return material_in(self.secret(secret_name))

    def children(self, kind: Kind) -> list[Obj]:
        lists = (self.world.cluster.list(kind.labelled(selector), self.namespace) for selector in kinds.SELECTORS)
        found = {name_of(obj): obj for listed in lists for obj in listed}
        return [obj for obj in found.values() if self.intent.name in map(labels_of(obj).get, kinds.CLUSTER_LABELS)]

    @cached_property
    def pods(self) -> list[Obj]:
        return [pod for pod in self.children(POD) if not is_finished(pod)]

    @cached_property
    def poolers(self) -> list[Obj]:
        secret = self.identity(kinds.POOLER)
        return [pod for pod in self.pods if _runs_pooler(pod) or secret in mounted_secrets(pod)]


def _runs_pooler(pod: Obj) -> bool:
    containers = (each for key in ("containers", "initContainers") for each in dig(pod, "spec", key) or [])
    return kinds.POOL_LABEL in labels_of(pod) or any(container.get("name") == kinds.POOLER for container in containers)
