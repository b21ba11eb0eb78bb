"""Rules about the listeners of Gateways and ListenerSets, and their certificates."""

from collections import defaultdict
from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import covers
from certshift.files.mistakes import KeyPath
from certshift.gateway.observe.topology import within
from certshift.gateway.spec.kinds import GATEWAY, REFERENCE_GRANT
from certshift.kube.kinds import SECRET
from certshift.rules.manifest import UNKNOWN, Bundle, Manifest, get, grouped, items, text
from certshift.rules.rule import Fault, Options, rule
from certshift.rules.secrets import is_copied, may_be_filled, names_of, secret_of, sources_of
from certshift.rules.topology import CORE_PROTOCOLS, Listener, all_attachments, all_listeners


@rule("listeners-open-to-all", GATEWAY)
def listeners_open_to_all(gateway: Manifest, options: Options) -> Iterator[Fault]:
    """A Gateway names who may attach ListenerSets."""
    path = ("spec", "allowedListeners", "namespaces")
    source, selector = text(gateway.obj, *path, "from"), get(gateway.obj, *path, "selector")
    matches_all = isinstance(selector, dict) and not any(selector.values()) and not gateway.partial
    if source == "All" or (source == "Selector" and matches_all):
        cause = "any namespace may attach a ListenerSet, and so claim a host or take a live one down"
        fix = "use `from: Selector`, and list the namespaces under kubernetes.io/metadata.name"
        yield Fault(gateway, (*path, "from" if source == "All" else "selector"), cause, fix)


