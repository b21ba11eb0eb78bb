"""The parts of an HTTPRoute's rules: paths in nginx's order, redirects, rewrites, headers and canaries."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from certshift.ingress.patterns import fixed_start, unportable
from certshift.ingress.reading import Values, literal
from certshift.ingress.server import Location, Server
from certshift.kube.objects import Obj

_CODES = "301|302|303|307|308"
_URL = re.compile(r"(?:(https?)://([a-z0-9.-]+)(?::(\d{1,5}))?)?(\$request_uri|[/?#][!-#%-~]*|)", re.IGNORECASE)
_CLIENT = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
MOST_HEADERS = 16


def path_matches(server: Server) -> Iterator[tuple[Location, Obj]]:
    """Each location that needs a match of its own, first to last."""
    if server.regex:
        yield from reversed(list(_ordered_patterns(server.portable[::-1])))
        return
    below = {each.path: each for each in server.portable if not each.exact}
    for each in server.portable:
        # A PathPrefix takes in the path itself.
        twin = below.get(each.path.removesuffix("/") + "/")
        if not each.exact:
            yield each, {"type": "PathPrefix", "value": each.path.removesuffix("/") or "/"}
        elif twin is None or (twin.ingress, twin.backend, twin.canary) != (each.ingress, each.backend, each.canary):
            yield each, {"type": "Exact", "value": each.path}


def _ordered_patterns(last_first: Sequence[Location]) -> Iterator[tuple[Location, Obj]]:
    """Envoy Gateway tries the longest expression first, so one that must win a tie repeats its flag."""
    later: list[tuple[str, int]] = []
    for each in last_first:
        if each.path == "/":
            yield each, {"type": "PathPrefix", "value": "/"}
            continue
        start = fixed_start(each.path)
        rivals = (length for other, length in later if start.startswith(other) or other.startswith(start))
        flags = max(max(rivals, default=0) + 1 - len(each.path), 1)
        later.append((start, len(each.path) + flags))
        yield each, {"type": "RegularExpression", "value": f"(?{'i' * flags}){each.path}.*"}


def redirect(code: int, **parts: object) -> Obj:
    if path := parts.pop("path", None):
        parts["path"] = {"type": "ReplaceFullPath", "replaceFullPath": path}
    given = {key: value for key, value in parts.items() if value}
    return {"type": "RequestRedirect", "requestRedirect": {"statusCode": code, **given}}


def status_code(values: Values, name: str, default: int) -> int:
    return int(values.matching(name, _CODES, "a status that a route can redirect with", str(default)))


def read_redirect(values: Values, location: Location) -> Obj | None:
    for name, default in (("temporal-redirect", 302), ("permanent-redirect", 301), ("rewrite-target", 302)):
        text = values.text(name)
        if not text or (name == "rewrite-target" and not text.startswith(("http://", "https://"))):
            continue
        if name == "rewrite-target" and location.path in ("/(.*)", "/(.*)$", "/?(.*)"):
            text = text.replace("/$1", "$request_uri")
        elif name == "rewrite-target" and location.backend is None:
            text = text.replace("$1", "")
        if url := _URL.fullmatch(text):
            path = None if url[4] == "$request_uri" else "/" + url[4].removeprefix("/")
            where = {"scheme": (url[1] or "").lower(), "hostname": (url[2] or "").lower(), "port": int(url[3] or 0)}
            return redirect(status_code(values, f"{name}-code", default), path=path, **where)
        values.lose(name, f"{text[:80]!r} has a variable, or is no URL")
    return None


def rewrite(values: Values, location: Location, target: str) -> tuple[str, Obj | None]:
    """The new path if it is fixed, or else the spec of an HTTPRouteFilter."""
    if not re.fullmatch(r"(?=[/$])([!#%-:<->@-\[\]-z|~]|\$[1-9])+", target):
        values.lose("rewrite-target", f"{target[:80]!r} is not a path with at most $1 to $9 in it")
        return "", None
    groups = re.compile(location.path).groups
    # nginx reads a group that the path lacks as empty, and RE2 refuses it.
    substitution = re.sub(r"\$(\d)", lambda found: f"\\{found[1]}" if int(found[1]) <= groups else "", target)
    if "\\" not in substitution:
        return substitution or "/", None
    replace = {"pattern": f"(?i)^{location.path}.*", "substitution": substitution}
    return "", {"urlRewrite": {"path": {"type": "ReplaceRegexMatch", "replaceRegexMatch": replace}}}


def modifier(headers: Mapping[str, str]) -> Obj:
    """An empty value removes the header, as in nginx."""
    changes = {
        "set": [{"name": name, "value": value} for name, value in headers.items() if value],
        "remove": [name for name, value in headers.items() if not value],
    }
    return {key: value for key, value in changes.items() if value}


def request_headers(values: Values, scheme: str, *, behind_proxy: bool) -> dict[str, str]:
    """Those that nginx replaces, and Envoy would take from the client."""
    assert values.fallback is not None
    seen = "%REQ(x-forwarded-proto)%" if behind_proxy else scheme
    headers = {
        "x-real-ip": _CLIENT,
        "x-forwarded-for": _CLIENT,
        "x-forwarded-host": "%REQ(:authority)%",
        "x-forwarded-port": "443" if scheme == "https" else "80",
        "x-forwarded-scheme": seen,
        "x-scheme": seen,
        "proxy": "",
    }
    if values.text("rewrite-target") and (prefix := values.matching("x-forwarded-prefix", r"[!-#%-~]+", "plain text")):
        headers["x-forwarded-prefix"] = literal(prefix)
    return headers | _fitting(values.fallback, "proxy-set-headers", MOST_HEADERS - len(headers) - 1)


def response_headers(values: Values) -> dict[str, str]:
    assert values.fallback is not None
    hidden = dict.fromkeys(values.fallback.header_names("hide-headers"), "")
    added = _fitting(values.fallback, "add-headers", MOST_HEADERS)
    return hidden | added | _fitting(values, "custom-headers", MOST_HEADERS - len(added))


def _fitting(values: Values, name: str, room: int) -> dict[str, str]:
    headers = values.headers(name)
    if len(headers) > room:
        values.lose(name, f"a rule has room for {room} more headers")
    return {key: literal(value) for key, value in list(headers.items())[:room]}


@dataclass(frozen=True)
class Canary:
    choices: Sequence[tuple[Obj, bool]]
    """Header matches in nginx's order, each with whether it picks the canary."""
    weight: int
    total: int


def read_canary(values: Values) -> Canary:
    choices: list[tuple[Obj, bool]] = []
    if header := values.matching("canary-by-header", r"[\w-]+", "a header's name"):
        value, pattern = values.text("canary-by-header-value"), values.text("canary-by-header-pattern")
        if value:
            choices.append(({"name": header, "type": "Exact", "value": value}, True))
        elif pattern and (why := unportable(pattern)):
            values.lose("canary-by-header-pattern", why)
        elif pattern:
            choices.append(({"name": header, "type": "RegularExpression", "value": f".*(?:{pattern}).*"}, True))
        else:
            choices += [({"name": header, "type": "Exact", "value": each}, each == "always") for each in _ANSWERS]
    if cookie := values.matching("canary-by-cookie", r"[\w.-]+", "a cookie's name"):
        patterns = {each: f"(.*; *)?(?i:{re.escape(cookie)})={each}(;.*)?" for each in _ANSWERS}
        choices += [
            ({"name": "cookie", "type": "RegularExpression", "value": pattern}, each == "always")
            for each, pattern in patterns.items()
        ]
    total = max(values.number("canary-weight-total", 100), 100)
    return Canary(choices, min(values.number("canary-weight", 0), total), total)


_ANSWERS = ("always", "never")
