"""Rules about the listeners of Gateways and ListenerSets, and their certificates."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import covers
from certshift.files.mistakes import KeyPath
from certshift.gateway.spec.kinds import GATEWAY, LISTENER_SET, REFERENCE_GRANT
from certshift.kube.kinds import SECRET
from certshift.rules.manifest import UNKNOWN, Bundle, Manifest, get, hostname, items, number, text
from certshift.rules.rule import Fault, Options, rule
from certshift.rules.secrets import names_of, sources_of

_COPIERS = ("reflector.v1.k8s.emberstack.com/", "replicator.v1.mittwald.de/")


@dataclass(frozen=True)
class Listener:
    """A part that is unknown is None."""

    owner: Manifest
    path: KeyPath
    gateway: tuple[str, str] | None
    name: str | None
    port: int | None
    protocol: str | None
    host: str | None
    """Empty for any host."""
    secrets: tuple[tuple[KeyPath, str | None, str | None], ...]

    def __str__(self) -> str:
        return f"listener {self.name or self.path[-1]} of {self.owner}"


def all_listeners(bundle: Bundle) -> list[Listener]:
    return [
        Listener(
            owner,
            path,
            _gateway_of(owner),
            text(listener, "name"),
            number(listener, "port"),
            text(listener, "protocol"),
            hostname(listener, "hostname", default=owner.default("")),
            tuple(
                ((*path, *below), text(ref, "namespace", default=owner.namespace), _secret_name(ref))
                for below, ref in items(listener, "tls", "certificateRefs")
            ),
        )
        for owner in bundle.of(GATEWAY, LISTENER_SET)
        for path, listener in items(owner.obj, "spec", "listeners")
    ]


def _secret_name(ref: object) -> str | None:
    return text(ref, "name") if text(ref, "kind", default=SECRET.name) == SECRET.name else None


def _gateway_of(owner: Manifest) -> tuple[str, str] | None:
    namespace, name = owner.namespace, owner.name
    if owner.type[1] == LISTENER_SET.name:
        parent = get(owner.obj, "spec", "parentRef")
        namespace, name = text(parent, "namespace", default=namespace), text(parent, "name")
    return None if namespace is None or name is None else (namespace, name)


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


@rule("certificate-wrong-host", enforced=True)
def certificate_wrong_host(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """A listener's certificate covers its host."""
    for listener in bundle.index(all_listeners):
        sources = [sources_of(bundle, namespace, name) for _, namespace, name in listener.secrets]
        if not listener.host or not sources or not all(sources):
            continue
        names = [names_of(source) for each in sources for source in each]
        if all(known is not None and not covers(known, listener.host) for known in names):
            cause = f"{sources[0][0]} is for {', '.join((names[0] or ['no DNS name'])[:5])}, not {listener.host}"
            fix = f"add {listener.host} to its dnsNames, or refer to another Secret"
            yield Fault(listener.owner, listener.secrets[0][0], cause, fix)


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
            elif stray := _stray_source(bundle, listener, name):
                cause = f"Secret {name} is looked for in namespace {namespace}, but {stray} puts it elsewhere"
                yield Fault(owner, (*path, "name"), cause, f"move the {stray.type[1]} to {namespace}")


def _stray_source(bundle: Bundle, listener: Listener, secret: str) -> Manifest | None:
    """One with the Secret's name and for the listener's host, that nothing copies across namespaces."""
    for source in bundle.index(_sources_by_host).get((secret, listener.host), ()):
        annotations = (
            get(source.obj, "spec", "secretTemplate", "annotations") or get(source.obj, "metadata", "annotations") or {}
        )
        copied = annotations is UNKNOWN or (
            isinstance(annotations, dict) and any(key.startswith(_COPIERS) for key in annotations)
        )
        if source.namespace and not copied:
            return source
    return None


def _sources_by_host(bundle: Bundle) -> dict[tuple[str | None, str | None], list[Manifest]]:
    found: dict[tuple[str | None, str | None], list[Manifest]] = defaultdict(list)
    for source in bundle.of(CERTIFICATE, SECRET):
        secret = source.name if source.type[1] == SECRET.name else text(source.obj, "spec", "secretName")
        for name in names_of(source) or ():
            found[secret, name].append(source)
    return found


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
        if listener.owner.type[1] != LISTENER_SET.name or None in (listener.gateway, listener.port, listener.host):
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
