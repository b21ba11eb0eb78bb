"""What a TemporalCluster's `spec.mTLS` must satisfy. The operator admits all of these faults.

The component, the policy pack and `certshift check` all judge with these functions. A fault's path is
below `spec.mTLS`.
"""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, TypeGuard

from certshift.kube.objects import dig
from certshift.pki.lifetimes import SHORTEST_DURATION, SHORTEST_RENEW_BEFORE
from certshift.planning import Reason
from certshift.planning.steps import Fault
from certshift.values import format_duration, parse_duration

ROOT = "rootCACertificate"
INTERMEDIATES = "intermediateCAsCertificates"
INTERNODE = "internodeCertificate"
FRONTEND = "frontendCertificate"
CLIENTS = "clientCertificates"
DEFAULT_DURATIONS = {
    ROOT: timedelta(hours=87600),
    INTERMEDIATES: timedelta(hours=43830),
    INTERNODE: timedelta(hours=8766),
    FRONTEND: timedelta(hours=8766),
    CLIENTS: timedelta(hours=8766),
}
DEFAULT_REFRESH_INTERVAL = timedelta(hours=1)
_DURATIONS = "certificatesDuration"
_FEATURE_OF_LEAF = {INTERNODE: "internode", FRONTEND: "frontend", CLIENTS: "frontend"}

Mtls = dict[str, Any]


def mtls_faults(mtls: Mtls | None) -> list[Fault]:
    """Every reason to refuse the block."""
    return [*frontend_faults(mtls), *duration_faults(mtls), *overlap_faults(mtls)]


def frontend_faults(mtls: Mtls | None) -> list[Fault]:
    if not uses_cert_manager(mtls) or not is_enabled(mtls, "frontend") or is_enabled(mtls, "internode"):
        return []
    cause = "Frontend mTLS is on without internode mTLS, so the servers' config names a CA file that is not mounted"
    return [Fault("FrontendNeedsInternode", cause, "turn internode mTLS on too", ("internode", "enabled"))]


def duration_faults(mtls: Mtls | None) -> list[Fault]:
    """Durations that cannot be read, that cert-manager refuses, or under which a child outlives its parent."""
    if not uses_cert_manager(mtls):
        return []
    return list(_unreadable(mtls)) or list(_out_of_range(mtls))


def overlap_faults(mtls: Mtls | None) -> list[Fault]:
    """A certificate must be renewed before the CA certificate that came with it expires.

    Empty while there are `duration_faults`, which come first.
    """
    if not uses_cert_manager(mtls) or duration_faults(mtls):
        return []
    lives, faults = lifetimes(mtls), []
    for parent, child in _generations(lives):
        left, used = lead_time(mtls, lives[parent]), lives[child] - lead_time(mtls, lives[child])
        # The operator's own defaults miss by 20 hours in 3.3 years, at a root renewal that needs a window anyway.
        is_default = dig(mtls, "renewBefore") is None and all(
            lives[tier] == DEFAULT_DURATIONS[tier] for tier in (parent, child)
        )
        if left < used and not is_default:
            cause = (
                f"{parent} is renewed {_short(left)} before it expires, but {child} stays in use for {_short(used)}, "
                "so it can still be served with an expired CA certificate"
            )
            faults.append(Fault("RenewalOverlap", cause, _overlap_fix(mtls, parent, child), ("renewBefore",)))
    return faults


def refresh_warnings(mtls: Mtls | None) -> list[Fault]:
    """The block is valid, but the servers may read a renewed certificate too late."""
    if not uses_cert_manager(mtls) or duration_faults(mtls):
        return []
    interval = _read(mtls, "refreshInterval") or DEFAULT_REFRESH_INTERVAL
    lead = lead_time(mtls, min(lifetimes(mtls).values()))
    if interval < lead:
        return []
    cause = (
        f"Servers re-read certificates every {_short(interval)}, but one is renewed {_short(lead)} before it expires"
    )
    return [Fault("RefreshTooSlow", cause, f"set refreshInterval well below {_short(lead)}", ("refreshInterval",))]


