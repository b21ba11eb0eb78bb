"""A model of how Envoy Gateway routes requests. It shares no code with the product, and a lab test holds it to Envoy.

Left out: TLS passthrough, regular-expression paths, query and method matches, and policies other than "deny all".
"""

import base64
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from cryptography import x509

OLD, NEW = "1.8.3", "1.9.1"


class Reply(NamedTuple):
    status: int | None
    """None if the connection fails."""
    backend: str = ""
    location: str = ""


NOT_FOUND, NO_CONNECTION = Reply(404), Reply(None)


def key_of(obj):
    return obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def target_of(ref, namespace):
    return ref.get("kind", "Gateway"), ref.get("namespace", namespace), ref["name"]


def under(pattern, host):
    return pattern == "*" or pattern == host or (pattern.startswith("*.") and host.endswith(pattern[1:]))


def best(patterns, host):
    """As Envoy picks a filter chain or a virtual host: the exact name, or else the longest wildcard."""
    return host if host in patterns else max((each for each in patterns if under(each, host)), key=len, default=None)


@lru_cache(maxsize=1024)
def leaf_of(encoded):
    return x509.load_pem_x509_certificate(base64.b64decode(encoded))


@lru_cache(maxsize=1024)
def names_in(encoded):
    found = leaf_of(encoded).extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return found.value.get_values_for_type(x509.DNSName)


def certifies(names, host):
    return host in names or "*." + host.partition(".")[2] in names


class Rule(NamedTuple):
    exact: bool
    path: str
    headers: tuple
    reply: Reply

    @property
    def rank(self):
        return self.exact, len(self.path), len(self.headers), sum(not regex for _, _, regex in self.headers)

    def takes(self, path, headers):
        if not (path == self.path or (not self.exact and path.startswith(self.path + "/"))):
            return False
        return all(
            name in headers and (re.fullmatch(value, headers[name]) if regex else headers[name] == value)
            for name, value, regex in self.headers
        )


def look_up(table, host, path, headers=()):
    """Only the best virtual host is tried, even if none of its rules matches."""
    sent = {"host": host, **dict(headers)}
    rules = table.get(best(table, host.partition(":")[0]), ())
    return next((rule.reply for rule in rules if rule.takes(path, sent)), NOT_FOUND)


@dataclass(eq=False)
class Listener:
    owner: tuple
    spec: dict
    fault: str = ""
    certificate: str = ""
    """Its Secret's `tls.crt`, as stored."""
    secret: tuple = ()
    table: dict = field(default_factory=dict)

    def __post_init__(self):
        self.name, self.port, self.hostname = self.spec["name"], self.spec["port"], self.spec.get("hostname", "*")
        self.id = (*self.owner, self.name)


