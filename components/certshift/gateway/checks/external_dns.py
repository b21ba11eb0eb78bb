"""external-dns publishes a host from its routes' parents and hostnames, and a move changes both."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Rewrites
from certshift.gateway.observe.topology import Parent, Route, within
from certshift.kube.kinds import DEPLOYMENT
from certshift.kube.objects import Obj, annotations_of, describe
from certshift.planning import Hold

_ACCEPT = "or set allowDnsChange on the app if external-dns does not keep this record"


@dataclass(frozen=True)
class Install:
    name: str
    version: tuple[int, int] | None
    flags: dict[str, list[str]]
    running: bool

    @staticmethod
    def of(deployment: Obj, container: Obj) -> "Install":
        """Each flag can also be a variable, which the flag overrides."""
        flags: dict[str, list[str]] = defaultdict(list)
        words = " ".join([*container.get("command", []), *container.get("args", [])])
        for name, value in re.findall(r"--([\w-]+)(?:[= ]+(?!--)(\S+))?", words):
            flags[name].append(value.strip("'\"") or "true")
        for each in container.get("env") or []:
            name = each["name"].removeprefix("EXTERNAL_DNS_").lower().replace("_", "-")
            if each["name"].startswith("EXTERNAL_DNS_") and name not in flags:
                # A value that is read from elsewhere could be any source, and narrows nothing.
                flags[name] = each.get("value", "gateway-" if name == "source" else "").split()
        tag = re.search(r":v?(\d+)\.(\d+)", container["image"])
        version = (int(tag[1]), int(tag[2])) if tag else None
        return Install(describe(deployment), version, dict(flags), deployment["spec"].get("replicas") != 0)

    def _lets_in(self, flag: str, value: str) -> bool:
        return value in (self.flags.get(flag) or [value])

    def publishes(self, move: Move, route: Route) -> bool:
        return (
            any(source in ("gateway-", f"gateway-{route.kind.name.lower()}") for source in self.flags.get("source", []))
            and self._lets_in("namespace", route.namespace)
            and self._lets_in("gateway-name", move.view.parent.name)
            and self._lets_in("gateway-namespace", move.view.parent.namespace)
            and self._has_zone(move.hostname)
        )

    def publishes_ingress(self, move: Move, namespace: str) -> bool:
        reads = "ingress" in self.flags.get("source", [])
        return reads and self._lets_in("namespace", namespace) and self._has_zone(move.hostname)

    def _has_zone(self, hostname: str) -> bool:
        zones = [zone.strip(".") for zone in self.flags.get("domain-filter") or []]
        return not zones or any(hostname == zone or within(hostname, f"*.{zone}") for zone in zones)

    @property
    def remembers_owners(self) -> bool:
        return self.flags.get("registry") != ["noop"]

    @property
    def follows_sets(self) -> bool:
        enabled = self.flags.get("gateway-listener-sets") in (["true"], ["1"])
        return enabled and (self.version is None or self.version >= (0, 21))

    @property
    def deletes(self) -> bool:
        return self._lets_in("policy", "sync")


def _installs(move: Move) -> list[Install]:
    found = (Install.of(*each) for each in move.view.survey.external_dns) if move.routes else ()
    return [install for install in found if any(install.publishes(move, route) for route in move.routes)]


def _stays_on_gateway(move: Move) -> bool:
    """A route that lists the host on a listener which stays, such as one for port 80, keeps the record."""
    staying = [each for each in move.view.listeners if each.port != move.port and within(move.hostname, each.hostname)]
    return any(move.hostname in route.hostnames for each in staying for route in move.topology.attached(each))


def record_would_change(move: Move, rewrites: Rewrites) -> Hold | None:
    if move.intent.spec.allow_dns_change or move.source_listener is None:
        return None
    for install in _installs(move):
        if install.deletes and not install.follows_sets and not _stays_on_gateway(move):
            cause = f"external-dns ({install.name}) does not follow ListenerSets, and would delete {move.hostname}"
            return Hold("DnsWouldChange", cause, f"run version 0.21 or later with --gateway-listener-sets, {_ACCEPT}")
    marked = any(key.startswith("external-dns.") for route in move.routes for key in annotations_of(route.obj))
    if marked and not move.cluster.can_list(DEPLOYMENT):
        cause = f"A route of {move.hostname} is annotated for external-dns, whose settings the user may not read"
        return Hold("DnsWouldChange", cause, f"grant the right to list deployments.apps, {_ACCEPT}")
    if marked and not move.view.survey.external_dns and not _stays_on_gateway(move):
        cause = f"A route of {move.hostname} is annotated for external-dns, and no Deployment shows how that is run"
        fix = "set allowDnsChange on the app, once it is version 0.21 or later with --gateway-listener-sets"
        return Hold("DnsWouldChange", cause, fix)
    return rewrite_would_show(move, rewrites)


def rewrite_would_show(move: Move, rewrites: Rewrites) -> Hold | None:
    for install in () if move.intent.spec.allow_dns_change or not rewrites.host_match else _installs(move):
        if install.running and (route := next(_hidden(move, rewrites, install), None)):
            return Hold(
                "DnsWouldChange",
                f"During the move {route} would not list its own hostnames, so external-dns ({install.name}) could "
                f"delete {move.hostname}, or publish a wildcard",
                f"scale external-dns to zero for the length of the move, {_ACCEPT}",
            )
    return None


def _hidden(move: Move, rewrites: Rewrites, install: Install) -> Iterator[Route]:
    """With no hostnames a route takes its listeners': an exact listener keeps the record, and a wildcard adds one."""
    for route in move.routes:
        if rewrites.by_route.get(route.key, "bare") == "bare" or not install.publishes(move, route):
            continue
        refs = [ref for ref in parents.on_both(move, route) if Parent.named_by(ref, route.namespace).kind]
        reached = [each for ref in refs for each in move.topology.reached_by(route, ref)]
        wildcard = rewrites.host_match == "widened" or any(each.hostname.startswith("*.") for each in reached)
        if wildcard or (install.deletes and (move.shared or len(route.hostnames) > 1)):
            yield route


def dns_warnings(move: Move) -> Iterator[str]:
    for install in _installs(move):
        if not install.follows_sets and not _stays_on_gateway(move):
            yield (
                f"external-dns ({install.name}) does not follow ListenerSets, so it no longer keeps the record for "
                f"{move.hostname}. It needs version 0.21 and --gateway-listener-sets."
            )
