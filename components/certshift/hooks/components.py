"""The Pulumi component of each section."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import pulumi

from certshift.cluster.model import ClusterIntent, ClusterSpec
from certshift.etcd.model import EtcdIntent, EtcdSpec
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.spec.model import AppSpec, GatewaySpec
from certshift.hooks.component import Component
from certshift.hooks.rollout import Rollout
from certshift.multigres.model import MultigresSpec
from certshift.pki.model import IssuerIntent, IssuerSpec
from certshift.pki.sources import IssuerLookup, IssuerRef
from certshift.planning import Intent
from certshift.temporal.model import TemporalSpec
from certshift.valkey.model import ValkeyIntent, ValkeySpec

SpecT = TypeVar("SpecT")
Spec: TypeAlias = SpecT | Awaitable[SpecT] | pulumi.Output[SpecT] | Mapping[str, Any]
"""A spec, an Output of one, or a mapping with its keys. Any field may be an Output."""
Options = pulumi.ResourceOptions | None


class Issuer(Component):
    """What signs certificates for other components."""

    _kind = "Issuer", "issuers", IssuerSpec

    def __init__(
        self, name: str, spec: Spec[IssuerSpec], *, rollout: Rollout | None = None, opts: Options = None
    ) -> None:
        super().__init__(name, spec, lambda known: known.intent(name), (), rollout, opts)
        self.ref: pulumi.Output[IssuerRef] = self._from_intent(lambda intent: intent.ref)


class Gateway(Component):
    """A shared Gateway: one that exists, or with `create` one that the stack makes."""

    _kind = "Gateway", "gateways", GatewaySpec

    def __init__(
        self, name: str, spec: Spec[GatewaySpec], *, rollout: Rollout | None = None, opts: Options = None
    ) -> None:
        super().__init__(name, spec, lambda known: GatewayIntent.of(name, known, Path.cwd()), (), rollout, opts)
        self.spec: pulumi.Output[GatewaySpec] = self._from_intent(lambda intent: intent.spec)


class App(Component):
    """A host with a ListenerSet and a Certificate in its own namespace. If the Gateway serves it now, it is moved."""

    _kind = "App", "apps", AppSpec
    listener_set: pulumi.Output[str]
    """The name of the app's ListenerSet, for routes of your own to attach to."""

    def __init__(
        self, name: str, spec: Spec[AppSpec], *, gateway: Gateway, issuer: Issuer | None = None, opts: Options = None
    ) -> None:
        def build(known: AppSpec, shared: GatewayIntent, signer: IssuerIntent | None) -> Intent:
            return AppIntent.of(name, known, shared.spec, _lookup(signer))

        super().__init__(name, spec, build, (gateway, issuer), None, opts)
        set_name = self._from_intent(lambda intent: intent.name)
        self.listener_set = self._once_applied(set_name)


class Cluster(Component):
    """Mutual TLS for one cluster of any operator. The names below resolve once the run is over."""

    _kind = "Cluster", "clusters", ClusterSpec
    server_name: pulumi.Output[str]
    server_secret: pulumi.Output[str]
    client_secret: pulumi.Output[str]
    trust_config_map: pulumi.Output[str]

    def __init__(self, name: str, spec: Spec[ClusterSpec], *, issuer: Issuer, opts: Options = None) -> None:
        def build(known: ClusterSpec, signer: IssuerIntent) -> Intent:
            return ClusterIntent.of(name, known, _lookup(signer))

        super().__init__(name, spec, build, (issuer,), None, opts)
        self.server_name, self.trust_config_map = self._reported("serverName"), self._reported("trustConfigMap")
        self.server_secret, self.client_secret = self._reported("serverSecret"), self._reported("clientSecret")


class Temporal(Component):
    """mTLS for a TemporalCluster: one that exists, or with `spec` one that the stack makes."""

    _kind = "Temporal", "temporal", TemporalSpec

    def __init__(
        self, name: str, spec: Spec[TemporalSpec], *, rollout: Rollout | None = None, opts: Options = None
    ) -> None:
        super().__init__(name, spec, lambda known: known.intent(name), (), rollout, opts)


class _MaybeIssued(Component, Generic[SpecT]):
    """One that joins the rollout of its issuer, if it has one."""

    _intent: ClassVar[Callable[..., Intent]]

    def __init__(
        self,
        name: str,
        spec: Spec[SpecT],
        *,
        issuer: Issuer | None = None,
        rollout: Rollout | None = None,
        opts: Options = None,
    ) -> None:
        make = type(self)._intent
        super().__init__(name, spec, lambda known, signer: make(name, known, _lookup(signer)), (issuer,), rollout, opts)


class Multigres(_MaybeIssued[MultigresSpec]):
    """Internal mTLS for a MultigresCluster: one that exists, or with `spec` one that the stack makes."""

    _kind = "Multigres", "multigres", MultigresSpec
    _intent = staticmethod(lambda name, spec, issuers: spec.intent(name, issuers))


class Valkey(_MaybeIssued[ValkeySpec]):
    """TLS for a ValkeyCluster or a standalone ValkeyNode: one that exists, or with `spec` one that the stack makes."""

    _kind = "Valkey", "valkey", ValkeySpec
    _intent = ValkeyIntent.of
    secret_name: pulumi.Output[str | None]
    """The Secret that the servers mount, whose `ca.crt` verifies them."""

    def _read_report(self) -> None:
        self.secret_name = self.report.apply(lambda report: report.get("secrets", {}).get("server"))


class EtcdClient(_MaybeIssued[EtcdSpec]):
    """Keeps a Cluster API cluster's `<cluster>-apiserver-etcd-client` Secret fresh, across etcd rollouts too."""

    _kind = "EtcdClient", "etcd", EtcdSpec
    _intent = EtcdIntent.of
    serial: pulumi.Output[str | None]
    """In hexadecimal. Like the next two, it is None while the Secret holds no usable pair."""
    fingerprint: pulumi.Output[str | None]
    """SHA-256, in hexadecimal."""
    not_after: pulumi.Output[str | None]
    """The expiry, in RFC 3339."""

    def _read_report(self) -> None:
        self.serial, self.fingerprint = self._reported("serial"), self._reported("fingerprint")
        self.not_after = self._reported("notAfter")


def _lookup(issuer: IssuerIntent | None) -> IssuerLookup:
    """A component's issuer is an argument and not a key, so the lookup knows only that one."""

    def found(key: str | None) -> IssuerRef:
        if issuer is None:
            raise ValueError("a certificate from cert-manager needs the component's `issuer` argument")
        return issuer.ref

    return found
