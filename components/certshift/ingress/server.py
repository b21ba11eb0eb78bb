"""One host as ingress-nginx builds it: its Ingresses merged into nginx locations, in nginx's order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from certshift.certs.material import covers, material_in
from certshift.ingress.controller import Nginx, key_of
from certshift.ingress.patterns import unportable_path
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, dig, namespace_of


@dataclass(frozen=True)
class Location:
    path: str
    exact: bool
    ingress: Obj
    """Whose annotations apply."""
    backend: Obj | None
    """An Ingress backend. None for the root of a host that has no path `/`, which answers 404."""
    canary: tuple[Obj, Obj] | None = None
    """Its Ingress and its backend."""


@dataclass(frozen=True)
class Server:
    nginx: Nginx
    hostname: str

    @property
    def ingresses(self) -> list[Obj]:
        return self.nginx.hosts.get(self.hostname, [])

    @property
    def in_words(self) -> str:
        return f"Ingress{'es' * (len(self.ingresses) > 1)} {', '.join(map(key_of, self.ingresses))}"

    @cached_property
    def mains(self) -> list[Obj]:
        return [each for each in self.ingresses if not self.nginx.is_canary(each)]

    @property
    def redirects_to(self) -> str | None:
        return None if self.hostname in self.nginx.aliases else self.nginx.redirected.get(self.hostname)

    @cached_property
    def _rule_host(self) -> str:
        return self.nginx.aliases.get(self.hostname) or self.redirects_to or self.hostname

    @cached_property
    def has_tls(self) -> bool:
        """A `tls` block that does not list the host still counts, and then gives it the default certificate."""
        return any(each["spec"].get("tls") for each in self.mains)

    @cached_property
    def secret(self) -> tuple[str, str] | None:
        """The one that nginx serves, unless that is its own self-signed one."""
        ingress = next((each for each in self.mains if each["spec"].get("tls")), None)
        blocks = ingress["spec"]["tls"] if ingress else []
        places = [(namespace_of(ingress or {}), block.get("secretName")) for block in blocks]
        listing = (place for place, block in zip(places, blocks, strict=True) if self._lists(block))
        found = next(listing, None) or next((place for place in places if place[1] and self._covers(place)), None)
        if found and found[1]:
            return found
        namespace, _, name = self.nginx.flags.get("default-ssl-certificate", "").partition("/")
        return (namespace, name) if name and self._covers((namespace, name)) else None

    def _lists(self, block: Obj) -> bool:
        return self._rule_host in [host.lower() for host in block.get("hosts") or []]

    def _covers(self, place: tuple[str, str]) -> bool:
        material = material_in(self.nginx.cluster.get(TLS_SECRET, *place))
        return material is not None and covers(material.names, self.hostname)

    def paths_of(self, ingress: Obj) -> Iterator[tuple[str, bool, Obj]]:
        """ingress-nginx reads `ImplementationSpecific` as `Prefix`."""
        for rule in ingress["spec"].get("rules") or []:
            for path in dig(rule, "http", "paths") or [] if rule.get("host") == self._rule_host else []:
                yield path.get("path") or "/", path.get("pathType") == "Exact", path.get("backend") or {}

    @cached_property
    def _declared(self) -> list[Location]:
        found: dict[tuple[str, bool], Location] = {}
        for ingress in self.mains:
            for path, exact, backend in self.paths_of(ingress):
                if "service" in backend:
                    found.setdefault((path, exact), Location(path, exact, ingress, backend))
        for ingress in (each for each in self.ingresses if each not in self.mains):
            for path, exact, backend in self.paths_of(ingress):
                main = found.get((path, exact))
                if main and not main.canary and "service" in backend:
                    found[path, exact] = replace(main, canary=(ingress, backend))
        default = self.mains[0]["spec"].get("defaultBackend") or {}
        root = Location("/", False, self.mains[0], default if "service" in default else None)
        return [found.pop(("/", False), root), *found.values()]

    def rewrite_of(self, location: Location) -> str:
        target = self.nginx.annotations(location.ingress).get("rewrite-target", "")
        return "" if target == location.path else target

    def _asks_for_regex(self, location: Location) -> bool:
        return bool(self.rewrite_of(location)) or self.nginx.is_on(location.ingress, "use-regex")

    @cached_property
    def _expanded(self) -> list[Location]:
        """A prefix becomes the path itself, and all below it."""
        exact = {each.path for each in self._declared if each.exact}
        found = []
        for each in self._declared:
            if each.exact or each.path == "/" or self._asks_for_regex(each):
                found.append(each)
            else:
                found.append(replace(each, path=each.path.removesuffix("/") + "/"))
                found += [] if each.path in exact else [replace(each, exact=True)]
        return sorted(found, key=lambda each: (len(each.path), each.path), reverse=True)

    @cached_property
    def regex(self) -> bool:
        """One path that needs it makes every path of the host a regular expression for a prefix, in any case."""
        return any(map(self._asks_for_regex, self._expanded))

    @cached_property
    def locations(self) -> list[Location]:
        """The first that fits a request gets it."""
        found: dict[tuple[str, bool], Location] = {}
        for each in self._expanded:
            found.setdefault((each.path, each.exact and not self.regex), each)
        return [each for _, each in sorted(found.items(), key=lambda item: not item[0][1])]

    def unportable(self, location: Location) -> str:
        if self.regex:
            return unportable_path(location.path)
        plain = re.fullmatch(r"/[-A-Za-z0-9/._~!$&'()*+,=:@]{0,1000}", location.path)
        return "" if plain and not re.search(r"//|/\.\.?(/|$)", location.path) else "a route cannot match it as text"

    @cached_property
    def portable(self) -> list[Location]:
        return [each for each in self.locations if not self.unportable(each)]

    @cached_property
    def slash_redirects(self) -> dict[str, Location]:
        """nginx answers `/dir` with a 301 if it has only `/dir/`."""
        known = {each.path for each in self.locations}
        ending = (each for each in self.portable if each.path.endswith("/"))
        return {} if self.regex else {each.path[:-1]: each for each in ending if each.path[:-1] not in ("", *known)}

    def location_for(self, path: str) -> Location | None:
        """For a path as nginx has decoded it."""
        for each in self.portable:
            if self.regex:
                fits = re.match(each.path, path, re.IGNORECASE) is not None
            else:
                fits = path == each.path if each.exact else path.startswith(each.path)
            if fits:
                return each
        return None
