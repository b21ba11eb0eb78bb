"""Let's Encrypt's rate limits, as token buckets. An ACME server does not tell what is left, so this is an estimate."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from publicsuffixlist import PublicSuffixList

from certshift.kube.objects import Obj, describe
from certshift.planning import Hold, Reason

_LETS_ENCRYPT = "acme-v02.api.letsencrypt.org"
_PER_DOMAIN = 50
_WEEK = timedelta(days=7)


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()


def registered_domain(name: str) -> str:
    name = name.removeprefix("*.")
    return _suffixes().privatesuffix(name) or name


class Limit(NamedTuple):
    server: str
    what: str
    burst: int
    period: timedelta

    @property
    def interval(self) -> timedelta:
        return self.period / self.burst


@dataclass(frozen=True)
class Order:
    certificate: str
    """Which Certificate it is for. Two hosts that share one ask for the same order."""
    names: frozenset[str]
    server: str
    account: str
    per_domain: int | None = None
    """Set where the stack file knows better."""

    @staticmethod
    def of(certificate: Obj, issuer: Obj, per_domain: int | None = None) -> "Order":
        names, server = frozenset(certificate["spec"].get("dnsNames") or ()), issuer["spec"]["acme"].get("server", "")
        return Order(describe(certificate), names, urlsplit(server).netloc, describe(issuer), per_domain)

    @property
    def domains(self) -> list[str]:
        return sorted({registered_domain(name) for name in self.names})

    def limits(self, *, renewal: bool) -> Iterator[Limit]:
        yield Limit(self.server, f"certificates for exactly {', '.join(sorted(self.names))}", 5, _WEEK)
        if not renewal:
            yield Limit(self.server, f"orders by {self.account}", 300, timedelta(hours=3))
            for domain in self.domains:
                yield Limit(self.server, f"new certificates under {domain}", self.per_domain or _PER_DOMAIN, _WEEK)


class Budget:
    """A tally: it takes past orders, and then those that are wanted, in their turn."""

    def __init__(self, past: Iterable[tuple[datetime, Order]], now: datetime) -> None:
        self._now, self._full_at, self._queued = now, dict[Limit, datetime](), Counter[Limit]()
        self._issued = set[tuple[str, frozenset[str]]]()
        self.granted: dict[str, Order] = {}
        for time, order in sorted(past, key=lambda each: each[0]):
            self._spend(order, min(time, now))

    def ask(self, orders: Sequence[Order]) -> Hold | None:
        """Grants all of these orders or none."""
        orders = [order for order in orders if order.certificate not in self.granted]
        limited = (order for order in orders if order.server == _LETS_ENCRYPT or order.per_domain)
        needed = Counter(limit for order in limited for limit in self._limits(order))
        short = {limit: time for limit, count in needed.items() if (time := self._free_at(limit, count)) > self._now}
        if short:
            limit = max(short, key=lambda each: short[each])
            back = short[limit] + self._queued[limit] * limit.interval + timedelta(minutes=1)
            self._queued[limit] += needed[limit]
            period = "7 days" if limit.period == _WEEK else "3 hours"
            cause = f"Its order would pass the limit of {limit.burst} {limit.what} in {period} at {limit.server}"
            return Hold(Reason.RATE_LIMITED, cause, f"run `pulumi up` again after {back:%F %H:%M} UTC")
        for order in orders:
            self._spend(order, self._now)
            self.granted[order.certificate] = order
        return None

    def _limits(self, order: Order) -> Iterator[Limit]:
        return order.limits(renewal=(order.server, order.names) in self._issued)

    def _free_at(self, limit: Limit, count: int) -> datetime:
        return self._full_at.get(limit, self._now) + count * limit.interval - limit.period

    def _spend(self, order: Order, time: datetime) -> None:
        for limit in self._limits(order):
            self._full_at[limit] = max(self._full_at.get(limit, time), time) + limit.interval
        self._issued.add((order.server, order.names))


def in_words(orders: Iterable[Order]) -> str:
    orders = list(orders)
    counts = Counter(domain for order in orders for domain in order.domains)
    each = ", ".join(f"{count} under {domain}" for domain, count in sorted(counts.items()))
    return f"{len(orders)} ACME order{'s' * (len(orders) != 1)}" + (f" ({each})" if each else "")
