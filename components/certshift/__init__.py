"""Change TLS on a live Kubernetes cluster without failing a request."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from certshift.cluster.components import Cluster as Cluster
    from certshift.cluster.model import ClusterClient as ClusterClient
    from certshift.cluster.model import ClusterResource as ClusterResource
    from certshift.cluster.model import ClusterServer as ClusterServer
    from certshift.cluster.model import ClusterService as ClusterService
    from certshift.cluster.model import ClusterSpec as ClusterSpec
    from certshift.errors import CertshiftError as CertshiftError
    from certshift.etcd.components import EtcdClient as EtcdClient
    from certshift.etcd.model import EtcdadmChange as EtcdadmChange
    from certshift.etcd.model import EtcdProbe as EtcdProbe
    from certshift.etcd.model import EtcdSpec as EtcdSpec
    from certshift.gateway.components import App as App
    from certshift.gateway.components import Gateway as Gateway
    from certshift.gateway.model import AppProbe as AppProbe
    from certshift.gateway.model import AppSpec as AppSpec
    from certshift.gateway.model import Backend as Backend
    from certshift.gateway.model import GatewayProbe as GatewayProbe
    from certshift.gateway.model import GatewaySpec as GatewaySpec
    from certshift.gateway.model import NewGateway as NewGateway
    from certshift.gateway.model import Owner as Owner
    from certshift.hooks.rollout import Rollout as Rollout
    from certshift.multigres.components import Multigres as Multigres
    from certshift.multigres.model import MultigresSpec as MultigresSpec
    from certshift.pki.ca_model import IntermediateSpec as IntermediateSpec
    from certshift.pki.ca_model import PrivateCA as PrivateCA
    from certshift.pki.ca_model import RootSpec as RootSpec
    from certshift.pki.components import Issuer as Issuer
    from certshift.pki.model import ExistingIssuer as ExistingIssuer
    from certshift.pki.model import IssuerSpec as IssuerSpec
    from certshift.pki.sources import CertificateSource as CertificateSource
    from certshift.pki.sources import CertManager as CertManager
    from certshift.pki.sources import PrivateKey as PrivateKey
    from certshift.planning import Settings as Settings
    from certshift.probes.grpc_channel import GrpcClient as GrpcClient
    from certshift.probes.reach import ProbeSettings as ProbeSettings
    from certshift.probes.resolver import ClientResolver as ClientResolver
    from certshift.probes.resolver import ClientUnavailableError as ClientUnavailableError
    from certshift.probes.resolver import ClusterTarget as ClusterTarget
    from certshift.stack.program import run as run
    from certshift.temporal.components import Temporal as Temporal
    from certshift.temporal.model import CertificatesDuration as CertificatesDuration
    from certshift.temporal.model import TemporalClient as TemporalClient
    from certshift.temporal.model import TemporalSpec as TemporalSpec
    from certshift.valkey.components import Valkey as Valkey
    from certshift.valkey.model import ValkeyCertificates as ValkeyCertificates
    from certshift.valkey.model import ValkeySpec as ValkeySpec

# Names load on first use, so that the command line and the providers start without Pulumi or gRPC.
_EXPORTS = {
    "cluster.components": ("Cluster",),
    "cluster.model": ("ClusterClient", "ClusterResource", "ClusterServer", "ClusterService", "ClusterSpec"),
    "errors": ("CertshiftError",),
    "etcd.components": ("EtcdClient",),
    "etcd.model": ("EtcdProbe", "EtcdSpec", "EtcdadmChange"),
    "gateway.components": ("App", "Gateway"),
    "gateway.model": ("AppProbe", "AppSpec", "Backend", "GatewayProbe", "GatewaySpec", "NewGateway", "Owner"),
    "hooks.rollout": ("Rollout",),
    "multigres.components": ("Multigres",),
    "multigres.model": ("MultigresSpec",),
    "pki.ca_model": ("IntermediateSpec", "PrivateCA", "RootSpec"),
    "pki.components": ("Issuer",),
    "pki.model": ("ExistingIssuer", "IssuerSpec"),
    "pki.sources": ("CertManager", "CertificateSource", "PrivateKey"),
    "planning": ("Settings",),
    "probes.grpc_channel": ("GrpcClient",),
    "probes.reach": ("ProbeSettings",),
    "probes.resolver": ("ClientResolver", "ClientUnavailableError", "ClusterTarget"),
    "stack.program": ("run",),
    "temporal.components": ("Temporal",),
    "temporal.model": ("CertificatesDuration", "TemporalClient", "TemporalSpec"),
    "valkey.components": ("Valkey",),
    "valkey.model": ("ValkeyCertificates", "ValkeySpec"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'certshift' has no attribute {name!r}")
        return getattr(import_module(f"certshift.{_HOMES[name]}"), name)
