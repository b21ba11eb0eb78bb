"""Change TLS on a live Kubernetes cluster without failing a request."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from certshift.cluster.model import ClusterClient as ClusterClient
    from certshift.cluster.model import ClusterResource as ClusterResource
    from certshift.cluster.model import ClusterServer as ClusterServer
    from certshift.cluster.model import ClusterService as ClusterService
    from certshift.cluster.model import ClusterSpec as ClusterSpec
    from certshift.errors import CertshiftError as CertshiftError
    from certshift.etcd.model import EtcdadmChange as EtcdadmChange
    from certshift.etcd.model import EtcdProbe as EtcdProbe
    from certshift.etcd.model import EtcdSpec as EtcdSpec
    from certshift.gateway.spec.model import AppProbe as AppProbe
    from certshift.gateway.spec.model import AppSpec as AppSpec
    from certshift.gateway.spec.model import Backend as Backend
    from certshift.gateway.spec.model import GatewayProbe as GatewayProbe
    from certshift.gateway.spec.model import GatewaySpec as GatewaySpec
    from certshift.gateway.spec.model import NewGateway as NewGateway
    from certshift.gateway.spec.model import Owner as Owner
    from certshift.hooks.components.cluster import Cluster as Cluster
    from certshift.hooks.components.etcd import EtcdClient as EtcdClient
    from certshift.hooks.components.gateway import App as App
    from certshift.hooks.components.gateway import Gateway as Gateway
    from certshift.hooks.components.multigres import Multigres as Multigres
    from certshift.hooks.components.pki import Issuer as Issuer
    from certshift.hooks.components.temporal import Temporal as Temporal
    from certshift.hooks.components.valkey import Valkey as Valkey
    from certshift.hooks.program import run as run
    from certshift.hooks.rollout import Rollout as Rollout
    from certshift.multigres.model import MultigresSpec as MultigresSpec
    from certshift.pki.ca_model import IntermediateSpec as IntermediateSpec
    from certshift.pki.ca_model import PrivateCA as PrivateCA
    from certshift.pki.ca_model import RootSpec as RootSpec
    from certshift.pki.model import ExistingIssuer as ExistingIssuer
    from certshift.pki.model import IssuerSpec as IssuerSpec
    from certshift.pki.sources import CertificateSource as CertificateSource
    from certshift.pki.sources import CertManager as CertManager
    from certshift.pki.sources import PrivateKey as PrivateKey
    from certshift.planning import Settings as Settings
    from certshift.probes.grpc_channel import GrpcClient as GrpcClient
    from certshift.probes.reach import ProbeSettings as ProbeSettings
    from certshift.resolver.client import ClientResolver as ClientResolver
    from certshift.resolver.client import ClientUnavailableError as ClientUnavailableError
    from certshift.resolver.client import ClusterTarget as ClusterTarget
    from certshift.temporal.model import CertificatesDuration as CertificatesDuration
    from certshift.temporal.model import TemporalClient as TemporalClient
    from certshift.temporal.model import TemporalSpec as TemporalSpec
    from certshift.valkey.model import ValkeyCertificates as ValkeyCertificates
    from certshift.valkey.model import ValkeySpec as ValkeySpec

# Names load on first use, so that the command line and the providers start without Pulumi or gRPC.
_EXPORTS = {
    "hooks.components.cluster": ("Cluster",),
    "cluster.model": ("ClusterClient", "ClusterResource", "ClusterServer", "ClusterService", "ClusterSpec"),
    "errors": ("CertshiftError",),
    "hooks.components.etcd": ("EtcdClient",),
    "etcd.model": ("EtcdProbe", "EtcdSpec", "EtcdadmChange"),
    "hooks.components.gateway": ("App", "Gateway"),
    "gateway.spec.model": ("AppProbe", "AppSpec", "Backend", "GatewayProbe", "GatewaySpec", "NewGateway", "Owner"),
    "hooks.rollout": ("Rollout",),
    "hooks.components.multigres": ("Multigres",),
    "multigres.model": ("MultigresSpec",),
    "pki.ca_model": ("IntermediateSpec", "PrivateCA", "RootSpec"),
    "hooks.components.pki": ("Issuer",),
    "pki.model": ("ExistingIssuer", "IssuerSpec"),
    "pki.sources": ("CertManager", "CertificateSource", "PrivateKey"),
    "planning": ("Settings",),
    "probes.grpc_channel": ("GrpcClient",),
    "probes.reach": ("ProbeSettings",),
    "resolver.client": ("ClientResolver", "ClientUnavailableError", "ClusterTarget"),
    "hooks.program": ("run",),
    "hooks.components.temporal": ("Temporal",),
    "temporal.model": ("CertificatesDuration", "TemporalClient", "TemporalSpec"),
    "hooks.components.valkey": ("Valkey",),
    "valkey.model": ("ValkeyCertificates", "ValkeySpec"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'certshift' has no attribute {name!r}")
        return getattr(import_module(f"certshift.{_HOMES[name]}"), name)
