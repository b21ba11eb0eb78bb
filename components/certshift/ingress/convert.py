"""A host's Ingresses as routes and Envoy Gateway's policies."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from certshift.ingress import guards, kinds, rules
from certshift.ingress.controller import key_of
from certshift.ingress.listener import balancer_losses, behind_proxy, client_policy
from certshift.ingress.patterns import above
from certshift.ingress.reading import Findings, Loss, Values
from certshift.ingress.server import Location, Server
from certshift.ingress.traffic import read_traffic, service_ref
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, describe, encode_data, namespace_of
from certshift.kube.writes import manifest
from certshift.values import fit_name, short_hash

_MOST_RULES = 16
_ACME = "/.well-known/acme-challenge"
_UPGRADE = {"name": "upgrade", "type": "RegularExpression", "value": "(?i)websocket"}
_STATUS_401 = {"statusCodes": [{"type": "Value", "value": 401}]}


@dataclass(frozen=True)
class Target:
    """Where the host goes."""

    namespace: str
    name: str
    """The start of the name of all that is made."""
    parents: Mapping[str, Obj]
    """By scheme, the reference to a listener. A host with no TLS has only `http`."""
    inherited: Mapping[str, Obj] = field(default_factory=dict)
    """By kind, the spec of the policy for the whole Gateway."""


@dataclass(frozen=True)
class Conversion:
    objects: Sequence[tuple[Kind, Obj]]
    losses: Sequence[Loss]
    warnings: Sequence[str]
    missing: Sequence[str]
    """Services, and ports of Services, that do not exist."""
    client_certificates: bool
    keeps_escaped_slashes: bool
    origins: Mapping[str, str]
    """By each route that has backends, its Ingress."""

    def of(self, *wanted: Kind) -> list[tuple[Kind, Obj]]:
        return [(kind, obj) for each in wanted for kind, obj in self.objects if kind == each]

    @cached_property
    def digest(self) -> str:
        """Changes when the Gateway may answer otherwise."""
        return short_hash(json.dumps([obj.get("spec") for _, obj in self.objects], sort_keys=True))


class _Use(StrEnum):
    """A policy covers a whole route, so rules that need other policies are in other routes."""

    PROXY = ""
    WEBSOCKET = "websocket"
    """Envoy cannot both buffer a route's requests and upgrade them."""
    REDIRECT = "redirect"
    """nginx redirects before it asks any guard."""


class _Group(NamedTuple):
    source: "_Source"
    scheme: str
    use: _Use
    logs_in: bool = True
    """False for the paths in `no-auth-locations`."""


class _Source:
    """One Ingress, read once."""

    def __init__(self, ingress: Obj, values: Values, server: Server) -> None:
        self.ingress, self.values, self.namespace = ingress, values, namespace_of(ingress)
        self.guards, self.cors = guards.read_guards(values, server), guards.read_cors(values)
        self.traffic = read_traffic(values)
        self.app_root = values.matching("app-root", r"/[!-#%-~]*", "a path")
        self.to_https = values.flag("force-ssl-redirect") or (values.flag("ssl-redirect", True) and server.has_tls)
        for name in ("use-regex", "canary", "from-to-www-redirect"):
            values.flag(name)
        if values.flag("ssl-passthrough"):
            values.lose("ssl-passthrough", "an app's ListenerSet ends TLS")


def convert(server: Server, target: Target) -> Conversion:
    return _Converter(server, target).run()