@rule("listener-conflict", enforced=True)
def listener_conflict(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """One listener claims each port and host."""
    claims: dict[object, Listener] = {}
    for listener in bundle.index(all_listeners):
        if None in (listener.gateway, listener.port, listener.host):
            continue
        key = listener.gateway, listener.port, listener.host, listener.protocol == "UDP"
        first = claims.setdefault(key, listener)
        if first is not listener and _are_rivals(first, listener):
            claim = f"{listener.host or 'every host'} on port {listener.port}"
            cause = f"{first} already claims {claim}, and before Envoy Gateway 1.9.1 two claims take the host down"
            fix = "keep one of them; to move a live host to a ListenerSet, list it under certshift:apps"
            yield Fault(listener.owner, (*listener.path, "hostname"), cause, fix)
        elif first.owner.managed and listener.owner.managed:
            claims[key] = listener


def _are_rivals(first: Listener, second: Listener) -> bool:
    if first.owner is not second.owner and first.owner.same_object(second.owner):
        return first.owner.partial != second.owner.partial and first.name != second.name
    # certshift takes the old listener off its own Gateway when it moves the app.
    return not (first.owner.managed and second.owner.managed and first.owner.type != second.owner.type)


@rule("protocol-conflict")
def protocol_conflict(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """The listeners of one port have protocols that can share it."""
    firsts: dict[object, Listener] = {}
    for listener in bundle.index(all_listeners):
        if listener.gateway and listener.port and listener.protocol in CORE_PROTOCOLS - {"UDP"}:
            first = firsts.setdefault((listener.gateway, listener.port), listener)
            pair = {first.protocol, listener.protocol}
            # Listeners with one host are in conflict whatever their protocols.
            if (
                len(pair) > 1
                and pair != {"HTTPS", "TLS"}
                and first.host != listener.host
                and _are_rivals(first, listener)
            ):
                cause = f"{first} has port {first.port} for {first.protocol}, which {listener.protocol} cannot share"
                yield Fault(listener.owner, (*listener.path, "protocol"), cause, "give one of them another port")


@rule("certificate-wrong-host", enforced=True)
def certificate_wrong_host(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """A listener's certificate covers its host."""
    for listener in bundle.index(all_listeners):
        sources = [sources_of(bundle, namespace, name) for _, namespace, name in listener.secrets]
        if not listener.host or not sources or not all(sources):
            continue
        names = [names_of(source) for each in sources for source in each]
        if None in names:
            continue
        every = [name for known in names for name in known or ()]
        if host := next((each for each in _hosts_to_cover(bundle, listener, every) if not covers(every, each)), None):
            cause = f"{sources[0][0]} is for {', '.join((names[0] or ['no DNS name'])[:5])}, not {host}"
            fix = f"add {host} to its dnsNames, or refer to another Secret"
            yield Fault(listener.owner, listener.secrets[0][0], cause, fix)


def _hosts_to_cover(bundle: Bundle, listener: Listener, names: list[str]) -> list[str]:
    """A wildcard listener needs no wildcard certificate, if that names each host that is routed there."""
    own = str(listener.host)
    if not own.startswith("*") or own in names or not any(within(name, own) for name in names):
        return [own]
    by_port = bundle.index(_by_port)
    others = [each for port in {listener.port, None} for each in by_port.get((listener.gateway, port), ())]
    narrower = [
        each.host or own for each in others if each.host is None or (each.host != own and within(each.host, own))
    ]
    return [
        host
        for host in bundle.index(_routed_hosts).get(listener, ())
        if listener.port and within(host, own) and not any(within(host, each) for each in narrower)
    ]


def _by_port(bundle: Bundle) -> dict[object, list[Listener]]:
    return grouped(((each.gateway, each.port), each) for each in bundle.index(all_listeners))


def _routed_hosts(bundle: Bundle) -> dict[object, list[str]]:
    known = (each for each in bundle.index(all_attachments) if each.is_whole)
    return grouped((listener, host) for each in known for listener in each.joined for host in each.hosts or ())


@rule("certificate-wrong-namespace")
def certificate_wrong_namespace(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """A listener's certificate is in its namespace, or granted to it."""
    for listener in bundle.index(all_listeners):
        owner = listener.owner
        for path, namespace, name in listener.secrets:
            if not (owner.namespace and namespace and name):
                continue
            if sources_of(bundle, namespace, name):
                if namespace != owner.namespace and not _is_granted(bundle, owner, namespace, name):
                    cause = f"Secret {name} is in namespace {namespace}, and no ReferenceGrant there admits {owner}"
                    fix = f"issue it in {owner.namespace}, or add a grant from kind {owner.type[1]} in that namespace"
                    yield Fault(owner, (*path, "namespace"), cause, fix)
            elif not may_be_filled(bundle, namespace, name) and (stray := _stray_source(bundle, listener, name)):
                cause = f"Secret {name} is looked for in namespace {namespace}, but {stray} puts it elsewhere"
                yield Fault(owner, (*path, "name"), cause, f"move the {stray.type[1]} to {namespace}")


def _stray_source(bundle: Bundle, listener: Listener, secret: str) -> Manifest | None:
    """One with the Secret's name and for the listener's host, that nothing copies across namespaces."""
    sources = bundle.index(_sources_by_host).get((secret, listener.host), ())
    return next((source for source in sources if not is_copied(source)), None)


def _sources_by_host(bundle: Bundle) -> dict[object, list[Manifest]]:
    sources = bundle.of(CERTIFICATE, SECRET)
    return grouped(((secret_of(each), name), each) for each in sources for name in names_of(each) or ())


def _is_granted(bundle: Bundle, owner: Manifest, namespace: str, secret: str) -> bool:
    """Or may be: a part of a grant that is unknown matches anything."""
    grants = bundle.index(_grants)
    return any(
        allowed in (None, secret)
        for home in (namespace, None)
        for kind in (owner.type[1], None)
        for source in (owner.namespace, None)
        for allowed in grants.get((home, kind, source), ())
    )


def _grants(bundle: Bundle) -> dict[tuple[str | None, str | None, str | None], list[str | None]]:
    """By the grant's namespace and the kind and namespace that it admits, the Secrets' names."""
    found = defaultdict(list)
    for grant in bundle.of(REFERENCE_GRANT):
        senders, targets = (get(grant.obj, "spec", key) for key in ("from", "to"))
        for _, sender in items([senders] if senders is UNKNOWN else senders):
            for _, target in items([targets] if targets is UNKNOWN else targets):
                if text(target, "kind") in (SECRET.name, None):
                    key = grant.namespace or None, text(sender, "kind"), text(sender, "namespace")
                    found[key].append(text(target, "name"))
    return found


@rule("shared-wildcard")
def shared_wildcard(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """ListenerSets do not share a wildcard certificate."""
    users: dict[object, Listener] = {}
    for listener in bundle.index(all_listeners):
        if listener.owner.type[1] == GATEWAY.name or None in (listener.gateway, listener.port, listener.host):
            continue
        for path, shared in _shareable(bundle, listener):
            first = users.setdefault((listener.gateway, listener.port, shared), listener)
            if not first.owner.same_object(listener.owner) and first.host != listener.host:
                cause = (
                    f"{first} also serves {shared}, so a browser may reuse one host's connection for the other "
                    "and get 404, unless HTTP/2 is off for both"
                )
                yield Fault(listener.owner, path, cause, f"give this set a certificate for {listener.host} alone")
                break


def _shareable(bundle: Bundle, listener: Listener) -> Iterator[tuple[KeyPath, str]]:
    for path, namespace, name in listener.secrets:
        if namespace is not None and name:
            yield path, f"Secret {namespace + '/' if namespace else ''}{name}"
        for source in sources_of(bundle, namespace, name):
            yield from ((path, f"a certificate for {each}") for each in names_of(source) or () if each.startswith("*"))
