"""The ACME orders of a round: what the cluster shows to have been spent, and which apps there is room for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property

from certshift.acme.limits import Budget, Order, in_words
from certshift.acme.orders import order_times
from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.checks.renewal import acme_issuer_of
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.intents import AppIntent
from certshift.planning import Hold, World


class Orders:
    """One for all the Gateways of a round, since they share the limits."""

    def __init__(self, world: World) -> None:
        self._world, self._granted = world, dict[str, Order]()

    def refuse(self, moves: Sequence[Move], orders_of: Callable[[Move], Iterable[Order]]) -> dict[Move, Hold]:
        """Grants each app's orders in turn. Returns the holds of those that do not fit."""
        holds = {}
        for move in moves:
            if orders := list(orders_of(move)):
                holds[move], self._granted = self._budget.ask(orders), self._budget.granted
        return {move: hold for move, hold in holds.items() if hold}

    def summary(self) -> list[str]:
        return [f"This run will place {in_words(self._granted.values())}."] if self._granted else []

    @cached_property
    def _budget(self) -> Budget:
        return Budget(self._past(), self._world.now)

    def _past(self) -> Iterator[tuple[datetime, Order]]:
        cluster, apps = self._world.cluster, self._world.wanted(AppIntent)
        own = sorted({namespace for app in apps for namespace in (app.spec.namespace, app.gateway_namespace)})
        scopes: Sequence[str | None] = [None] if cluster.can_list(CERTIFICATE) else own
        quotas = {app.issuer.name: app.issuer.certificates_per_domain for app in apps if app.issuer}
        for scope in scopes:
            for certificate in cluster.list(CERTIFICATE, scope) if cluster.can_list(CERTIFICATE, scope) else ():
                if issuer := acme_issuer_of(certificate, self._world):
                    order = Order.of(certificate, issuer, quotas.get(issuer["metadata"]["name"]))
                    yield from ((time, order) for time in order_times(certificate))