class _Converter:
    def __init__(self, server: Server, target: Target) -> None:
        self._server, self._target, self._findings = server, target, Findings()
        self._settings = Values.of_config_map(server.nginx, self._findings)
        self._behind_proxy = behind_proxy(self._settings, target.inherited.get(kinds.CLIENT_POLICY.name, {}))
        mains = [] if server.redirects_to else server.mains
        self._sources = {key_of(each): _Source(each, self._settings.of_ingress(each), server) for each in mains}
        self._rules: dict[_Group, list[list[Obj]]] = defaultdict(list)
        self._objects: dict[str, tuple[Kind, Obj]] = {}
        self._missing: dict[str, None] = {}
        self._origins: dict[str, str] = {}

    def run(self) -> Conversion:
        if self._server.redirects_to:
            self._redirect_host(self._server.redirects_to)
        else:
            self._check_paths()
            for scheme in self._target.parents:
                self._add_rules(scheme)
        for group, batches in self._rules.items():
            self._add_routes(group, batches)
        # nginx decodes `%2F` before it picks a path. To pass it on is safe only if all paths have the same guards.
        proxied = [group for group in self._rules if group.scheme == "https" and group.use is _Use.PROXY]
        alike = all(
            (each.source.guards, each.logs_in) == (proxied[0].source.guards, proxied[0].logs_in) for each in proxied
        )
        certificates = self._add_client_policy(keep_slashes=alike)
        self._add_grants()
        self._check_reserved_characters()
        self._findings.losses |= dict.fromkeys(balancer_losses(self._server.nginx))
        found, made, missing = self._findings, list(self._objects.values()), list(self._missing)
        return Conversion(made, [*found.losses], [*found.warnings], missing, certificates, alike, self._origins)

    def _add(self, kind: Kind, namespace: str, parts: Sequence[str], **body: Any) -> str:
        name = fit_name("-".join(filter(None, [self._target.name, *parts])))
        obj = manifest(kind, namespace, name, **body)
        self._objects[describe(obj)] = kind, obj
        return name

    def _add_named_by_content(self, kind: Kind, namespace: str, spec: Obj) -> str:
        """So that a change makes a new one, and reaches Envoy in the same write as the rule that names it."""
        return self._add(kind, namespace, [short_hash(json.dumps(spec, sort_keys=True))], spec=spec)

    def _add_route(self, namespace: str, parts: Sequence[str], scheme: str, found: Sequence[Obj]) -> str:
        spec = {"parentRefs": [self._target.parents[scheme]], "hostnames": [self._server.hostname], "rules": found}
        return self._add(kinds.ROUTE, namespace, parts, spec=spec)

    def _redirect_host(self, other: str) -> None:
        to = rules.redirect(rules.status_code(self._settings, "http-redirect-code", 308), hostname=other)
        for scheme in self._target.parents:
            self._add_route(self._target.namespace, [scheme], scheme, [_rule(_ROOT, filters=[to])])

    def _check_paths(self) -> None:
        for location in self._server.locations:
            if why := self._server.unportable(location):
                self._findings.losses[Loss(location.path, describe(location.ingress), why)] = None

    def _check_reserved_characters(self) -> None:
        """nginx reads `%40` as `@`. Envoy does not, and would hand the request to another path's route."""
        groups = [group for group in self._rules if group.use is _Use.PROXY]
        if all(each.source.guards == groups[0].source.guards for each in groups):
            return
        reserved = r"[@!&,=;']|(?<!\(\?):|\\[$+*()]" if self._server.regex else r"[@!&,=;':$+*()]"
        for location in self._server.locations:
            if re.search(reserved, location.path) and self._sources[key_of(location.ingress)].guards != guards.Guards():
                why = "a client could get past its guard by percent-encoding a character of it"
                self._findings.losses[Loss(location.path.removesuffix("/"), describe(location.ingress), why)] = None

    def _listed(self, key: str, location: Location) -> bool:
        return location.path.startswith(tuple(self._settings.items(key, _ACME)))

    def _redirect_of(self, location: Location, scheme: str) -> Obj | None:
        source = self._sources[key_of(location.ingress)]
        own = rules.read_redirect(source.values, location)
        secured = scheme == "http" and source.to_https and not self._listed("no-tls-redirect-locations", location)
        if secured and "https" not in self._target.parents:
            source.values.lose("force-ssl-redirect", "the app has `tls: disabled`, so it would lead nowhere")
        elif secured and not own:
            return rules.redirect(rules.status_code(self._settings, "http-redirect-code", 308), scheme="https")
        return own

    def _add_rules(self, scheme: str) -> None:
        server, sources = self._server, self._sources
        matches = list(rules.path_matches(server))
        redirects = [self._redirect_of(location, scheme) for location, _ in matches]
        if scheme == "http" and redirects[0] and all(each == redirects[0] for each in redirects):
            self._add_route(self._target.namespace, [scheme], scheme, [_rule(_ROOT, filters=[redirects[0]])])
            return
        fixed = {path: (each, rules.redirect(301, path=f"{path}/")) for path, each in server.slash_redirects.items()}
        for each in reversed(server.locations):
            if root := sources[key_of(each.ingress)].app_root:
                fixed["/"] = each, rules.redirect(302, path=root)
        for exact, (location, to) in fixed.items():
            group = _Group(sources[key_of(location.ingress)], scheme, _Use.REDIRECT)
            self._rules[group].append([_rule({"type": "Exact", "value": exact}, filters=[to])])
        for (location, path), redirect in zip(matches, redirects, strict=True):
            source = sources[key_of(location.ingress)]
            if path["type"] == "Exact" and path["value"] in fixed:
                continue
            if redirect:
                self._rules[_Group(source, scheme, _Use.REDIRECT)].append([_rule(path, filters=[redirect])])
            elif location.backend:
                self._add_proxy_rules(source, location, path, scheme)

    def _add_proxy_rules(self, source: _Source, location: Location, path: Obj, scheme: str) -> None:
        group = _Group(source, scheme, _Use.PROXY, not self._listed("no-auth-locations", location))
        filters, choices = self._filters(group, location), list(self._choices(source, location))
        found = [_rule(path, *headers, filters=filters, backendRefs=refs) for headers, refs in choices]
        if source.traffic.buffered:
            upgrades = [_rule(path, _UPGRADE, *headers, filters=filters, backendRefs=refs) for headers, refs in choices]
            self._rules[group._replace(use=_Use.WEBSOCKET)].append(upgrades)
        elif limit := source.traffic.body_limit:
            length = {"name": "content-length", "type": "RegularExpression", "value": above(limit)}
            refusal = self._extension(source, {"directResponse": {"statusCode": 413}})
            found[:0] = [_rule(path, length, *headers, filters=[refusal]) for headers, _ in choices]
        self._rules[group].append(found)

    def _extension(self, source: _Source, spec: Obj) -> Obj:
        name = self._add_named_by_content(kinds.ROUTE_FILTER, source.namespace, spec)
        return {"type": "ExtensionRef", "extensionRef": {"group": kinds.ENVOY, "kind": "HTTPRouteFilter", "name": name}}

    def _filters(self, group: _Group, location: Location) -> list[Obj]:
        source, values = group.source, group.source.values
        headers = rules.request_headers(values, group.scheme, behind_proxy=self._behind_proxy)
        if source.guards.users and group.logs_in:
            headers["authorization"] = ""
        filters = [{"type": "RequestHeaderModifier", "requestHeaderModifier": rules.modifier(headers)}]
        if replies := rules.response_headers(values):
            filters.append({"type": "ResponseHeaderModifier", "responseHeaderModifier": rules.modifier(replies)})
        target = self._server.rewrite_of(location)
        fixed, by_pattern = rules.rewrite(values, location, target) if target else ("", None)
        change: Obj = {"path": {"type": "ReplaceFullPath", "replaceFullPath": fixed}} if fixed else {}
        if host := values.matching("upstream-vhost", r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", "a hostname with no port"):
            change["hostname"] = host
        filters += [{"type": "URLRewrite", "urlRewrite": change}] if change else []
        return filters + ([self._extension(source, by_pattern)] if by_pattern else [])

    def _choices(self, source: _Source, location: Location) -> Iterator[tuple[list[Obj], list[Obj]]]:
        """Header matches with their backends, ending in the one with no match."""
        assert location.backend is not None
        main = self._backend(source, source.namespace, location.backend)
        if location.canary is None:
            yield [], [main]
            return
        ingress, backend = location.canary
        values = self._settings.of_ingress(ingress)
        canary, other = rules.read_canary(values), self._backend(source, namespace_of(ingress), backend)
        if source.values.text("affinity") and 0 < canary.weight < canary.total:
            source.values.lose("affinity", f"Envoy would not keep a client on one side of {describe(ingress)}")
        yield from (([match], [other if picked else main]) for match, picked in canary.choices)
        weights = ((main, canary.total - canary.weight), (other, canary.weight))
        yield [], [ref | {"weight": weight} for ref, weight in weights if weight]

    def _backend(self, source: _Source, namespace: str, backend: Obj) -> Obj:
        ref, service = service_ref(self._server.nginx, namespace, backend), backend["service"]
        if ref is None:
            port = next(iter((service.get("port") or {}).values()), "")
            self._missing[f"port {port} of Service {namespace}/{service['name']}"] = None
            return {}
        if ref["kind"] == "Service" and source.traffic.tls is None:
            return ref
        # A Service cannot say that it speaks TLS under a certificate which is not to be verified.
        name = ref.get("hostname") or f"{ref['name']}.{namespace}.svc.cluster.local"
        spec: Obj = {"endpoints": [{"fqdn": {"hostname": name, "port": ref["port"]}}]}
        spec |= {"tls": source.traffic.tls} if source.traffic.tls else {}
        made = self._add_named_by_content(kinds.BACKEND, source.namespace, spec)
        return {"group": kinds.ENVOY, "kind": kinds.BACKEND.name, "name": made}

    def _add_routes(self, group: _Group, batches: Sequence[list[Obj]]) -> None:
        """The rules of one path stay in one route, since only there does their order count."""
        routes: list[list[Obj]] = []
        for batch in batches:
            if not routes or len(routes[-1]) + len(batch) > _MOST_RULES:
                routes.append([])
            routes[-1] += batch
        source = group.source
        parts = [short_hash(key_of(source.ingress)), group.scheme, group.use, "" if group.logs_in else "open"]
        for number, found in enumerate(routes, 1):
            own = [*parts, str(number) if number > 1 else ""]
            name = self._add_route(source.namespace, own, group.scheme, found)
            if group.use is _Use.REDIRECT:
                continue
            self._origins[describe(manifest(kinds.ROUTE, source.namespace, name))] = describe(source.ingress)
            targets = {"targetRefs": [{"group": kinds.GATEWAY_API, "kind": kinds.ROUTE.name, "name": name}]}
            for kind, spec in ((kinds.SECURITY_POLICY, self._security(group)), (kinds.BACKEND_POLICY, _traffic(group))):
                # A route's policy would otherwise replace the one for the whole Gateway.
                merged = {"mergeType": "JSONMerge"} if kind.name in self._target.inherited else {}
                if spec:
                    self._add(kind, source.namespace, own, spec=targets | merged | spec)

    def _security(self, group: _Group) -> Obj:
        source, found = group.source, group.source.guards
        spec = {"authorization": found.authorization, "cors": source.cors}
        if group.logs_in and found.users:
            data = encode_data({".htpasswd": found.users})
            parts = [short_hash(key_of(source.ingress)), "users"]
            name = self._add(kinds.USERS_SECRET, source.namespace, parts, type="Opaque", data=data)
            spec["basicAuth"] = {"users": {"group": "", "kind": "Secret", "name": name}}
        if group.logs_in and found.external and group.scheme == "http":
            values, prefix = guards.auth_source(source.values)
            values.lose(f"{prefix}-url", "on port 80 a client could forge the headers that the auth service reads")
        elif group.logs_in:
            spec["extAuth"] = found.external
        wide = self._target.inherited.get(kinds.SECURITY_POLICY.name, {})
        for key in ("authorization", "basicAuth", "extAuth"):
            if spec.get(key) and wide.get(key) not in (None, {"defaultAction": "Allow"}):
                why = f"the guard of {describe(source.ingress)} would take its place"
                self._findings.losses[Loss(key, "the Gateway's own SecurityPolicy", why)] = None
        return {key: value for key, value in spec.items() if value}

    def _add_client_policy(self, *, keep_slashes: bool) -> bool:
        """Returns whether clients need a certificate."""
        sources = list(self._sources.values())
        certificates = next(filter(None, (guards.read_client_certificates(each.values) for each in sources)), None)
        parent = self._target.parents.get("https")
        if parent is None:
            if certificates:
                sources[0].values.lose("auth-tls-secret", "the app has `tls: disabled`")
            return False
        inherited = self._target.inherited.get(kinds.CLIENT_POLICY.name, {})
        external = [each.guards.external for each in sources if each.guards.external]
        spec = client_policy(self._settings, inherited, external, certificates, keep_slashes=keep_slashes)
        if any(each.traffic.grpc for each in sources):
            # Otherwise Envoy Gateway offers no HTTP/2 under a certificate that another listener has too.
            spec["tls"] = {"alpnProtocols": ["h2", "http/1.1"]} | spec.get("tls", {})
        target = {key: parent[key] for key in ("group", "kind", "name", "sectionName")}
        self._add(kinds.CLIENT_POLICY, self._target.namespace, ["https"], spec=spec | {"targetRefs": [target]})
        return certificates is not None

    def _add_grants(self) -> None:
        for kind, obj in list(self._objects.values()):
            for ref in _references(obj.get("spec")):
                if ref["namespace"] != namespace_of(obj):
                    source = {"group": kind.group, "kind": kind.name, "namespace": namespace_of(obj)}
                    to = {key: ref[key] for key in ("group", "kind", "name")}
                    self._add_named_by_content(kinds.GRANT, ref["namespace"], {"from": [source], "to": [to]})


_ROOT = {"type": "PathPrefix", "value": "/"}


def _rule(path: Obj, *headers: Obj, **parts: list[Obj]) -> Obj:
    return {"matches": [{"path": path} | ({"headers": list(headers)} if headers else {})], **parts}


def _traffic(group: _Group) -> Obj:
    traffic, signin = group.source.traffic, group.source.guards.signin
    spec = dict(traffic.policy)
    if traffic.buffered and group.use is _Use.PROXY:
        spec["requestBuffer"] = {"limit": str(traffic.body_limit)}
    if signin and group.logs_in and group.scheme == "https":
        response = {"statusCode": 302, "header": rules.modifier({"location": signin})}
        spec["responseOverride"] = [{"match": _STATUS_401, "source": "Local", "response": response}]
    return spec


def _references(value: Any) -> Iterator[Obj]:
    if isinstance(value, dict) and value.get("kind") in ("Service", "Secret", "ConfigMap") and "namespace" in value:
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _references(each)
