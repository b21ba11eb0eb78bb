"""Rules about how long Certificates live. The arithmetic is in `pki.lifetimes`."""

from collections.abc import Iterator
from datetime import timedelta

from certshift.certs.kinds import CERTIFICATE
from certshift.pki import lifetimes
from certshift.pki.lifetimes import Lifetime, in_words
from certshift.planning import Hold, Reason
from certshift.rules.issuers import signers_of
from certshift.rules.manifest import UNKNOWN, Bundle, Manifest, duration, flag, get, number
from certshift.rules.rule import Fault, Options, rule
from certshift.values import DnsLabel, Duration, parse_duration


class BoundsOptions(Options):
    min_duration: Duration = lifetimes.SHORTEST_DURATION
    """The shortest lifetime."""
    max_duration: Duration = timedelta(days=398)
    """The longest lifetime of a certificate that is not a CA."""
    max_ca_duration: Duration = timedelta(days=10958)
    """The longest lifetime of a CA."""


class ChainOptions(Options):
    strict: bool = False
    """Also refuse a child that is replaced in time, but whose own expiry date may come after its CA's."""
    cluster_resource_namespace: DnsLabel = "cert-manager"
    """Where cert-manager keeps the Secrets of ClusterIssuers."""


def _duration_of(certificate: Manifest) -> timedelta | None:
    if get(certificate.obj, "spec", "duration") is None:
        return certificate.default(lifetimes.DEFAULT_DURATION)
    return duration(certificate.obj, "spec", "duration")


def _lifetime(certificate: Manifest, name: str) -> Lifetime | None:
    """None unless the duration and the time of renewal are both known."""
    life, spec = _duration_of(certificate), get(certificate.obj, "spec")
    if life is None:
        return None
    if get(spec, "renewBefore") is not None:
        lead = duration(spec, "renewBefore")
    elif get(spec, "renewBeforePercentage") is not None:
        share = number(spec, "renewBeforePercentage")
        lead = life * share / 100 if share is not None and 0 < share < 100 else None
    else:
        lead = certificate.default(life / 3)
    return None if lead is None else Lifetime(name, life, lead)


@rule("lifetime-bounds", CERTIFICATE)
def lifetime_bounds(certificate: Manifest, options: BoundsOptions) -> Iterator[Fault]:
    """A Certificate's lifetime is within bounds."""
    life, path = _duration_of(certificate), ("spec", "duration")
    if life is None:
        return
    is_ca = flag(certificate.obj, "spec", "isCA", default=certificate.default(False))
    longest = options.max_duration if is_ca is False else max(options.max_ca_duration, options.max_duration)
    longest = options.max_ca_duration if is_ca else longest
    if life > longest:
        cause = f"it lasts {in_words(life)}, and the limit{' for a CA' if is_ca else ''} is {in_words(longest)}"
        yield Fault(certificate, path, cause, f"set it to {_in_hours(longest)} or less")
    elif life < options.min_duration and options.min_duration > lifetimes.SHORTEST_DURATION:
        cause = f"it lasts {in_words(life)}, and the least is {in_words(options.min_duration)}"
        yield Fault(certificate, path, cause, f"set it to {_in_hours(options.min_duration)} or more")


def _in_hours(life: timedelta) -> str:
    return f"{life / timedelta(hours=1):.10g}h"


@rule("invalid-duration", CERTIFICATE, enforced=True)
def invalid_duration(certificate: Manifest, options: Options) -> Iterator[Fault]:
    """cert-manager accepts a Certificate's duration and renewBefore."""
    spec = get(certificate.obj, "spec")
    for key in ("duration", "renewBefore"):
        if get(spec, key) not in (None, UNKNOWN) and (refusal := _refusal(str(get(spec, key))[:80])):
            yield Fault(certificate, ("spec", key), *refusal)
    if (share := number(spec, "renewBeforePercentage")) is not None:
        path = ("spec", "renewBeforePercentage")
        if get(spec, "renewBefore") is not None:
            yield Fault(certificate, path, "cert-manager refuses it beside renewBefore", "keep one of them")
        elif not 0 < share < 100:
            yield Fault(certificate, path, f"{share} is not a share of the lifetime", "give 1 to 99")
    life, lead = _duration_of(certificate), duration(spec, "renewBefore")
    # Whichever of the two is not known gets a value that cannot be at fault.
    known = _lifetime(certificate, "it") or Lifetime(
        "it", timedelta.max if life is None else life, lifetimes.SHORTEST_RENEW_BEFORE if lead is None else lead
    )
    if fault := lifetimes.unusable(known):
        renewal = "renewBeforePercentage" if lead is None and share else "renewBefore"
        key = "duration" if fault.reason == Reason.DURATION_TOO_SHORT else renewal
        yield Fault(certificate, ("spec", key), fault.cause, fault.fix)


def _refusal(written: str) -> tuple[str, str] | None:
    try:
        meant = parse_duration(written)
    except ValueError:
        return f"{written!r} is not a Go duration", "write a number with a unit, such as 2160h or 1h30m"
    return (f"{written!r} is in days, which Go durations lack", f"write {_in_hours(meant)}") if "d" in written else None


@rule("child-outlives-ca", enforced=True)
def child_outlives_ca(bundle: Bundle, options: ChainOptions) -> Iterator[Fault]:
    """A certificate is replaced before the CA that signed it expires."""
    for certificate in bundle.of(CERTIFICATE):
        faults = [
            _chain_fault(signer, certificate, options)
            for signer in signers_of(bundle, certificate, options.cluster_resource_namespace)
            if not signer.same_object(certificate) and not signer.partial
        ]
        # Overlays may give several versions of the CA, and which one applies is not known.
        if faults and all(faults) and faults[0]:
            yield Fault(certificate, ("spec", "duration"), faults[0].cause, faults[0].fix)


def _chain_fault(signer: Manifest, certificate: Manifest, options: ChainOptions) -> Hold | None:
    names = str(signer), "this certificate"
    parent, child = _lifetime(signer, names[0]), _lifetime(certificate, names[1])
    if parent and child and not (lifetimes.unusable(parent) or lifetimes.unusable(child)):
        return next(iter(lifetimes.chain_faults(parent, child, strict=options.strict)), None)
    longer, shorter = _duration_of(signer), _duration_of(certificate)
    if longer is None or shorter is None:
        return None
    return lifetimes.not_shorter(Lifetime.of(names[0], longer), Lifetime.of(names[1], shorter))
