"""The Multigres component."""

import pulumi

from certshift.hooks.components.pki import Issuer, only_issuer
from certshift.hooks.rollout import Component, Rollout
from certshift.multigres.model import MultigresSpec


class Multigres(Component):
    """Internal mTLS for a MultigresCluster: one that exists, or with `spec` one that the stack makes."""

    def __init__(
        self,
        name: str,
        spec: pulumi.Input[MultigresSpec],
        *,
        issuer: Issuer | None = None,
        rollout: Rollout | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        intent = pulumi.Output.all(spec, issuer.ref if issuer else None).apply(
            lambda given: MultigresSpec.model_validate(given[0]).intent(name, only_issuer(given[1]))
        )
        super().__init__("Multigres", name, intent, rollout or (issuer.rollout if issuer else None), opts)
