"""The etcd client certificate component."""

import pulumi

from certshift.etcd.model import EtcdIntent, EtcdSpec
from certshift.hooks.components.pki import Issuer, only_issuer
from certshift.hooks.rollout import Component, Rollout


class EtcdClient(Component):
    """Keeps a Cluster API cluster's `<cluster>-apiserver-etcd-client` Secret fresh, across etcd rollouts too."""

    serial: pulumi.Output[str | None]
    """In hexadecimal. Like the next two, it is None while the Secret holds no usable pair."""
    fingerprint: pulumi.Output[str | None]
    """SHA-256, in hexadecimal."""
    not_after: pulumi.Output[str | None]
    """The expiry, in RFC 3339."""

    def __init__(
        self,
        name: str,
        spec: pulumi.Input[EtcdSpec],
        *,
        issuer: Issuer | None = None,
        rollout: Rollout | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        intent = pulumi.Output.all(spec, issuer.ref if issuer else None).apply(
            lambda given: EtcdIntent.of(name, EtcdSpec.model_validate(given[0]), only_issuer(given[1]))
        )
        super().__init__("EtcdClient", name, intent, rollout or (issuer.rollout if issuer else None), opts)
        self.serial = self.report.apply(lambda report: report.get("serial"))
        self.fingerprint = self.report.apply(lambda report: report.get("fingerprint"))
        self.not_after = self.report.apply(lambda report: report.get("notAfter"))
