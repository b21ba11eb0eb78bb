"""The annotations that guard an Ingress, as the parts of a SecurityPolicy and a ClientTrafficPolicy."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from certshift.ingress.reading import Values, literal
from certshift.ingress.server import Server
from certshift.ingress.traffic import service_ref
from certshift.kube.objects import Obj, describe, dig, name_of, namespace_of, secret_value

ORIGINAL_REQUEST = {
    "x-original-url": "https://%REQ(:authority)%%REQ(:path)%",
    "x-original-method": "%REQ(:method)%",
    "x-auth-request-redirect": "%REQ(:path)%",
    "x-forwarded-host": "%REQ(:authority)%",
    "x-real-ip": "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
}
"""What an auth service judges by, so a client must not be able to set it."""
_FROM_CLIENT = ("cookie", "accept", "user-agent", "x-api-key", "x-requested-with", "x-forwarded-for", "x-request-id")
_SHA_LINE = re.compile(rb"[^:\s]+:\{SHA\}[A-Za-z0-9+/]{27}=")
_ORIGIN = r"[A-Za-z][A-Za-z0-9+.-]*://(\*\.)?[\w-]+(\.[\w-]+)*(:\d{1,5})?"
_CORS_METHODS = "GET, PUT, POST, DELETE, PATCH, OPTIONS"
_CORS_HEADERS = (
    "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization"
)
_IN_CLUSTER = re.compile(r"([a-z0-9-]+)\.([a-z0-9-]+)(\.svc(\.[a-z0-9.-]+)?)?")
_SIGNIN_VARIABLES = {
    **dict.fromkeys(("host", "http_host", "best_http_host", "server_name"), "%REQ(:authority)%"),
    **dict.fromkeys(("scheme", "pass_access_scheme"), "https"),
    **dict.fromkeys(("request_uri", "escaped_request_uri"), "%REQ(:path)%"),
}


@dataclass(frozen=True)
class Guards:
    authorization: Obj | None = None
    users: bytes = field(default=b"", repr=False)
    """An htpasswd file."""
    external: Obj | None = None
    signin: str = ""
    """Where a 401 leads, in Envoy's format."""


def guards_in(policy: Obj | None) -> Obj:
    """The parts of a SecurityPolicy that keep clients out."""
    return {key: value for key in ("authorization", "basicAuth", "extAuth") if (value := dig(policy, "spec", key))}


def read_guards(values: Values, server: Server) -> Guards:
    external, signin = _external(values, server)
    guards = Guards(_authorization(values), _users(values), external, signin)
    several = sum(map(bool, (guards.authorization, guards.users, guards.external))) > 1
    if values.matching("satisfy", "any|all", "any or all") == "any" and several:
        values.lose("satisfy", "Envoy demands that a request pass every guard")
    for name in ("enable-modsecurity", "enable-owasp-core-rules"):
        if values.flag(name):
            values.lose(name, "Envoy Gateway has no ModSecurity")
    return guards


def _authorization(values: Values) -> Obj | None:
    assert values.fallback is not None
    name = "allowlist-source-range" if values.text("allowlist-source-range") else "whitelist-source-range"
    allowed = values.networks(name)
    denied = dict.fromkeys((*values.fallback.networks("block-cidrs"), *values.networks("denylist-source-range")))
    lists = (("Deny", denied), ("Allow", allowed))
    rules = [{"action": action, "principal": {"clientCIDRs": list(cidrs)}} for action, cidrs in lists if cidrs]
    return {"defaultAction": "Deny" if allowed else "Allow", "rules": rules} if rules else None


def _users(values: Values) -> bytes:
    if not values.matching("auth-type", "basic", "basic, the only type that Envoy has"):
        return b""
    secret = values.secret("auth-secret")
    if secret is None:
        return b""
    if values.matching("auth-secret-type", "auth-file|auth-map", "auth-file or auth-map") == "auth-map":
        lines = [user.encode() + b":" + secret_value(secret, user) for user in sorted(secret.get("data") or {})]
    else:
        lines = secret_value(secret, "auth").splitlines()
    # nginx allows a comment after the hash, and takes a user's first line. Envoy refuses both.
    entries = [line.strip().split(b":")[:2] for line in lines if line.strip() and not line.startswith(b"#")]
    kept = {entry[0]: b":".join(entry) for entry in reversed(entries)}
    if not kept or not all(map(_SHA_LINE.fullmatch, kept.values())):
        why = "has a hash other than {SHA}, the only one that Envoy reads" if kept else "has no user"
        values.lose("auth-secret", f"{describe(secret)} {why}")
        return b""
    return b"\n".join(sorted(kept.values())) + b"\n"


def auth_source(values: Values) -> tuple[Values, str]:
    """Who sets the auth service, and the start of its keys' names."""
    assert values.fallback is not None
    inherited = not values.text("auth-url") and values.flag("enable-global-auth", default=True)
    return (values.fallback, "global-auth") if inherited else (values, "auth")


