"""The cluster component."""

import pulumi

from certshift.cluster.model import ClusterIntent, ClusterSpec
from certshift.hooks.components.pki import Issuer, only_issuer
from certshift.hooks.rollout import Component


class Cluster(Component):
    """Mutual TLS for one cluster of any operator. The names below resolve once the run is over."""

    server_name: pulumi.Output[str]
    server_secret: pulumi.Output[str]
    client_secret: pulumi.Output[str]
    trust_config_map: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        spec: pulumi.Input[ClusterSpec],
        *,
        issuer: Issuer,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        intent = pulumi.Output.all(spec, issuer.ref).apply(
            lambda given: ClusterIntent.of(name, ClusterSpec.model_validate(given[0]), only_issuer(given[1]))
        )
        super().__init__("Cluster", name, intent, issuer.rollout, opts)
        self.server_name, self.trust_config_map = self.report["serverName"], self.report["trustConfigMap"]
        self.server_secret, self.client_secret = self.report["serverSecret"], self.report["clientSecret"]