class EnvoyModel:
    """What one Gateway does with these objects."""

    def __init__(self, objects, gateway, version):
        self.version, self.gateway = version, gateway
        self.objects = {key_of(obj): obj for obj in objects}
        self._kinds = defaultdict(list)
        for key, obj in sorted(self.objects.items(), key=lambda each: (_born(each[1]), each[0])):
            self._kinds[key[0]].append(obj)
        self.sets = {}
        """Each set that names the Gateway, and whether it is admitted."""
        self.listeners = [Listener(gateway, spec) for spec in self.objects[gateway]["spec"]["listeners"]]
        self._add_sets()
        self._judge_listeners()
        self.verdicts = defaultdict(list)
        """By route, each ref that the controller answers, with the reason of its Accepted condition."""
        for route in self._kinds["HTTPRoute"] + self._kinds["GRPCRoute"]:
            self._attach(route)
        for listener in self.listeners:
            for rules in listener.table.values():
                rules.sort(key=lambda rule: rule.rank, reverse=True)

    def chain(self, port, sni):
        """The listener that a new TLS connection gets."""
        found = {each.hostname: each for each in self.listeners if each.port == port and each.secret and not each.fault}
        return found.get(best(found, sni))

    def table(self, port, sni=None):
        if sni:
            return chain.table if (chain := self.chain(port, sni)) else None
        plain = [each for each in self.listeners if each.port == port and not each.secret and not each.fault]
        return {host: rules for each in plain for host, rules in each.table.items()} if plain else None

    def request(self, port, sni, host, path="/", headers=()):
        table = self.table(port, sni)
        return NO_CONNECTION if table is None else look_up(table, host, path, headers)

    def alpn(self, chain):
        if any("alpnProtocols" in each["spec"].get("tls", {}) for each in self._kinds["ClientTrafficPolicy"]):
            return "h2"
        # Listeners are paired in order, and one that has been paired is not looked at again.
        rest = [each for each in self.listeners if each.port == chain.port and each.certificate and not each.fault]
        while rest:
            first = rest.pop(0)
            paired = [each for each in rest if _overlap(names_in(first.certificate), names_in(each.certificate))]
            if paired and any(each is chain for each in (first, *paired)):
                return "http/1.1"
            rest = [each for each in rest if not any(each is other for other in paired)]
        return "h2"

    def _add_sets(self):
        rule = self.objects[self.gateway]["spec"].get("allowedListeners", {}).get("namespaces", {})
        for found in self._kinds["ListenerSet"]:
            key = key_of(found)
            if target_of(found["spec"]["parentRef"], key[1]) == self.gateway:
                self.sets[key] = self._selects({"from": "None"} | rule, self.gateway[1], key[1])
                self.listeners += [Listener(key, spec) for spec in found["spec"]["listeners"] if self.sets[key]]

    def _selects(self, rule, home, namespace):
        if rule["from"] != "Selector":
            return rule["from"] == "All" or (rule["from"] == "Same" and namespace == home)
        labels = self.objects["Namespace", "", namespace]["metadata"]["labels"]
        selector = rule["selector"]
        return selector.get("matchLabels", {}).items() <= labels.items() and all(
            (labels.get(term["key"]) in term["values"]) == (term["operator"] == "In")
            for term in selector.get("matchExpressions", [])
        )

    def _judge_listeners(self):
        taken = set()
        for listener in self.listeners:
            if listener.spec["protocol"] == "HTTPS":
                ref = listener.spec["tls"]["certificateRefs"][0]
                listener.secret = ("Secret", ref.get("namespace", listener.owner[1]), ref["name"])
                if not self._granted(listener.owner, listener.secret):
                    listener.fault = "RefNotPermitted"
                elif listener.secret not in self.objects:
                    listener.fault = "InvalidCertificateRef"
                else:
                    listener.certificate = self.objects[listener.secret]["data"]["tls.crt"]
            if not listener.fault:
                listener.fault = "HostnameConflict" if (listener.port, listener.hostname) in taken else ""
                taken.add((listener.port, listener.hostname))

    def _granted(self, user, secret):
        return user[1] == secret[1] or any(
            key_of(grant)[1] == secret[1]
            and any((each["kind"], each["namespace"]) == user[:2] for each in grant["spec"]["from"])
            and any(each["kind"] == secret[0] and each.get("name") in (None, secret[2]) for each in grant["spec"]["to"])
            for grant in self._kinds["ReferenceGrant"]
        )

    def _attach(self, route):
        key = key_of(route)
        for ref in route["spec"].get("parentRefs", []):
            parent = target_of(ref, key[1])
            if parent != self.gateway and not self.sets.get(parent):
                continue
            named = [
                each
                for each in self.listeners
                if each.owner == parent
                and ref.get("sectionName", each.name) == each.name
                and ref.get("port", each.port) == each.port
            ]
            allowed = [each for each in named if self._allows(each, key[1])]
            places = [(each, host) for each in allowed for host in self._hosts(route, each)]
            for listener, host in places:
                listener.table.setdefault(host, []).extend(_rules(route, self._denies(key, listener)))
            refusal = "NoMatchingListenerHostname" if allowed else "NotAllowedByListeners"
            self.verdicts[key].append((ref, "Accepted" if places else refusal if named else "NoMatchingParent"))

    def _allows(self, listener, namespace):
        rule = {"from": "Same"} | listener.spec.get("allowedRoutes", {}).get("namespaces", {})
        return self._selects(rule, listener.owner[1], namespace)

    def _hosts(self, route, listener):
        listed, own = route["spec"].get("hostnames"), listener.hostname
        if not listed:
            return [own]
        hosts = {host if under(own, host) else own for host in listed if under(own, host) or under(host, own)}
        # The fault before 1.9.1: a listener that lost the conflict still takes its hostname from the winner.
        rivals = [
            each
            for each in self.listeners
            if each is not listener and each.port == listener.port
            if self.version == OLD or each.fault != "HostnameConflict"
        ]
        return sorted(hosts - {each.hostname for each in rivals})

    def _denies(self, route, listener):
        """The policy that is nearest to the route decides alone."""
        scopes = [(route, None)]
        if self.version == NEW:
            scopes += [(listener.owner, listener.name), (listener.owner, None)]
        else:
            scopes.append((self.gateway, listener.name))
        for scope in [*scopes, (self.gateway, None)]:
            for policy in self._kinds["SecurityPolicy"]:
                if self.aims_at(policy, *scope):
                    return policy["spec"].get("authorization", {}).get("defaultAction") == "Deny"
        return False

    def aims_at(self, policy, target, section):
        spec, home = policy["spec"], key_of(policy)[1]
        if any(
            (target_of(ref, home), ref.get("sectionName")) == (target, section) for ref in spec.get("targetRefs", [])
        ):
            return True
        labels = self.objects[target]["metadata"].get("labels") or {}
        return section is None and any(
            each["kind"] == target[0]
            and (
                home == target[1]
                or (each.get("namespaces") == {"from": "All"} and self._granted(key_of(policy), target))
            )
            and each["matchLabels"].items() <= labels.items()
            for each in spec.get("targetSelectors", [])
        )


