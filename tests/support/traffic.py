"""The promise itself: whatever is written, each request is answered as it was before."""

from tests.support.envoy_model import NO_CONNECTION, NOT_FOUND, Connections, Reply, certifies, look_up, names_in
from tests.support.fake_cluster import DRAIN
from tests.support.layouts import CANARY

_CURTAIN = Reply(500), Reply(403)


class HarmError(AssertionError):
    pass


def asks_of(layout):
    """A path and headers for each rule that a layout can have."""
    shared = [obj["metadata"]["name"] for obj in layout.objects if obj["metadata"]["name"].endswith("-both")]
    paths = ["/", "/app", "/api", "/api/v1", *(f"/both-{name.removesuffix('-both')}" for name in shared)]
    return [(path, ()) for path in paths] + [("/", (CANARY,)), ("/api", (CANARY,))]


def hosts_of(layout):
    return [app.hostname for app in layout.apps] + layout.strangers


class Traffic:
    """Judges what is stored after every write, and each configuration that the late controller gives Envoy."""

    def __init__(self, layout, cluster):
        self._cluster, self._hosts, self._asks = cluster, hosts_of(layout), asks_of(layout)
        self._leaving = {app.hostname for app in layout.apps if app.shared}
        self._connections, self._cache, self._judged = Connections(DRAIN), {}, set()
        self._start = start = cluster.model()
        self._before = {(sni, host): self._replies(self._table(start, sni), host) for sni, host in self._pairs()}
        cluster.on_write = lambda: self._judge(cluster.model(), "once Envoy has all that is stored")
        cluster.on_configure = self._configured
        self._configured()

    def _pairs(self):
        """An SNI, or None for port 80, and a Host header."""
        return [(sni, host) for sni in (None, *self._hosts) for host in self._hosts]

    def _table(self, model, sni):
        table = model.table(443 if sni else 80, sni)
        return None if table is None else tuple((host, tuple(rules)) for host, rules in sorted(table.items()))

    def _replies(self, table, host):
        if table is None:
            return (NO_CONNECTION,) * len(self._asks)
        if (key := (table, host)) not in self._cache:
            # Clients may put the port in the Host header.
            sent = [host, f"{host}:443"]
            self._cache[key] = tuple(look_up(dict(table), each, *ask) for each in sent for ask in self._asks)
        return self._cache[key]

    def _configured(self):
        envoy = self._cluster.envoy
        self._judge(envoy, "by the configuration that Envoy has now", late=True)
        self._connections.follow(envoy, self._hosts, self._cluster.now)
        for host, listener, table in self._connections.tables():
            frozen = tuple((name, tuple(rules)) for name, rules in sorted(table.items()))
            self._compare(host, host, frozen, f"on a connection kept open to {'/'.join(listener)}")

    def _judge(self, model, how, late=False):
        for sni in (None, *self._hosts):
            table = self._table(model, sni)
            if (sni, table, False) not in self._judged and (sni, table, late) not in self._judged:
                for host in self._hosts:
                    # An HTTPRoute can overtake a GRPCRoute. That shows only under another host's SNI, which is ending.
                    if not (late and host in self._leaving and sni not in (None, host)):
                        self._compare(sni, host, table, how)
                self._judged.add((sni, table, late))
            was, now = (sni and each.chain(443, sni) for each in (self._start, model))
            if was and certifies(names_in(was.certificate), sni) and not certifies(names_in(now.certificate), sni):
                raise HarmError(f"{sni} gets a certificate for another name, {how}")
            if was and self._start.alpn(was) == "h2" != model.alpn(now):
                raise HarmError(f"{sni} loses HTTP/2, {how}")

    def _compare(self, sni, host, table, how):
        replies, before = self._replies(table, host), self._before[sni, host]
        for index, (now, was) in enumerate(zip(replies, before, strict=False) if replies != before else ()):
            if now != was and now not in self._also_fine(sni, host, index):
                where = f"SNI {sni}" if sni else "port 80"
                ask = self._asks[index % len(self._asks)]
                raise HarmError(f"{where}, Host {host}, {ask} went from {was} to {now}, {how}")

    def _also_fine(self, sni, host, index):
        """A host that gets a listener of its own stops sharing connections with the others, by design."""
        if sni in (None, host) or not {sni, host} & self._leaving:
            return ()
        unknown = self._replies(self._table(self._start, sni), "unknown.shared.lab.test")
        return NOT_FOUND, unknown[index], *_CURTAIN