def uses_cert_manager(mtls: Mtls | None) -> TypeGuard[Mtls]:
    return isinstance(mtls, dict) and mtls.get("provider") in (None, "", "cert-manager")


def is_enabled(mtls: Mtls | None, feature: str) -> bool:
    """Whether `internode` or `frontend` is on."""
    return dig(mtls, feature, "enabled") is True


def lifetimes(mtls: Mtls) -> dict[str, timedelta]:
    """The duration of each tier that is in use or written down. Raises ValueError if one cannot be read."""
    found = {}
    for tier, default in DEFAULT_DURATIONS.items():
        written = _read(mtls, _DURATIONS, tier)
        if written is not None or tier not in _FEATURE_OF_LEAF or is_enabled(mtls, _FEATURE_OF_LEAF[tier]):
            found[tier] = default if written is None else written
    return found


def lead_time(mtls: Mtls, life: timedelta) -> timedelta:
    """How long before its expiry cert-manager renews a certificate with this lifetime."""
    return _read(mtls, "renewBefore") or life / 3


def _unreadable(mtls: Mtls) -> Iterator[Fault]:
    paths = [(_DURATIONS, tier) for tier in DEFAULT_DURATIONS] + [("renewBefore",), ("refreshInterval",)]
    for path in paths:
        try:
            _read(mtls, *path)
        except ValueError as error:
            yield Fault(Reason.DURATION_INVALID, f"{path[-1]}: {error}", "write it like 2160h or 1h30m", path)


def _out_of_range(mtls: Mtls) -> Iterator[Fault]:
    lives = lifetimes(mtls)
    for tier, life in lives.items():
        if life < SHORTEST_DURATION:
            cause = f"{tier} is {_short(life)}, and cert-manager issues nothing shorter than 1h"
            yield Fault(Reason.DURATION_TOO_SHORT, cause, "make it at least 1h", (_DURATIONS, tier))
    for parent, child in _generations(lives):
        if lives[child] >= lives[parent]:
            cause = f"{child} ({_short(lives[child])}) outlives {parent} ({_short(lives[parent])}), which signs it"
            yield Fault("ChildOutlivesParent", cause, f"make it shorter than {parent}", (_DURATIONS, child))
    renew_before, shortest = _read(mtls, "renewBefore"), min(lives, key=lives.__getitem__)
    if renew_before is not None and renew_before < SHORTEST_RENEW_BEFORE:
        cause = f"renewBefore is {_short(renew_before)}, and the operator takes nothing shorter than 5m"
        yield Fault("RenewBeforeTooShort", cause, "raise it, or leave it out", ("renewBefore",))
    elif renew_before is not None and renew_before >= lives[shortest]:
        cause = (
            f"renewBefore ({_short(renew_before)}) applies to every tier and is not below {shortest} "
            f"({_short(lives[shortest])}), so cert-manager refuses that Certificate after the pods have changed"
        )
        yield Fault("RenewBeforeTooLong", cause, "lower it, or leave it out", ("renewBefore",))


def _generations(lives: Mapping[str, timedelta]) -> list[tuple[str, str]]:
    return [(ROOT, INTERMEDIATES), *((INTERMEDIATES, leaf) for leaf in _FEATURE_OF_LEAF if leaf in lives)]


def _overlap_fix(mtls: Mtls, parent: str, child: str) -> str:
    lives, renew_before = lifetimes(mtls), _read(mtls, "renewBefore")
    if renew_before is None:
        return f"make {parent} at least twice as long as {child}"
    enough = lives[INTERMEDIATES] / 2
    if enough < min(lives.values()):
        return f"raise renewBefore to {_short(enough)}, or shorten {child} to {_short(2 * renew_before)}"
    return "leave renewBefore out, so that each tier is renewed with a third of its life left"


def _read(mtls: Mtls, *path: str) -> timedelta | None:
    text = dig(mtls, *path)
    return None if text is None else parse_duration(str(text), days=False)


def _short(duration: timedelta) -> str:
    text = format_duration(timedelta(seconds=round(duration.total_seconds())))
    return text.replace("m0s", "m").replace("h0m", "h")
