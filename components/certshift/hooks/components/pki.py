"""The issuer component."""

import pulumi

from certshift.hooks.rollout import Component, Rollout
from certshift.pki.model import IssuerSpec
from certshift.pki.sources import IssuerLookup, IssuerRef


class Issuer(Component):
    """What signs certificates for other components."""

    def __init__(
        self,
        name: str,
        spec: pulumi.Input[IssuerSpec],
        *,
        rollout: Rollout | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        intent = pulumi.Output.from_input(spec).apply(lambda given: IssuerSpec.model_validate(given).intent(name))
        self.ref: pulumi.Output[IssuerRef] = intent.apply(lambda known: known.ref)
        super().__init__("Issuer", name, intent, rollout, opts)


def only_issuer(ref: IssuerRef | None) -> IssuerLookup:
    """For a component, whose issuer is an argument and not a key."""

    def lookup(key: str | None) -> IssuerRef:
        if ref is None:
            raise ValueError("a certificate from cert-manager needs the component's `issuer` argument")
        return ref

    return lookup
