"""The requests that show whether two sides answer alike, and what counts as a difference."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from certshift.ingress.convert import Conversion
from certshift.ingress.patterns import examples
from certshift.ingress.server import Server
from certshift.probes.https import Answer

_BELOW = "certshift-probe"
_NO_BACKEND = (502, 503, 504)
_REFUSALS = (400, 401, 403)
_FORGED = (("x-forwarded-for", "10.0.0.1"), ("x-real-ip", "10.0.0.1"), ("x_certshift_probe", "1"))


class Request(NamedTuple):
    scheme: str
    path: str
    routed: bool
    """Whether a path of an Ingress takes it."""
    headers: tuple[tuple[str, str], ...] = ()

    def words(self, hostname: str) -> str:
        sent = ", ".join(f"{name}: {value}" for name, value in self.headers)
        return f"GET {self.scheme}://{hostname}{self.path}" + (f" (with {sent})" if sent else "")


def requests_for(server: Server, conversion: Conversion, schemes: tuple[str, ...], also: str | None) -> list[Request]:
    """Every path and its near misses. On port 80, where most hosts only redirect, just the paths."""

    def routed(path: str) -> bool:
        location = server.location_for(unquote(path.partition("?")[0]))
        return bool(server.redirects_to or (location and location.backend))

    own = list(dict.fromkeys([*_paths(server), *filter(None, [also])]))
    near = dict.fromkeys(each for path in own for each in _near(path, escaped=conversion.keeps_escaped_slashes))
    found = []
    for scheme in schemes:
        paths = near if scheme == "https" or schemes == ("http",) else [path for path in own if routed(path)]
        found += [Request(scheme, path, routed(path)) for path in paths if scheme == "https" or "%2F" not in path]
    for path in filter(routed, own) if "https" in schemes else ():
        found += [Request("https", path, True, headers) for headers in (_FORGED, *_canary_headers(server, path))]
    return found


def _paths(server: Server) -> Iterator[str]:
    for location in server.portable:
        for path in examples(location.path) if server.regex else [location.path]:
            yield "/" + quote(path, safe="/!$&'()*+,=:@").removeprefix("/")


def _near(path: str, *, escaped: bool) -> list[str]:
    stem = path.removesuffix("/")
    if "?" in path:
        return [path]
    beside = [stem, f"{stem}x", stem[:-1], stem.swapcase()] if stem else []
    below = [f"{stem}/", f"{stem}/{_BELOW}", f"{stem}/{_BELOW}%2Fx" if escaped else ""]
    return list(filter(None, [path, *beside, *below]))


def _canary_headers(server: Server, path: str) -> Iterator[tuple[tuple[str, str], ...]]:
    location = server.location_for(unquote(path))
    said = server.nginx.annotations(location.canary[0]) if location and location.canary else {}
    header, value = said.get("canary-by-header", ""), said.get("canary-by-header-value", "always")
    if re.fullmatch(r"[\w-]+", header, re.ASCII) and re.fullmatch(r"[ -~]+", value):
        yield ((header.lower(), value),)
    if re.fullmatch(r"[\w.-]+", cookie := said.get("canary-by-cookie", ""), re.ASCII):
        yield (("cookie", f"{cookie}=always"),)


def difference(request: Request, hostname: str, old: Answer, new: Answer, *, client_certificates: bool) -> str:
    """How the Gateway's answer differs from the Ingress's, certificates apart, or nothing."""
    if client_certificates and request.scheme == "https":
        # nginx answers 400 to a client with no certificate, and Envoy ends the connection.
        alike = old.status in (None, *_REFUSALS) and bool(new.refused_under)
    elif not request.routed and new.status == 404:
        # nginx asks the oldest Ingress's guards even where it has only a 404 to give.
        alike = old.status in (404, 302, *_REFUSALS)
    else:
        alike = _gist(request, hostname, old) == _gist(request, hostname, new)
    return "" if alike else f"the Ingress {_words(old)}, and the Gateway {_words(new)}"


def lets_through(old: Answer, new: Answer) -> bool:
    """Whether the Gateway serves what the Ingress refuses, or sends to a sign-in page."""
    return new.status is not None and new.status < 300 and (old.status is None or 300 <= old.status < 500)


def _gist(request: Request, hostname: str, answer: Answer) -> object:
    if answer.status in _NO_BACKEND:
        return _NO_BACKEND
    if not answer.location:
        return answer.status
    try:
        url = urlsplit(urljoin(f"{request.scheme}://{hostname}{request.path}", answer.location))
    except ValueError:
        return answer.status, answer.location
    # nginx drops a final slash when it redirects to HTTPS or to `www`, and names the usual port.
    path = url.path.removesuffix("/") if url.path.removesuffix("/") == request.path.removesuffix("/") else url.path
    place = url.netloc.removesuffix(":443" if url.scheme == "https" else ":80")
    # An app's own redirect to a login has a new nonce each time, so only the names in a query count.
    names = sorted(each.partition("=")[0] for each in url.query.split("&") if each)
    return answer.status, url.scheme, place, path.removeprefix("/"), names


def _words(answer: Answer) -> str:
    if answer.status is None:
        return f"gives no answer ({answer.error})"
    return f"answers {answer.status}" + (f" to {answer.location[:200].partition('?')[0]}" if answer.location else "")
