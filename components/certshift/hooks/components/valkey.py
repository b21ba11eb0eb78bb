"""The Valkey component."""

import pulumi

from certshift.hooks.components.pki import Issuer, only_issuer
from certshift.hooks.rollout import Component, Rollout
from certshift.valkey.model import ValkeyIntent, ValkeySpec


class Valkey(Component):
    """TLS for a ValkeyCluster or a standalone ValkeyNode: one that exists, or with `spec` one that the stack makes."""

    secret_name: pulumi.Output[str | None]
    """The Secret that the servers mount, whose `ca.crt` verifies them."""

    def __init__(
        self,
        name: str,
        spec: pulumi.Input[ValkeySpec],
        *,
        issuer: Issuer | None = None,
        rollout: Rollout | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        intent = pulumi.Output.all(spec, issuer.ref if issuer else None).apply(
            lambda given: ValkeyIntent.of(name, ValkeySpec.model_validate(given[0]), only_issuer(given[1]))
        )
        super().__init__("Valkey", name, intent, rollout or (issuer.rollout if issuer else None), opts)
        self.secret_name = self.report.apply(lambda report: report.get("secrets", {}).get("server"))
