"""The one place that picks a Gateway's controller."""

from collections.abc import Callable

from certshift.gateway.controllers.base import Controller
from certshift.gateway.controllers.envoy.controller import EnvoyGateway
from certshift.gateway.controllers.envoy.kinds import ENVOY_GROUP
from certshift.gateway.controllers.envoy.untested import Untested
from certshift.gateway.observe.gateway import GatewayView

_CONTROLLERS: list[Callable[[GatewayView], Controller]] = [EnvoyGateway]
POLICY_GROUPS = frozenset({ENVOY_GROUP})
"""The API groups of these controllers' policies."""


def controller_of(view: GatewayView) -> Controller:
    known = (make(view) for make in _CONTROLLERS)
    return next((each for each in known if each.serves_gateway()), None) or Untested(view)
