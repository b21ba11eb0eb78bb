"""The gateway and app components."""

from pathlib import Path

import pulumi

from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.spec.model import AppSpec, GatewaySpec
from certshift.hooks.components.pki import Issuer, only_issuer
from certshift.hooks.rollout import Component, Rollout


class Gateway(Component):
    """A shared Gateway: one that exists, or with `create` one that the stack makes."""

    def __init__(
        self,
        name: str,
        spec: pulumi.Input[GatewaySpec],
        *,
        rollout: Rollout | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        self.spec: pulumi.Output[GatewaySpec] = pulumi.Output.from_input(spec).apply(GatewaySpec.model_validate)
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
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        intent = pulumi.Output.all(spec, gateway.spec, issuer.ref if issuer else None).apply(
            lambda given: AppIntent.of(name, AppSpec.model_validate(given[0]), given[1], only_issuer(given[2]))
        )
        super().__init__("App", name, intent, gateway.rollout, opts)
        self.listener_set = pulumi.Output.all(intent, self.report).apply(lambda both: both[0].name)
