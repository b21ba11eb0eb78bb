"""How requests reach an Ingress's backends, as references and the parts of a BackendTrafficPolicy."""

import re
from dataclasses import dataclass

from certshift.ingress.controller import Nginx
from certshift.ingress.reading import Values, as_duration
from certshift.kube.kinds import SERVICE
from certshift.kube.objects import Obj, dig, name_of

MOST_BUFFERED = 32 * 2**20
"""Envoy buffers in memory, where nginx uses files."""
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_UNLIMITED = 2**20
_BEFORE_A_BACKEND = ["connect-failure", "refused-stream", "reset-before-request"]
_HASHED = r"\$(binary_remote_addr|remote_addr|http_\w+|cookie_\w+|arg_\w+)"


@dataclass(frozen=True)
class Traffic:
    policy: Obj
    body_limit: int
    """In bytes. Zero is no limit."""
    buffered: bool
    grpc: bool
    tls: Obj | None
    """For a Backend, if the Services speak TLS."""


def service_ref(nginx: Nginx, namespace: str, backend: Obj) -> Obj | None:
    """None if there is no such Service or port. One of type ExternalName has the kind `Backend`, and its `hostname`."""
    name, wanted = backend["service"]["name"], backend["service"].get("port") or {}
    service = nginx.cluster.get(SERVICE, namespace, name)
    ports = dig(service, "spec", "ports") or []
    # ingress-nginx takes a number for the target port too.
    fitting = (
        each["port"]
        for key, value in (("port", "number"), ("targetPort", "number"), ("name", "name"))
        for each in ports
        if wanted.get(value) and each.get(key) == wanted[value]
    )
    external = dig(service, "spec", "externalName")
    port = next(fitting, wanted.get("number") if external else None)
    ref = {"group": "", "kind": "Service", "name": name, "namespace": namespace, "port": port}
    return None if port is None else ref | ({"kind": "Backend", "hostname": external.rstrip(".")} if external else {})


def read_traffic(values: Values) -> Traffic:
    protocol = values.matching("backend-protocol", r"(?i)HTTPS?|GRPCS?", "HTTP, HTTPS, GRPC or GRPCS", "HTTP").upper()
    idle = max(values.number(f"proxy-{each}-timeout", 60) for each in ("read", "send"))
    policy = {
        "timeout": {
            "tcp": {"connectTimeout": as_duration(values.number("proxy-connect-timeout", 5) or 5)},
            "http": {"requestTimeout": "0s", "streamIdleTimeout": as_duration(idle)},
        },
        # Envoy's default refuses the 1,025th open request, such as a WebSocket. nginx has no such limit.
        "circuitBreaker": dict.fromkeys(("maxConnections", "maxParallelRequests", "maxPendingRequests"), _UNLIMITED),
        "loadBalancer": _balancer(values),
        "retry": _retry(values),
        "useClientProtocol": protocol == "GRPC" or None,
    }
    size = values.matching("proxy-body-size", r"\d{1,12}[kKmMgG]?", "a size", "1m").lower()
    limit = int(size.rstrip("kmg")) * _UNITS[size.lstrip("0123456789")]
    streams = protocol.startswith("GRPC") or values.matching("proxy-request-buffering", "on|off", "on or off") == "off"
    tls = _backend_tls(values, protocol) if protocol.endswith("S") else None
    buffered = not streams and 0 < limit <= MOST_BUFFERED
    return Traffic({key: value for key, value in policy.items() if value}, limit, buffered, "GRPC" in protocol, tls)


def _retry(values: Values) -> Obj | None:
    when = values.text("proxy-next-upstream", "error timeout").split()
    if odd := set(when) - {"error", "timeout", "invalid_header", "non_idempotent", "off"}:
        values.lose("proxy-next-upstream", f"on {min(odd)} Envoy would also repeat a POST")
    retries = (values.number("proxy-next-upstream-tries", 3) or 10) - 1
    return (
        {"numRetries": retries, "retryOn": {"triggers": _BEFORE_A_BACKEND}} if retries and "off" not in when else None
    )


def _balancer(values: Values) -> Obj:
    if values.matching("affinity", "cookie", "cookie"):
        age = values.number("session-cookie-max-age", 0) or values.number("session-cookie-expires", 0)
        named = {"Path": "path", "Domain": "domain", "SameSite": "samesite"}
        given = {
            key: values.matching(f"session-cookie-{name}", r"[\w./-]+", "plain text") for key, name in named.items()
        }
        cookie = {
            "name": values.matching("session-cookie-name", r"[\w.-]+", "a cookie's name", "INGRESSCOOKIE"),
            "ttl": as_duration(age),
            "attributes": {"Path": "/"} | {key: value for key, value in given.items() if value},
        }
        return {"type": "ConsistentHash", "consistentHash": {"type": "Cookie", "cookie": cookie}}
    if key := values.matching("upstream-hash-by", _HASHED, "the client's address, or one header, cookie or parameter"):
        kind, _, name = key[1:].partition("_")
        hashed = {
            "http": {"type": "Headers", "headers": [{"name": name.replace("_", "-")}]},
            "cookie": {"type": "Cookie", "cookie": {"name": name}},
            "arg": {"type": "QueryParams", "queryParams": [{"name": name}]},
        }
        return {"type": "ConsistentHash", "consistentHash": hashed.get(kind, {"type": "SourceIP"})}
    least = values.matching("load-balance", "round_robin|ewma", "round_robin or ewma") == "ewma"
    return {"type": "LeastRequest" if least else "RoundRobin"}


def _backend_tls(values: Values, protocol: str) -> Obj:
    """nginx verifies a backend only when it is told to."""
    tls: Obj = {"insecureSkipVerify": True, "alpnProtocols": ["h2" if protocol == "GRPCS" else "http/1.1"]}
    name = values.matching("proxy-ssl-name", r"[a-z0-9.-]+", "a hostname")
    secret = values.secret("proxy-ssl-secret") if values.text("proxy-ssl-secret") else None
    if secret is None:
        return tls
    ref = {"group": "", "kind": "Secret", "name": name_of(secret)}
    if dig(secret, "data", "tls.key"):
        tls["clientCertificateRef"] = ref
    if values.matching("proxy-ssl-verify", "on|off", "on or off") == "on":
        tls |= {"insecureSkipVerify": False, "caCertificateRefs": [ref]}
        if not name:
            values.lose("proxy-ssl-verify", "it needs proxy-ssl-name, for the name to verify")
    return tls | ({"sni": name} if re.search("[a-z]", name) else {})
