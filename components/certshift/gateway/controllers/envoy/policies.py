"""What Envoy Gateway makes of its policies. A test holds the table of references to the installed CRDs."""

from collections.abc import Mapping

from certshift.certs.material import certificates_in
from certshift.gateway.controllers.base import Reference
from certshift.gateway.controllers.envoy import filters
from certshift.gateway.controllers.envoy.keys import refusal
from certshift.gateway.controllers.envoy.kinds import CLIENT_TRAFFIC_POLICY, ENVOY_GROUP
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import verdicts
from certshift.kube.kinds import CONFIG_MAP, SECRET, Kind
from certshift.kube.objects import Obj, describe, dig, namespace_of, secret_value

_SECRET, _BACKEND, _LOCAL = Reference("Secret"), Reference("Service"), Reference("", local=True)


def _backends(*paths: str) -> dict[str, Reference]:
    return {f"{path}.{key}": _BACKEND for path in paths for key in ("backendRef", "backendRefs")}


_REFERENCES: Mapping[str, Mapping[str, Reference]] = {
    "SecurityPolicy": {
        "apiKeyAuth.credentialRefs": _SECRET,
        "basicAuth.users": _SECRET,
        "extAuth.contextExtensions.valueRef": _LOCAL,
        "jwt.providers.localJWKS.valueRef": _LOCAL,
        "oidc.clientIDRef": _SECRET,
        "oidc.clientSecret": _SECRET,
        **_backends("extAuth.grpc", "extAuth.http", "jwt.providers.remoteJWKS", "oidc.provider"),
    },
    "ClientTrafficPolicy": {
        "tls.clientValidation.caCertificateRefs": _SECRET,
        "tls.clientValidation.crl.refs": _SECRET,
    },
    "BackendTrafficPolicy": {"responseOverride.response.body.valueRef": _LOCAL},
    "EnvoyExtensionPolicy": {
        "lua.valueRef": _LOCAL,
        "wasm.code.http.tls.caCertificateRef": _SECRET,
        "wasm.code.image.pullSecretRef": _SECRET,
        "wasm.code.image.tls.caCertificateRef": _SECRET,
        **_backends("extProc"),
    },
}
_FREE_FORM = ("wasm.config", "dynamicModule.config", "lua.filterContext")
"""How the paths end that hold a user's own JSON, which the controller passes on unread."""
_MAY_BE_REFUSED = (
    *(("headers",), ("http1",), ("http2",), ("connection",)),
    *(("tls", "ciphers"), ("tls", "clientValidation", "crl")),
)
"""Where a ClientTrafficPolicy can have a fault that neither its CRD nor `would_shut_out` finds."""


class EnvoyPolicies:
    def references(self, kind: Kind) -> Mapping[str, Reference]:
        return _REFERENCES.get(kind.name, {}) if kind.group == ENVOY_GROUP else {}

    def is_free_form(self, kind: Kind, path: str) -> bool:
        return kind.group == ENVOY_GROUP and path.endswith(_FREE_FORM)

    def cannot_be_copied(self, kind: Kind, original: Obj, *, shared: bool) -> str:
        rules = dig(original, "spec", "rateLimit", "global", "rules") or [] if kind.group == ENVOY_GROUP else []
        counted_twice = shared and any(each.get("shared") for each in rules)
        return (
            "a copy would count its rateLimit.global.rules.shared apart from the other hosts" if counted_twice else ""
        )

    def keeps_sessions(self, policy: Obj) -> bool:
        # The cookies are named after the policy's UID.
        return dig(policy, "spec", "oidc") is not None

    def judges_outranked(self, kind: Kind) -> bool:
        return bool(self.references(kind)) and kind != CLIENT_TRAFFIC_POLICY

    def may_serve_untried(self, kind: Kind, before: Obj, after: Obj) -> bool:
        # A refused policy answers 500, but a connection that is opened meanwhile lacks its checks after the undo too.
        if kind != CLIENT_TRAFFIC_POLICY:
            return kind.group == ENVOY_GROUP and kind.name == "BackendTrafficPolicy"
        risky = any(dig(after, *path) not in (None, dig(before, *path)) for path in _MAY_BE_REFUSED)
        return not (risky and dig(before, "tls", "clientValidation"))

    def guards_in(self, kind: Kind, policy: Obj) -> Obj:
        return filters.guards_in(kind, policy)

    def would_be_missed(self, kind: Kind, before: Obj, after: Obj) -> bool:
        return filters.would_be_missed(kind, before, after)

    def may_answer_with_errors(self, policy: Obj) -> bool:
        # These two ask no other service but the rate limiter. Any policy that is refused answers 500.
        plain = policy["kind"] in (CLIENT_TRAFFIC_POLICY.name, "BackendTrafficPolicy")
        shuts = dig(policy, "spec", "rateLimit", "global") or dig(policy, "spec", "faultInjection", "abort")
        return not plain or bool(shuts) or any(each.false for each in verdicts(policy))

    def needs_tls(self, kind: Kind, policy: Obj | None) -> str:
        checked = kind == CLIENT_TRAFFIC_POLICY and dig(policy, "spec", "tls", "clientValidation") is not None
        return "tls.clientValidation" if checked else ""

    def apart_from_tls(self, kind: Kind, spec: Obj) -> Obj:
        unused = ("tls", "http3") if kind == CLIENT_TRAFFIC_POLICY else ()
        return {key: value for key, value in spec.items() if key not in unused}

    def would_shut_out(self, move: Move, kind: Kind, policy: Obj) -> str:
        tls = dig(policy, "spec", "tls") or {} if kind == CLIENT_TRAFFIC_POLICY else {}
        if empty := _authority_without_certificate(move, tls, namespace_of(policy)):
            return f"{describe(empty)}, in its tls.clientValidation.caCertificateRefs, has no valid ca.crt"
        keys = sorted({each.algorithm for each in move.serving.certificates} - {""})
        fields = [refusal(tls, each) for each in keys]
        return f"its {fields[0]} leave clients no handshake with the {keys[0]} key" if keys and all(fields) else ""


def _authority_without_certificate(move: Move, tls: Obj, home: str) -> Obj | None:
    """A ClientTrafficPolicy is judged only where it serves, so its likeliest fault is looked for here."""
    for ref in dig(tls, "clientValidation", "caCertificateRefs") or []:
        kind = {each.name: each for each in (SECRET, CONFIG_MAP)}.get(ref.get("kind", SECRET.name))
        place = ref.get("namespace") or home, ref["name"]
        if kind and move.cluster.can_list(kind, *place) and (found := move.cluster.get(kind, *place)):
            data = found.get("data") or {}
            key = next(iter(data)) if len(data) == 1 else "ca.crt"
            pem = secret_value(found, key) if kind == SECRET else data.get(key, "").encode()
            if not any(each.not_valid_after_utc > move.world.now for each in certificates_in(pem)):
                return found
    return None
