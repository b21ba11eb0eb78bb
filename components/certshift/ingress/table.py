"""What becomes of each annotation, and of each key of the controller's ConfigMap. A name that is not here holds."""

from enum import StrEnum
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple


class Fate(StrEnum):
    CONVERTED = "converted"
    IRRELEVANT = "irrelevant"
    HOLDS = "holds"


class Row(NamedTuple):
    fate: Fate
    names: str
    """Separated by spaces. A `*` stands for any text."""
    note: str


_SNIPPET = "nginx configuration has no equivalent, and may guard the host"
_WAF = "Envoy Gateway has no ModSecurity"
_LIMITS = "Envoy counts requests in another way, and has no limit on one client's connections or bandwidth"
_ERRORS = "Envoy cannot fetch an error page from a Service"
_REPLIES = "Envoy cannot rewrite a reply's cookies or location"
_BUFFERS = "It tunes nginx's buffers and connections"
_TELEMETRY = "Logs and traces are set for the whole Gateway, in its EnvoyProxy"

ANNOTATIONS = (
    Row(
        Fate.CONVERTED,
        "allowlist-source-range whitelist-source-range denylist-source-range",
        "A SecurityPolicy's `authorization`",
    ),
    Row(
        Fate.CONVERTED,
        "auth-type auth-secret auth-secret-type",
        "A SecurityPolicy's `basicAuth`, with a copy of the Secret. Digest, and any hash but `{SHA}`, holds",
    ),
    Row(
        Fate.CONVERTED,
        "auth-url auth-response-headers auth-signin auth-signin-redirect-param enable-global-auth",
        "A SecurityPolicy's `extAuth`, and a 302 in place of its 401. The URL must lead to a Service",
    ),
    Row(
        Fate.CONVERTED,
        "auth-tls-secret auth-tls-verify-client auth-tls-pass-certificate-to-upstream auth-tls-verify-depth",
        "A ClientTrafficPolicy's `clientValidation`, at any depth. An optional certificate holds",
    ),
    Row(Fate.CONVERTED, "satisfy", "`any` holds if the Ingress has more than one guard"),
    Row(Fate.CONVERTED, "ssl-redirect force-ssl-redirect preserve-trailing-slash", "A route on port 80"),
    Row(
        Fate.CONVERTED,
        "permanent-redirect permanent-redirect-code temporal-redirect temporal-redirect-code app-root",
        "A `RequestRedirect`. Any variable but a final `$request_uri` holds",
    ),
    Row(Fate.CONVERTED, "server-alias from-to-www-redirect", "The other host is an app of its own"),
    Row(Fate.CONVERTED, "use-regex", "`RegularExpression` paths, in nginx's order. What RE2 lacks holds"),
    Row(
        Fate.CONVERTED,
        "rewrite-target",
        "A `URLRewrite`, or an HTTPRouteFilter for `$1` to `$9`. A URL is a 302. Another variable, or a query, holds",
    ),
    Row(Fate.CONVERTED, "upstream-vhost x-forwarded-prefix custom-headers", "Header modifiers. A variable holds"),
    Row(
        Fate.CONVERTED,
        "enable-cors cors-allow-origin cors-allow-methods cors-allow-headers cors-expose-headers "
        "cors-allow-credentials cors-max-age",
        "A SecurityPolicy's `cors`",
    ),
    Row(
        Fate.CONVERTED,
        "proxy-connect-timeout proxy-read-timeout proxy-send-timeout",
        "A BackendTrafficPolicy's `timeout`. The longer of the last two is the time that a stream may be idle",
    ),
    Row(
        Fate.CONVERTED,
        "proxy-body-size proxy-request-buffering",
        "413 for a larger body: by `requestBuffer` up to 32 MiB, and else by `Content-Length`",
    ),
    Row(
        Fate.CONVERTED,
        "proxy-next-upstream proxy-next-upstream-tries",
        "A BackendTrafficPolicy's `retry`, for requests that no backend received. Retrying by status holds",
    ),
    Row(
        Fate.CONVERTED,
        "backend-protocol proxy-ssl-secret proxy-ssl-verify proxy-ssl-verify-depth proxy-ssl-name "
        "proxy-ssl-server-name",
        "`useClientProtocol` for gRPC, and a Backend for TLS. FastCGI and `AUTO_HTTP` hold",
    ),
    Row(
        Fate.CONVERTED,
        "canary canary-weight canary-weight-total canary-by-header canary-by-header-value canary-by-header-pattern "
        "canary-by-cookie",
        "Matches on the header and the cookie, and then weights. A canary with cookie affinity holds",
    ),
    Row(
        Fate.CONVERTED,
        "affinity affinity-mode affinity-canary-behavior session-cookie-* upstream-hash-by load-balance",
        "A BackendTrafficPolicy's `loadBalancer`. Each client is assigned a backend anew, once",
    ),
    Row(Fate.CONVERTED, "ssl-passthrough enable-modsecurity enable-owasp-core-rules", "Each holds unless `false`"),
    Row(Fate.IRRELEVANT, "auth-realm", "Envoy names the realm after the URL"),
    Row(Fate.IRRELEVANT, "auth-cache-* auth-keepalive*", "Envoy asks for each request, on connections that it keeps"),
    Row(
        Fate.IRRELEVANT,
        "client-body-buffer-size proxy-buffer* proxy-busy-buffers-size proxy-max-temp-file-size proxy-http-version "
        "proxy-next-upstream-timeout connection-proxy-header service-upstream",
        _BUFFERS,
    ),
    Row(
        Fate.IRRELEVANT,
        "enable-access-log enable-rewrite-log enable-opentelemetry enable-opentracing opentelemetry-* opentracing-*",
        _TELEMETRY,
    ),
    Row(
        Fate.IRRELEVANT,
        "http2-push-preload use-port-in-redirects relative-redirects ssl-prefer-server-ciphers",
        "Clients get the same pages without it",
    ),
    Row(
        Fate.IRRELEVANT,
        "secure-backends grpc-backend add-base-url base-url-scheme set-real-ip-from",
        "ingress-nginx 1.x does not read it",
    ),
    Row(Fate.HOLDS, "*-snippet", _SNIPPET),
    Row(Fate.HOLDS, "modsecurity-transaction-id", _WAF),
    Row(Fate.HOLDS, "limit-*", _LIMITS),
    Row(Fate.HOLDS, "auth-tls-match-cn auth-tls-error-page", "Envoy judges a client certificate in the handshake"),
    Row(
        Fate.HOLDS,
        "auth-method auth-proxy-set-headers auth-request-redirect auth-always-set-cookie",
        "Envoy's request to the auth service cannot be shaped so",
    ),
    Row(Fate.HOLDS, "custom-http-errors default-backend disable-proxy-intercept-errors", _ERRORS),
    Row(Fate.HOLDS, "proxy-cookie-* proxy-redirect-*", _REPLIES),
    Row(Fate.HOLDS, "ssl-ciphers proxy-ssl-ciphers proxy-ssl-protocols", "Envoy does not read OpenSSL's lists"),
    Row(Fate.HOLDS, "mirror-* fastcgi-* upstream-hash-by-subset*", "certshift has no conversion for it"),
)

