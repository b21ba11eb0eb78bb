"""Rules about how long certificates live. cert-manager enforces none between a CA and what it signs."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

from certshift.planning import Hold, Reason
from certshift.values import format_duration

SHORTEST_DURATION = timedelta(hours=1)
SHORTEST_RENEW_BEFORE = timedelta(minutes=5)
DEFAULT_DURATION = timedelta(days=90)


@dataclass(frozen=True)
class Lifetime:
    name: str
    """What a message calls the certificate, such as `the root`."""
    duration: timedelta
    renew_before: timedelta

    @staticmethod
    def of(name: str, duration: timedelta | None = None, renew_before: timedelta | None = None) -> "Lifetime":
        """With cert-manager's defaults: 90 days, and renewal when a third is left."""
        duration = DEFAULT_DURATION if duration is None else duration
        return Lifetime(name, duration, duration / 3 if renew_before is None else renew_before)

    @property
    def in_use(self) -> timedelta:
        """How long one certificate serves before the next replaces it."""
        return self.duration - self.renew_before


def in_words(duration: timedelta) -> str:
    """As a stack file would say it: `90d`, `1h30m`."""
    if duration and not duration % timedelta(days=1):
        return f"{duration.days}d"
    text = format_duration(duration)
    return text.removesuffix("0s").replace("h0m", "h") if text.endswith("m0s") else text


def unusable(lifetime: Lifetime) -> Hold | None:
    """What cert-manager's webhook refuses."""
    name, duration, renew_before = lifetime.name, in_words(lifetime.duration), in_words(lifetime.renew_before)
    if lifetime.duration < SHORTEST_DURATION:
        return Hold(
            Reason.DURATION_TOO_SHORT, f"{name} lasts {duration}", "cert-manager needs a duration of 1h or more"
        )
    if lifetime.renew_before < SHORTEST_RENEW_BEFORE:
        return Hold("RenewBeforeTooShort", f"{name} has renewBefore {renew_before}", "cert-manager needs 5m or more")
    if lifetime.renew_before >= lifetime.duration:
        return Hold(
            "RenewBeforeTooLong",
            f"{name} lasts {duration} and has renewBefore {renew_before}",
            "make renewBefore shorter than the duration",
        )
    return None


def not_shorter(parent: Lifetime, child: Lifetime) -> Hold | None:
    if child.duration < parent.duration:
        return None
    return Hold(
        "ChildOutlivesParent",
        f"{child.name} lasts {in_words(child.duration)}, and {parent.name}, which signs it, "
        f"only {in_words(parent.duration)}",
        f"make {parent.name} last longer than {child.name}",
    )


def outlives(parent: Lifetime, child: Lifetime) -> Hold | None:
    """The strict rule: even a child signed just before its parent is renewed expires no later than that parent."""
    if fault := not_shorter(parent, child):
        return fault
    if child.duration <= parent.renew_before:
        return None
    return Hold(
        "ChildOutlivesParent",
        f"{child.name} lasts {in_words(child.duration)}, and {parent.name} still signs when it has only "
        f"{in_words(parent.renew_before)} left",
        f"give {parent.name} a renewBefore of {in_words(child.duration)} or more, or shorten {child.name}",
    )


def overlap_too_short(parent: Lifetime, child: Lifetime) -> Hold | None:
    """The overlap rule: a child is replaced before the parent in its chain expires."""
    if child.in_use <= parent.renew_before:
        return None
    return Hold(
        "OverlapTooShort",
        f"{child.name} stays in use for {in_words(child.in_use)}, and {parent.name} that signed it may expire after "
        f"{in_words(parent.renew_before)}",
        f"give {parent.name} a renewBefore of {in_words(child.in_use)} or more, or renew {child.name} sooner",
    )


def chain_faults(*chain: Lifetime, strict: bool = True) -> list[Hold]:
    """The faults of a chain, root first. Without `strict`, a child may outlast its parent if replaced in time."""
    if faults := [fault for lifetime in chain if (fault := unusable(lifetime))]:
        return faults
    rule = outlives if strict else not_shorter
    found = (rule(*pair) or overlap_too_short(*pair) for pair in pairwise(chain))
    return [fault for fault in found if fault]
