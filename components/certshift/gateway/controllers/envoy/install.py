"""The Envoy Gateway that serves one Gateway: its version, and the EnvoyProxy that configures it."""

import re
from functools import cached_property

from certshift.gateway.controllers.envoy.kinds import ENVOY_GROUP, ENVOY_PROXY
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.survey import containers_of
from certshift.kube.kinds import DEPLOYMENT, Kind
from certshift.kube.objects import Obj, dig, labels_of, namespace_of

_CONTROLLERS = DEPLOYMENT.labelled("control-plane=envoy-gateway")
_PROXIES = DEPLOYMENT.labelled("app.kubernetes.io/managed-by=envoy-gateway")
_IMAGE = re.compile(r"(?:^|[/-])gateway(?::v?(\d+)\.(\d+)\.(\d+)|[:@]|$)")


class Install:
    def __init__(self, view: GatewayView) -> None:
        self._view, self._cluster = view, view.world.cluster

    @property
    def is_envoy(self) -> bool:
        """A second install has a `controllerName` of its owner's choosing."""
        view = self._view
        return (
            view.controller_name.startswith(f"{ENVOY_GROUP}/")
            or any(ref.get("group") == ENVOY_GROUP for ref in self._parameters)
            or bool(self._proxies)
        )

    @cached_property
    def version(self) -> tuple[int, ...] | None:
        """By image tag. A Gateway's proxy has a sidecar from the controller's own image, and runs in its namespace."""
        homes = {namespace_of(each) for each in self._proxies}
        controllers = self._list(_CONTROLLERS)
        return _version([each for each in controllers if namespace_of(each) in homes] or self._proxies) or (
            None if homes and len(controllers) > 1 else _version(controllers)
        )

    def proxy_setting(self, *path: str) -> object:
        for ref in self._parameters:
            home = ref.get("namespace", self._view.parent.namespace)
            readable = self._cluster.can_list(ENVOY_PROXY, home)
            if found := dig(readable and self._cluster.get(ENVOY_PROXY, home, ref["name"]), "spec", *path):
                return found
        return None

    @cached_property
    def _parameters(self) -> list[Obj]:
        own = dig(self._view.gateway, "spec", "infrastructure", "parametersRef")
        return [ref for ref in (own, dig(self._view.gateway_class, "spec", "parametersRef")) if ref]

    @cached_property
    def _proxies(self) -> list[Obj]:
        parent, owning = self._view.parent, f"{ENVOY_GROUP}/owning-gateway"
        alone = {f"{owning}-namespace": parent.namespace, f"{owning}-name": parent.name}
        merged = {f"{owning}class": self._view.gateway["spec"].get("gatewayClassName")}
        found = self._list(_PROXIES)
        return [each for each in found if any(marks.items() <= labels_of(each).items() for marks in (alone, merged))]

    def _list(self, kind: Kind) -> list[Obj]:
        return self._cluster.list(kind) if self._cluster.can_list(kind) else []


def _version(deployments: list[Obj]) -> tuple[int, ...] | None:
    tags = (_IMAGE.search(container.get("image", "")) for each in deployments for container in containers_of(each))
    return min((tuple(map(int, tag.groups())) for tag in tags if tag and tag[1]), default=None)