DEFAULTS = (
    *("whitelist-source-range", "denylist-source-range", "ssl-redirect", "force-ssl-redirect", "load-balance"),
    *("proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout", "proxy-body-size"),
    *("proxy-request-buffering", "proxy-next-upstream", "proxy-next-upstream-tries", "enable-modsecurity"),
)
"""Keys of the ConfigMap that stand in for an annotation which an Ingress lacks."""

CONFIG_MAP_KEYS = (
    Row(Fate.CONVERTED, " ".join(DEFAULTS), "As the annotation, for each Ingress that lacks it"),
    Row(
        Fate.CONVERTED,
        "global-auth-url global-auth-signin global-auth-signin-redirect-param global-auth-response-headers "
        "no-auth-locations",
        "As `auth-url`, for each Ingress that has none and does not opt out",
    ),
    Row(Fate.CONVERTED, "block-cidrs", "Denied on every path"),
    Row(Fate.CONVERTED, "http-redirect-code no-tls-redirect-locations", "The route on port 80"),
    Row(
        Fate.CONVERTED,
        "hsts hsts-max-age hsts-include-subdomains hsts-preload enable-underscores-in-headers ssl-protocols",
        "The host's ClientTrafficPolicy",
    ),
    Row(Fate.CONVERTED, "add-headers proxy-set-headers hide-headers", "Header modifiers. A variable holds"),
    Row(
        Fate.CONVERTED,
        "use-forwarded-headers use-proxy-protocol enable-real-ip",
        "Each holds until the Gateway's own ClientTrafficPolicy has `clientIPDetection`, or `proxyProtocol` for that",
    ),
    Row(
        Fate.IRRELEVANT,
        "proxy-real-ip-cidr forwarded-for-* compute-full-forwarded-for proxy-protocol-header-timeout",
        "The Gateway's own ClientTrafficPolicy says whom to believe",
    ),
    Row(
        Fate.IRRELEVANT,
        "allow-* annotation* strict-validate-path-type global-allowed-response-headers",
        "It limits what an Ingress may say",
    ),
    Row(
        Fate.IRRELEVANT,
        "*log* *opentelemetry* *opentracing* otel-* otlp-* jaeger-* zipkin-* datadog-* nginx-status-* "
        "debug-connections generate-request-id *geoip*",
        _TELEMETRY,
    ),
    Row(
        Fate.IRRELEVANT,
        "*worker* *buffer* *-hash-* *keepalive* keep-alive* http2-* client-*-timeout proxy-stream-* lua-shared-dicts "
        "proxy-next-upstream-timeout proxy-http-version proxy-max-temp-file-size reuse-port enable-multi-accept "
        "enable-aio-write enable-serial-reloads bind-address disable-ipv6* service-upstream global-auth-cache-* "
        "limit-*-status-code limit-conn-zone-variable",
        _BUFFERS,
    ),
    Row(
        Fate.IRRELEVANT,
        "*gzip* *brotli* server-tokens use-http2 default-type relative-redirects ignore-invalid-headers enable-ocsp "
        "ssl-session-* ssl-dh-param ssl-ecdh-curve ssl-early-data ssl-reject-handshake",
        "Clients get the same pages without it",
    ),
    Row(Fate.HOLDS, "*-snippet", _SNIPPET),
    Row(Fate.HOLDS, "enable-owasp-modsecurity-crs", _WAF),
    Row(Fate.HOLDS, "block-user-agents block-referers", "certshift has no conversion for it"),
    Row(Fate.HOLDS, "limit-rate*", _LIMITS),
    Row(Fate.HOLDS, "custom-http-errors", _ERRORS),
    Row(Fate.HOLDS, "proxy-cookie-* proxy-redirect-*", _REPLIES),
    Row(Fate.HOLDS, "ssl-ciphers", "Envoy does not read OpenSSL's lists"),
)

_UNKNOWN = Row(Fate.HOLDS, "*", "certshift does not know it")


@lru_cache(maxsize=1024)
def row_of(name: str, table: tuple[Row, ...]) -> Row:
    """Where two rows fit, one that holds wins."""
    rows = [row for row in table if any(fnmatchcase(name, pattern) for pattern in row.names.split())]
    return min(rows, key=lambda row: row.fate is not Fate.HOLDS, default=_UNKNOWN)
