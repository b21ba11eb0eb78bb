"""What nginx does for a whole host, as the ClientTrafficPolicy of its listener."""

from collections.abc import Sequence

from certshift.ingress.controller import Nginx
from certshift.ingress.guards import ORIGINAL_REQUEST, ClientCertificates
from certshift.ingress.reading import Loss, Values
from certshift.ingress.rules import modifier
from certshift.kube.objects import Obj, annotations_of, describe, dig

_PROXY_KEYS = {
    "use-forwarded-headers": ("clientIPDetection",),
    "enable-real-ip": ("clientIPDetection",),
    "use-proxy-protocol": ("proxyProtocol", "enableProxyProtocol"),
}
_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_CREDENTIALS = ("authorization", "cookie")
_VERSIONS = {"TLSv1": "1.0", "TLSv1.1": "1.1", "TLSv1.2": "1.2", "TLSv1.3": "1.3"}


def behind_proxy(settings: Values, inherited: Obj) -> bool:
    """Otherwise an allow list would judge the proxy's address, which is often a private one that it allows."""
    for key, fields in _PROXY_KEYS.items():
        if settings.flag(key) and not any(inherited.get(each) not in (None, False) for each in fields):
            settings.lose(key, f"the Gateway has no ClientTrafficPolicy with {fields[0]}")
    return "clientIPDetection" in inherited


def balancer_losses(nginx: Nginx) -> list[Loss]:
    """A load balancer's own limits show on no Ingress, nor in any answer to a client that they let in."""
    found = [_limit_of(each) for each in nginx.services]
    why = "the Gateway has another load balancer, so first limit that one in the same way"
    return [Loss(name, describe(each), why) for name, each in zip(found, nginx.services, strict=True) if all(found)]


def _limit_of(service: Obj) -> str:
    notes = annotations_of(service)
    ranges = service["spec"].get("loadBalancerSourceRanges") or notes.get(_RANGES, "").replace(",", " ").split()
    if ranges and "0.0.0.0/0" not in ranges:
        return "loadBalancerSourceRanges"
    said = ((key, value.lower()) for key, value in notes.items())
    return next((key for key, value in said if value == "internal" or ("internal" in key and value != "false")), "")


def client_policy(
    settings: Values,
    inherited: Obj,
    external: Sequence[Obj],
    certificates: ClientCertificates | None,
    *,
    keep_slashes: bool,
) -> Obj:
    """It replaces the policy for the whole Gateway, so it starts from that one's spec."""
    # nginx always replaces the headers that an auth service may return. Envoy leaves a client's if none is returned.
    returned = (name for each in external for name in each["http"].get("headersToBackend", []))
    early = {name: "" for name in returned if name not in _CREDENTIALS}
    if external:
        early |= ORIGINAL_REQUEST | ({} if "clientIPDetection" in inherited else {"x-forwarded-for": ""})
    early |= {"ssl-client-cert": "", **certificates.headers} if certificates else {}
    headers: Obj = {
        "withUnderscoresAction": "Allow" if settings.flag("enable-underscores-in-headers") else "DropHeader",
        "requestID": "PreserveOrGenerate",
    }
    for key, ours in (("earlyRequestHeaders", early), ("lateResponseHeaders", _hsts(settings))):
        theirs = dig(inherited, "headers", key) or {}
        kept = {each["name"].lower(): each["value"] for each in theirs.get("set") or []}
        if both := modifier(dict.fromkeys(theirs.get("remove") or [], "") | kept | ours):
            headers[key] = theirs | both
    tls = _versions(settings) | ({"clientValidation": certificates.validation} if certificates else {})
    path = {"escapedSlashesAction": "KeepUnchanged" if keep_slashes else "UnescapeAndRedirect"}
    if not keep_slashes:
        settings.warn("Its paths have different guards, so the Gateway redirects a path with %2F to its decoded form.")
    spec = {key: value for key, value in inherited.items() if not key.startswith("target")}
    spec |= {
        key: (inherited.get(key) or {}) | ours for key, ours in (("headers", headers), ("tls", tls), ("path", path))
    }
    spec["headers"].pop("preserveXRequestID", None)
    return {key: value for key, value in spec.items() if value != {}}


def _hsts(settings: Values) -> dict[str, str]:
    parts = (
        f"max-age={settings.number('hsts-max-age', 31536000)}",
        "includeSubDomains" if settings.flag("hsts-include-subdomains", default=True) else "",
        "preload" if settings.flag("hsts-preload") else "",
    )
    return {"strict-transport-security": "; ".join(filter(None, parts))} if settings.flag("hsts", default=True) else {}


def _versions(settings: Values) -> Obj:
    listed = settings.matching("ssl-protocols", r"(TLSv1(\.[123])?\s*)+", "a list of TLS versions").split()
    versions = sorted(_VERSIONS[each] for each in listed if each in _VERSIONS)
    return {"minVersion": versions[0], "maxVersion": versions[-1]} if versions else {}
