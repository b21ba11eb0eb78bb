"""A controller for which no order of steps has been tested."""

from certshift.gateway.controllers.envoy.controller import EnvoyGateway
from certshift.gateway.observe.move import Move
from certshift.kube.writes import Write
from certshift.planning import Hold


class Untested(EnvoyGateway):
    """If the stack file accepts it, it gets Envoy Gateway's orders, which ask the least of a controller."""

    name = "the Gateway's controller"
    takes_port_whole = False

    def unsupported(self) -> Hold | None:
        view = self._view
        if view.intent.spec.allow_untested_controller:
            return None
        accept = "set allowUntestedController on the gateway, and move one app first with waveSize"
        if not view.controller_name:
            cause = f"The GatewayClass of {view.parent} is missing or may not be read, so its controller is unknown"
            return Hold("UntestedController", cause, f"grant the right to list gatewayclasses, or {accept}")
        cause = f"No order of steps has been tested on {view.controller_name}, the controller of {view.parent}"
        return Hold("UntestedController", cause, f"try it on a Gateway that may fail requests; then {accept}")

    def upkeep(self, move: Move) -> list[Write]:
        return []
