"""The stack file for a live Gateway, as values and remarks. Nothing here reads or writes anything itself."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from certshift.adopt.certificates import Certificates
from certshift.adopt.hosts import Host, find_hosts, own_settings, stacks_on
from certshift.adopt.ingresses import find_ingress_hosts
from certshift.certs.kinds import GROUP
from certshift.certs.material import read_certificates, to_pem
from certshift.errors import ClusterError, InputError
from certshift.files.mistakes import Place
from certshift.gateway.observe.topology import Parent, Topology
from certshift.gateway.planner import moves_of
from certshift.gateway.spec.kinds import GATEWAY, LISTENER_SET
from certshift.gateway.steps.secrets import why_not_kept
from certshift.kube.objects import Obj, labels_of, name_of
from certshift.pki.issuers import find_issuer
from certshift.pki.sources import IssuerRef
from certshift.planning import Commit, Decision, Entry, Hold, Intent, Reason, Wait, World
from certshift.planning.records import STACK_LABEL
from certshift.probes.https import system_roots
from certshift.stack.load import examine
from certshift.stack.merge import merge

Previewer = Callable[[str, Sequence[Intent]], Sequence[Decision]]
"""From a stack's label and its intents to what `pulumi preview` would say."""

_MAY_LAST = (
    Reason.OLD_LISTENER_BROKEN,
    Reason.ROUTE_NOT_ACCEPTED,
    Reason.GATEWAY_PENDING,
    Reason.ROUTE_PENDING,
    Reason.ISSUER_PENDING,
)
"""Waits that no step of the run will end."""
_MOST_LISTED = 10
# Pulumi takes a mapping whose only key is `secure` for an encrypted value.
_RESERVED_KEYS = ("secure",)


