"""Envoy Gateway, as a move sees it."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from certshift.gateway.controllers.envoy.kinds import ENVOY_GROUP, ENVOY_PATCH_POLICY, ENVOY_PROXY, SECURITY_POLICY
from certshift.gateway.controllers.envoy.overlap import Overlaps
from certshift.gateway.controllers.envoy.rewrites import choose_rewrites
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Rewrites
from certshift.gateway.observe.survey import containers_of
from certshift.gateway.spec.api import ListenerSpec
from certshift.kube.kinds import CRD, DEPLOYMENT, Kind
from certshift.kube.objects import Obj, describe, dig
from certshift.planning import Hold
from certshift.values import parse_duration

CONTROLLER_NAME = "gateway.envoyproxy.io/gatewayclass-controller"
_DEPLOYMENTS = DEPLOYMENT.labelled("control-plane=envoy-gateway")
_DEFAULT_DRAIN_SECONDS = 60
_SECRET_KEYS = (
    *("users", "credentialRefs", "clientSecret", "clientIDRef"),
    *("caCertificateRef", "caCertificateRefs", "refs", "pullSecretRef"),
)
_DEFAULT_KIND = dict.fromkeys(_SECRET_KEYS, "Secret") | dict.fromkeys(("backendRef", "backendRefs"), "Service")


class EnvoyGateway:
    name = "Envoy Gateway"

    def __init__(self, view: GatewayView) -> None:
        self._view, self._cluster, self._overlaps = view, view.world.cluster, Overlaps(view)

    @cached_property
    def _version(self) -> tuple[int, ...] | None:
        """By its image tag. It only informs warnings and refusals, never the order of steps."""
        found = self._cluster.list(_DEPLOYMENTS) if self._cluster.can_list(_DEPLOYMENTS) else []
        images = (container.get("image", "") for each in found for container in containers_of(each))
        tags = (re.search(r":v?(\d+)\.(\d+)\.(\d+)", image) for image in images)
        return min((tuple(map(int, tag.groups())) for tag in tags if tag), default=None)

    def too_old(self) -> Hold | None:
        if self._version is None or not (1, 0, 0) <= self._version < (1, 8, 2):
            return None
        version = ".".join(map(str, self._version))
        cause = f"Envoy Gateway {version} cannot be trusted with a ListenerSet beside a listener"
        return Hold("ControllerTooOld", cause, "upgrade to Envoy Gateway 1.8.4 or later")

    def guard_would_lapse(self, move: Move) -> Hold | None:
        return self._merging(move) or self._patched(move)

    def _merging(self, move: Move) -> Hold | None:
        survey = self._view.survey
        for kind, policy in (each for route in move.routes for each in survey.policies_on_route(route.obj)):
            if policy["spec"].get("mergeType") and not survey.can_target_sets(kind):
                return Hold(
                    "PolicyNotPortable",
                    f"{describe(policy)} has a mergeType, and Envoy Gateway 1.8 ignores it on a route under a "
                    "ListenerSet",
                    "write the policy out in full without mergeType, or upgrade to Envoy Gateway 1.9",
                )
        return None

    @cached_property
    def _patches(self) -> list[tuple[Obj, str]]:
        found = self._cluster.list(ENVOY_PATCH_POLICY)
        return [(policy, json.dumps(dig(policy, "spec", "jsonPatches"))) for policy in found]

    def _patched(self, move: Move) -> Hold | None:
        if move.source_listener is None:
            return None
        name = f"{self._view.parent.namespace}/{self._view.parent.name}/{move.source_listener.name}"
        for policy, patches in self._patches:
            if f'{name}"' in patches or f"{name}/" in patches:
                cause = (
                    f"{describe(policy)} patches Envoy's configuration by the name {name}, which the set will not have"
                )
                return Hold("PolicyNotPortable", cause, "replace the patch with a policy, or remove it")
        return None

    def would_degrade(self, move: Move) -> Hold | None:
        return self._overlaps.http2_would_be_lost(move)

    def rewrites(self, move: Move) -> Rewrites:
        return choose_rewrites(move)

    def referent(self, policy: Kind, key: str, ref: Obj) -> str | None:
        return ref.get("kind", _DEFAULT_KIND[key]) if policy.group == ENVOY_GROUP and key in _DEFAULT_KIND else None

    def reads_config_map(self, policy: Kind, ref: Obj) -> bool:
        return policy.group == ENVOY_GROUP and ref.get("kind") == "ConfigMap"

    def anchor(self, listeners: Sequence[ListenerSpec], port: int) -> str | None:
        # Envoy names a port after its first listener.
        return next((each["name"] for each in listeners if each["port"] == port), None)

    def drain_seconds(self) -> float:
        view, cluster = self._view, self._cluster
        refs = (
            dig(view.gateway, "spec", "infrastructure", "parametersRef"),
            dig(view.gateway_class, "spec", "parametersRef"),
        )
        for ref in filter(None, refs):
            home = ref.get("namespace", view.parent.namespace)
            proxy = cluster.get(ENVOY_PROXY, home, ref["name"]) if cluster.can_list(ENVOY_PROXY, home) else None
            if timeout := dig(proxy, "spec", "shutdown", "drainTimeout"):
                return parse_duration(timeout).total_seconds()
        return _DEFAULT_DRAIN_SECONDS

    def gateway_warnings(self) -> Iterator[str]:
        if self._version is None or self._version < (1,):
            cluster = self._cluster
            readable = cluster.serves(SECURITY_POLICY) and cluster.can_list(CRD, None, SECURITY_POLICY.resource)
            which = "may be" if readable and not self._view.survey.can_target_sets(SECURITY_POLICY) else ""
        else:
            which = "is" if self._version == (1, 8, 3) else ""
        if which:
            yield (
                f"Envoy Gateway here {which} 1.8.3, which misses the renewal of a Secret that only a ListenerSet uses, "
                "and serves the old certificate until something else changes. Upgrade to 1.8.4 or later before the "
                "first renewal."
            )

    def app_warnings(self, move: Move) -> Iterator[str]:
        for kind, policy in self._view.survey.scoped_to(move.source_listener) if not move.settled else ():
            if kind.name == SECURITY_POLICY.name and dig(policy, "spec", "oidc"):
                yield f"The copy of {describe(policy)} has cookies of its own, so users must log in again."
