"""The types of key that Envoy can serve under a listener's TLS settings."""

from certshift.gateway.controllers.envoy.kinds import CLIENT_TRAFFIC_POLICY
from certshift.gateway.observe.move import Move
from certshift.kube.objects import Obj, describe, dig
from certshift.planning import Hold

_SERVED = ("RSA", "ECDSA")


def refusal(tls: Obj, algorithm: str) -> str:
    """The field of a ClientTrafficPolicy's `spec.tls` that leaves some clients no handshake with such a key."""
    signatures = tls.get("signatureAlgorithms")
    if signatures and not any(each.startswith(algorithm.lower()) for each in signatures):
        return "tls.signatureAlgorithms"
    # Only the ciphers of TLS 1.2 name a key. One that does not say ECDSA or PSK is for RSA.
    ciphers = [each for group in tls.get("ciphers") or [] for each in group.strip("[]").split("|")]
    fitting = (each for each in ciphers if "PSK" not in each and ("ECDSA" in each) == (algorithm == "ECDSA"))
    return "tls.ciphers" if ciphers and tls.get("minVersion") != "1.3" and not any(fitting) else ""


def key_would_be_refused(move: Move) -> Hold | None:
    new = {slot.algorithm for slot in move.certificates} - {""}
    old = {each.algorithm for each in move.serving.certificates} - {""}
    fix = "keep the old type of key, in certManager.privateKey or in the Secret"
    for algorithm in sorted(new - old - set(_SERVED)):
        return Hold("KeyNotServable", f"Envoy cannot serve an {algorithm} key", "use an ECDSA or an RSA key")
    listener = move.live_target if move.on_set else move.source_listener
    policy = (
        move.view.governing(CLIENT_TRAFFIC_POLICY, listener or move.target, move.app.set_to_be)
        if new and new != old
        else None
    )
    tls = dig(policy, "spec", "tls") or {}
    if policy and all(refusal(tls, each) for each in new):
        algorithm = min(new)
        cause = (
            f"The {refusal(tls, algorithm)} of {describe(policy)} leave clients no handshake with an {algorithm} key"
        )
        return Hold("KeyNotServable", cause, f"{fix}, or first allow {algorithm} in that policy")
    return None
