"""The Pulumi component of each section."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import pulumi

from certshift.cluster.model import ClusterIntent, ClusterSpec
from certshift.etcd.model import EtcdIntent, EtcdSpec
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.spec.model import AppSpec, GatewaySpec
from certshift.hooks.rollout import Component, Rollout
from certshift.multigres.model import MultigresSpec
from certshift.pki.model import IssuerSpec
from certshift.pki.sources import IssuerLookup, IssuerRef
from certshift.planning import Intent
from certshift.temporal.model import TemporalSpec
from certshift.valkey.model import ValkeyIntent, ValkeySpec

SpecT = TypeVar("SpecT")
Options = pulumi.ResourceOptions | None


class Issuer(Component):
    """What signs certificates for other components."""

    def __init__(
        self, name: str, spec: pulumi.Input[IssuerSpec], *, rollout: Rollout | None = None, opts: Options = None
    ) -> None:
        intent = _valid(IssuerSpec, spec).apply(lambda known: known.intent(name))
        self.ref: pulumi.Output[IssuerRef] = intent.apply(lambda known: known.ref)
        super().__init__("Issuer", name, intent, rollout, opts)


class Gateway(Component):
    """A shared Gateway: one that exists, or with `create` one that the stack makes."""

    def __init__(
        self, name: str, spec: pulumi.Input[GatewaySpec], *, rollout: Rollout | None = None, opts: Options = None
    ) -> None:
        self.spec: pulumi.Output[GatewaySpec] = _valid(GatewaySpec, spec)
        intent = self.spec.apply(lambda known: GatewayIntent.of(name, known, Path.cwd()))
        super().__init__("Gateway", name, intent, rollout, opts)


class App(Component):
    """A host with a ListenerSet and a Certificate in its own namespace. If the Gateway serves it now, it is moved."""

    listener_set: pulumi.Output[str]
    """The name of the app's ListenerSet, for routes of your own to attach to."""

    def __init__(
        self,
        name: str,
        spec: pulumi.Input[AppSpec],
        *,
        gateway: Gateway,
        issuer: Issuer | None = None,
        opts: Options = None,
    ) -> None:
        intent = _issued(AppIntent.of, issuer, name, _valid(AppSpec, spec), gateway.spec)
        super().__init__("App", name, intent, gateway.rollout, opts)
        self.listener_set = pulumi.Output.all(intent, self.report).apply(lambda both: both[0].name)


class Cluster(Component):
    """Mutual TLS for one cluster of any operator. The names below resolve once the run is over."""

    server_name: pulumi.Output[str]
    server_secret: pulumi.Output[str]
    client_secret: pulumi.Output[str]
    trust_config_map: pulumi.Output[str]

    def __init__(self, name: str, spec: pulumi.Input[ClusterSpec], *, issuer: Issuer, opts: Options = None) -> None:
        intent = _issued(ClusterIntent.of, issuer, name, _valid(ClusterSpec, spec))
        super().__init__("Cluster", name, intent, issuer.rollout, opts)
        self.server_name, self.trust_config_map = self.report["serverName"], self.report["trustConfigMap"]
        self.server_secret, self.client_secret = self.report["serverSecret"], self.report["clientSecret"]


class Temporal(Component):
    """mTLS for a TemporalCluster: one that exists, or with `spec` one that the stack makes."""

    def __init__(
        self, name: str, spec: pulumi.Input[TemporalSpec], *, rollout: Rollout | None = None, opts: Options = None
    ) -> None:
        intent = _valid(TemporalSpec, spec).apply(lambda known: known.intent(name))
        super().__init__("Temporal", name, intent, rollout, opts)


class _MaybeIssued(Component, Generic[SpecT]):
    """One that joins the rollout of its issuer, if it has one."""

    _kind: ClassVar[tuple[str, Any, Callable[..., Intent]]]
    """The name of its type, the model of its spec, and what makes its intent."""

    def __init__(
        self,
        name: str,
        spec: pulumi.Input[SpecT],
        *,
        issuer: Issuer | None = None,
        rollout: Rollout | None = None,
        opts: Options = None,
    ) -> None:
        type_name, model, build = self._kind
        intent = _issued(build, issuer, name, _valid(model, spec))
        super().__init__(type_name, name, intent, rollout or (issuer.rollout if issuer else None), opts)


class Multigres(_MaybeIssued[MultigresSpec]):
    """Internal mTLS for a MultigresCluster: one that exists, or with `spec` one that the stack makes."""

    _kind = "Multigres", MultigresSpec, lambda name, spec, issuers: spec.intent(name, issuers)


class Valkey(_MaybeIssued[ValkeySpec]):
    """TLS for a ValkeyCluster or a standalone ValkeyNode: one that exists, or with `spec` one that the stack makes."""

    _kind = "Valkey", ValkeySpec, ValkeyIntent.of
    secret_name: pulumi.Output[str | None]
    """The Secret that the servers mount, whose `ca.crt` verifies them."""

    def _read_report(self) -> None:
        self.secret_name = self.report.apply(lambda report: report.get("secrets", {}).get("server"))


class EtcdClient(_MaybeIssued[EtcdSpec]):
    """Keeps a Cluster API cluster's `<cluster>-apiserver-etcd-client` Secret fresh, across etcd rollouts too."""

    _kind = "EtcdClient", EtcdSpec, EtcdIntent.of
    serial: pulumi.Output[str | None]
    """In hexadecimal. Like the next two, it is None while the Secret holds no usable pair."""
    fingerprint: pulumi.Output[str | None]
    """SHA-256, in hexadecimal."""
    not_after: pulumi.Output[str | None]
    """The expiry, in RFC 3339."""

    def _read_report(self) -> None:
        self.serial = self.report.apply(lambda report: report.get("serial"))
        self.fingerprint = self.report.apply(lambda report: report.get("fingerprint"))
        self.not_after = self.report.apply(lambda report: report.get("notAfter"))


def _valid(model: Any, spec: object) -> pulumi.Output[Any]:
    return pulumi.Output.from_input(spec).apply(model.model_validate)


def _issued(build: Callable[..., Intent], issuer: Issuer | None, *arguments: object) -> pulumi.Output[Any]:
    """A component's issuer is an argument and not a key, so the lookup that `build` takes last knows only that one."""
    lookup: pulumi.Input[IssuerLookup] = issuer.ref.apply(lambda ref: lambda key: ref) if issuer else _no_issuer
    return pulumi.Output.all(*arguments, lookup).apply(lambda known: build(*known))


def _no_issuer(key: str | None) -> IssuerRef:
    raise ValueError("a certificate from cert-manager needs the component's `issuer` argument")
