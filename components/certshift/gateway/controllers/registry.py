"""The one place that picks a Gateway's controller."""

from collections.abc import Callable

from certshift.gateway.controllers.base import Controller
from certshift.gateway.controllers.envoy.controller import CONTROLLER_NAME, EnvoyGateway
from certshift.gateway.controllers.envoy.kinds import ENVOY_GROUP
from certshift.gateway.observe.gateway import GatewayView
from certshift.kube.objects import dig

_CONTROLLERS: dict[str, Callable[[GatewayView], Controller]] = {CONTROLLER_NAME: EnvoyGateway}
POLICY_GROUPS = frozenset({ENVOY_GROUP})
"""The API groups of these controllers' policies."""


def controller_of(view: GatewayView) -> Controller:
    return _CONTROLLERS.get(dig(view.gateway_class, "spec", "controllerName"), EnvoyGateway)(view)