def _external(values: Values, server: Server) -> tuple[Obj | None, str]:
    source, prefix = auth_source(values)
    url = source.text(f"{prefix}-url")
    if not url:
        return None, ""
    service = _auth_service(re.sub(r"(?<=//)\$(host|http_host)\b", server.hostname, url), server)
    if isinstance(service, str):
        source.lose(f"{prefix}-url", service)
        return None, ""
    returned = source.header_names(f"{prefix}-response-headers")
    values.warn(
        f"Envoy admits a request only if {url} answers 200, where nginx took any 2xx. That service gets the request's "
        f"own method and Host, and of its other headers only authorization, {', '.join(_FROM_CLIENT)}."
    )
    http = service | ({"headersToBackend": list(returned)} if returned else {})
    return {"http": http, "headersToExtAuth": [*_FROM_CLIENT, *ORIGINAL_REQUEST]}, _signin(source, prefix)


def _auth_service(url: str, server: Server) -> Obj | str:
    """The Service that the URL leads to, itself or through an Ingress, or why there is none."""
    found = re.fullmatch(r"(https?)://([a-z0-9.-]+)(?::(\d{1,5}))?(/[!%-~]*)?", url)
    if found is None:
        return f"{url[:80]!r} has a variable, or is no URL"
    scheme, host, port, path = found[1], found[2], found[3], found[4] or "/"
    if urlsplit(path).path.endswith("/oauth2/auth"):
        return "oauth2-proxy admits with 202 at that path, and Envoy would refuse everyone who is signed in"
    other = Server(server.nginx, host)
    ref: Obj | None = None
    if other.mains and not other.redirects_to:
        location = other.location_for(urlsplit(path).path)
        changed = {"rewrite-target", "backend-protocol", "upstream-vhost", "auth-url", "auth-type", "auth-tls-secret"}
        if location and location.backend and not changed & set(server.nginx.annotations(location.ingress)):
            ref = service_ref(server.nginx, namespace_of(location.ingress), location.backend)
    elif scheme == "http" and (name := _IN_CLUSTER.fullmatch(host)):
        ref = service_ref(server.nginx, name[2], {"service": {"name": name[1], "port": {"number": int(port or 80)}}})
    if ref is None or ref["kind"] != "Service":
        return f"{host} does not lead to a Service over plain HTTP, and Envoy would send it the wrong Host"
    return {"backendRefs": [ref], "pathOverride": path}


def _signin(source: Values, prefix: str) -> str:
    url = source.matching(f"{prefix}-signin", r"(https?://|/)[!-~]*", "a URL")
    if not url:
        return ""
    parameter = source.matching(f"{prefix}-signin-redirect-param", r"[\w-]+", "a parameter's name", "rd")
    query = url.partition("?")[2]
    if parameter not in parse_qs(query):
        url += f"{'&' if query else '?'}{parameter}=$scheme://$http_host$escaped_request_uri"
    if unknown := set(re.findall(r"\$\{?(\w*)", url)) - _SIGNIN_VARIABLES.keys():
        source.lose(f"{prefix}-signin", f"Envoy has no ${min(unknown)}")
        return ""
    return re.sub(r"\$\{?(\w+)\}?", lambda found: _SIGNIN_VARIABLES[found[1]], literal(url))


def read_cors(values: Values) -> Obj | None:
    if not values.flag("enable-cors"):
        return None
    origins = values.items("cors-allow-origin", "*")
    if odd := [each for each in origins if each != "*" and not re.fullmatch(_ORIGIN, each, re.ASCII)]:
        values.lose("cors-allow-origin", f"{odd[0][:80]!r} is not an origin")
    # nginx answers `*`, with which browsers send no credentials. Envoy answers with the origin, whatever it is.
    credentials = values.flag("cors-allow-credentials", default=True) and "*" not in origins
    cors = {
        "allowOrigins": ["*"] if "*" in origins else [each for each in origins if each not in odd],
        "allowMethods": values.items("cors-allow-methods", _CORS_METHODS),
        "allowHeaders": values.items("cors-allow-headers", _CORS_HEADERS),
        "exposeHeaders": values.items("cors-expose-headers"),
        "allowCredentials": credentials,
        "maxAge": values.duration("cors-max-age", 1728000),
    }
    return {key: value for key, value in cors.items() if value} if cors["allowOrigins"] else None


@dataclass(frozen=True)
class ClientCertificates:
    validation: Obj
    headers: dict[str, str]


def read_client_certificates(values: Values) -> ClientCertificates | None:
    if not values.text("auth-tls-secret"):
        return None
    if values.matching("auth-tls-verify-client", "on|off", "on or off", "on") == "off":
        return None
    secret = values.secret("auth-tls-secret")
    if secret is None:
        return None
    if not dig(secret, "data", "ca.crt"):
        values.lose("auth-tls-secret", f"{describe(secret)} has no ca.crt")
        return None
    ref = {"group": "", "kind": "Secret", "name": name_of(secret), "namespace": namespace_of(secret)}
    headers = {
        "ssl-client-verify": "SUCCESS",
        "ssl-client-subject-dn": "%DOWNSTREAM_PEER_SUBJECT%",
        "ssl-client-issuer-dn": "%DOWNSTREAM_PEER_ISSUER%",
    }
    if values.flag("auth-tls-pass-certificate-to-upstream"):
        headers["ssl-client-cert"] = "%DOWNSTREAM_PEER_CERT%"
    revoked = {"crl": {"refs": [ref]}} if dig(secret, "data", "ca.crl") else {}
    return ClientCertificates({"caCertificateRefs": [ref], **revoked}, headers)