@dataclass
class Draft:
    sections: dict[str, dict[str, Obj]] = field(default_factory=lambda: {"issuers": {}, "gateways": {}, "apps": {}})
    remarks: dict[Entry, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Comments above an entry."""
    heading: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    held: dict[Entry, str] = field(default_factory=dict)
    """The reason of each hold that is foreseen."""


def draft_stack(
    gateway: Parent, world: World, probe: Obj, project: Path, preview: Previewer, ingress_class: str | None = None
) -> Draft:
    """`world.stack` is the label of the stack that the file is for, or empty if that is not known."""
    topology = Topology(world.cluster)
    _require_gateway(gateway, topology, world)
    what = f"hosts of the Ingress class {ingress_class}, for {gateway}" if ingress_class else f"apps of {gateway}"
    draft = Draft(heading=[f"The {what}, as `certshift adopt` found them."])
    if not world.cluster.serves(LISTENER_SET):
        draft.heading.append(f"The cluster lacks the CRD {LISTENER_SET.resource}, which `pulumi up` needs.")
    if not world.stack and len(stacks := stacks_on(gateway, topology)) == 1:
        world = replace(world, stack=stacks.pop())
        draft.heading.append(f"This is for the stack {world.stack}, which has already changed apps here.")
    world = replace(world, stack=world.stack or "new")
    of_ingresses = list(find_ingress_hosts(world.cluster, ingress_class, gateway)) if ingress_class else []
    found = of_ingresses if ingress_class else list(find_hosts(gateway, topology, world.stack))
    if ingress_class and world.stack in stacks_on(gateway, topology):
        draft.heading.append("It has only hosts that an Ingress still serves. Keep the stack's other entries.")
    hosts = [each for each in found if isinstance(each, Host)]
    draft.left_out += [each for each in found if isinstance(each, str)]
    certificates = Certificates(world)
    key = _add_gateway(draft, gateway, probe, certificates, hosts)
    if ingress_class:
        _add_ingress_apps(draft, key, hosts)
    else:
        _add_apps(draft, key, hosts, certificates, world)
    intents = _keep_valid(draft, project)
    _add_preview(draft, preview(world.stack, intents), replace(world, intents=intents))
    return draft


def _require_gateway(gateway: Parent, topology: Topology, world: World) -> None:
    if not world.cluster.serves(GATEWAY):
        raise ClusterError(f"The cluster lacks the CRD {GATEWAY.resource} ({GATEWAY.name}, {GATEWAY.api_version}).")
    if gateway not in topology.gateways:
        names = [f"{each.namespace}/{each.name}" for each in topology.gateways]
        more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
        raise InputError(
            f"{gateway} does not exist. The cluster has {', '.join(names[:_MOST_LISTED]) or 'none'}{more}."
        )


def _add_gateway(draft: Draft, gateway: Parent, probe: Obj, certificates: Certificates, hosts: Sequence[Host]) -> str:
    key = _free_key([gateway.name], draft.sections["gateways"])
    if "caFile" not in probe and (roots := certificates.roots_for(hosts, read_certificates(system_roots()))):
        probe = probe | {"caBundle": to_pem(roots).decode()}
        names = "; ".join(root.subject.rfc4514_string() for root in roots)
        draft.remarks[Entry("gateways", key)].append(
            f"The system's roots do not cover all the certificates here, so caBundle has their own roots ({names}). "
            "Check that these are the ones that your clients trust."
        )
    place = {"namespace": gateway.namespace, "name": gateway.name}
    draft.sections["gateways"][key] = place | ({"probe": probe} if probe else {})
    return key


def _add_apps(draft: Draft, gateway: str, hosts: Sequence[Host], certificates: Certificates, world: World) -> None:
    apps, issuers = draft.sections["apps"], dict[IssuerRef, str]()
    wishes = Counter(name for host in hosts for name in set(host.names))
    ports = Counter(host.hostname for host in hosts)
    groups = certificates.shared_by(hosts)
    for host, *others in sorted(groups, key=lambda each: (each[0].namespace, each[0].hostname, each[0].port)):
        key = _free_key([name for name in host.names if wishes[name] == 1] or host.names[-1:], apps)
        entry: Obj = {"gateway": gateway, "namespace": host.namespace, "hostname": host.hostname}
        apps[key], remarks = entry, draft.remarks[Entry("apps", key)]
        if others:
            entry["extraHostnames"] = [each.hostname for each in others]
        if _needs_port(host, ports[host.hostname]):
            entry["port"] = host.port
        if host.listener is None:
            entry["tls"] = "disabled"
            continue
        source = certificates.source_of(host, host.listener)
        if source.issuer and source.issuer not in issuers:
            issuers[source.issuer] = _add_issuer(draft, source.issuer, host.namespace, world)
        issued = {"certManager": {"issuer": issuers[source.issuer]} | source.values} if source.issuer else None
        entry |= {"certificate": issued or source.values} | own_settings(host)
        remarks += [*_placement(host), *source.notes]


def _add_ingress_apps(draft: Draft, gateway: str, hosts: Sequence[Host]) -> None:
    apps, wishes = draft.sections["apps"], Counter(name for host in hosts for name in set(host.names))
    for host in sorted(hosts, key=lambda host: (host.namespace, host.hostname)):
        key = _free_key([name for name in host.names if wishes[name] == 1] or host.names[-1:], apps)
        apps[key] = {"gateway": gateway, "namespace": host.namespace, "hostname": host.hostname, **host.settings}


def _needs_port(host: Host, listeners: int) -> bool:
    # The name of a set follows the port as the stack file gave it, and must not change.
    if host.own_set and host.port != 443:
        return name_of(host.own_set).endswith(f"-{host.port}")
    return host.port != 443 or listeners > 1


def _placement(host: Host) -> Iterator[str]:
    if host.own_set:
        yield "It already has its ListenerSet."
    elif host.listener and host.listener.hostname != host.hostname:
        yield f"It is on the shared listener {host.listener.name}, whose other hosts' connections the move drains."
    if others := sorted({route.namespace for route in host.routes} - {host.namespace}):
        yield f"It also has routes in {', '.join(others)}, which stay in their namespaces."


def _add_issuer(draft: Draft, ref: IssuerRef, namespace: str, world: World) -> str:
    key = _free_key([ref.name, f"{ref.name}-{ref.kind.lower()}"], draft.sections["issuers"])
    existing = {"kind": ref.kind, "name": ref.name} | ({"group": ref.group} if ref.group != GROUP else {})
    draft.sections["issuers"][key] = {"existing": existing}
    issuer = find_issuer(ref, namespace, world)
    if issuer and (maker := labels_of(issuer).get(STACK_LABEL)):
        draft.remarks[Entry("issuers", key)].append(
            f"The stack {maker} made it. In that stack, keep its privateCA entry in place of this one."
        )
    return key


def _free_key(wishes: Sequence[str], taken: dict[str, Obj]) -> str:
    numbered = (f"{wishes[-1]}-{number}" for number in count(2))
    return next(key for keys in (wishes, numbered) for key in keys if key not in taken and key not in _RESERVED_KEYS)


def _keep_valid(draft: Draft, project: Path) -> list[Intent]:
    """A cluster can hold what a stack file may not say. Leave that out, so that the rest goes through."""
    while True:
        resolved = examine(merge(draft.sections, project, lambda _: Place()), project)
        if not resolved.merged.mistakes:
            return resolved.intents
        wrong: dict[Entry, str] = {}
        for mistake in resolved.merged.mistakes:
            if len(mistake.path) < 2 or mistake.path[0] == "gateways":
                raise InputError(mistake.message)
            wrong.setdefault(Entry(str(mistake.path[0]), str(mistake.path[1])), mistake.message)
        for entry, message in wrong.items():
            values = draft.sections[entry.section].pop(entry.name)
            draft.left_out.append(f"{values.get('hostname', entry)} cannot be in a stack file: {message}.")


def _add_preview(draft: Draft, decisions: Sequence[Decision], world: World) -> None:
    for decision in decisions:
        # An app's extra hosts are reported as APP/HOSTNAME.
        entry = Entry(decision.entry.section, decision.entry.name.partition("/")[0])
        step, remarks = decision.rollback or decision.step, draft.remarks[entry]
        if isinstance(step, Hold):
            draft.held[entry] = step.reason
            remarks.insert(0, f"Will be held ({step.reason}): {step.message}")
        elif isinstance(step, Wait) and step.reason in _MAY_LAST:
            draft.held[entry] = step.reason
            remarks.insert(0, f"Will be held ({step.reason}) if this wait does not end: {step.message}")
        elif isinstance(step, Commit) and decision.entry.section == "apps":
            remarks.insert(0, "Git owns its listener or routes, so it moves by commit: see `certshift patch`.")
        remarks += [f"Warning: {warning}" for warning in decision.warnings]
    for move in moves_of(world):
        if move.intent.issuer and not move.app.set and (why := why_not_kept(move, move.certificates[0])):
            draft.remarks[move.entry].append(f"It gets a new certificate, as {why}.")
