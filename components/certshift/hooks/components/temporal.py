"""The Temporal component."""

import pulumi

from certshift.hooks.rollout import Component, Rollout
from certshift.temporal.model import TemporalSpec


class Temporal(Component):
    """mTLS for a TemporalCluster: one that exists, or with `spec` one that the stack makes."""

    def __init__(
        self,
        name: str,
        spec: pulumi.Input[TemporalSpec],
        *,
        rollout: Rollout | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        intent = pulumi.Output.from_input(spec).apply(lambda given: TemporalSpec.model_validate(given).intent(name))
        super().__init__("Temporal", name, intent, rollout, opts)