def _born(obj):
    return obj["metadata"].get("creationTimestamp", "")


def _rules(route, denied):
    for rule in route["spec"]["rules"]:
        backends = rule.get("backendRefs")
        reply = Reply(200, f"{key_of(route)[1]}/{backends[0]['name']}") if backends else _redirect(rule)
        for match in rule.get("matches") or [{}]:
            path = match.get("path", {"value": "/" + match.get("method", {}).get("service", "")})
            headers = tuple(
                (each["name"].lower(), each["value"], each.get("type") == "RegularExpression")
                for each in match.get("headers", [])
            )
            exact = path.get("type") == "Exact"
            value = path["value"] if exact else path["value"].rstrip("/")
            yield Rule(exact, value, headers, reply._replace(status=403, location="") if denied else reply)


def _redirect(rule):
    hosts = (each.get("requestRedirect", {}).get("hostname") for each in rule.get("filters", []))
    location = next((f"https://{host}/" for host in hosts if host), "")
    return Reply(301, location=location) if rule.get("filters") else Reply(500)


class Connections:
    """Kept-alive TLS connections, as if one were opened for each host under every configuration.

    A connection stays with its filter chain. Envoy drains a chain only when it changes or goes, and until then the
    connection follows the route table of that name, which is kept as it last was once the listener has gone. A chain
    has the filter that denies only while one of its routes is denied.
    """

    def __init__(self, drain):
        self._drain, self._tables, self._open = drain, {}, {}

    def follow(self, model, hosts, now):
        live = {_chain(each): each for each in model.listeners if each.secret and not each.fault}
        self._tables |= {each.id: each.table for each in live.values()}
        for host, chain, ends in list(self._open):
            if (ends is None and chain not in live) or (ends and ends <= now):
                del self._open[host, chain, ends]
                if ends is None:
                    self._open[host, chain, now + self._drain] = None
        for host in hosts:
            if found := model.chain(443, host):
                self._open[host, _chain(found), None] = None

    def tables(self):
        """Each open connection's host, its listener, and the route table that it uses now."""
        return [
            (host, name, self._tables[name] if denies else _unguarded(self._tables[name]))
            for host, (name, _, denies), _ in self._open
        ]


def _chain(listener):
    return (
        listener.id,
        listener.secret,
        any(rule.reply.status == 403 for rules in listener.table.values() for rule in rules),
    )


def _unguarded(table):
    def opened(reply):
        return reply._replace(status=200 if reply.backend else 500) if reply.status == 403 else reply

    return {host: [rule._replace(reply=opened(rule.reply)) for rule in rules] for host, rules in table.items()}


def _overlap(ours, theirs):
    return any(certifies(ours, name) for name in theirs) or any(certifies(theirs, name) for name in ours)
