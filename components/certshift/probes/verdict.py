"""What a planner makes of a TLS probe's results. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from certshift.planning import Reason, Wait, World
from certshift.probes.tls import CLIENT_REFUSED, TlsProbe, TlsResult

_TRIES_TO_REACH = 2


@dataclass(frozen=True)
class Verdict:
    probed: bool
    why_not: str = ""
    """Why nothing was probed."""
    results: tuple[TlsResult, ...] = ()


def all_of(verdicts: Iterable[Verdict | Wait]) -> Verdict | Wait:
    """The probes of all that still wait run together. Probed only if each one was."""
    found = list(verdicts)
    if waits := [each for each in found if isinstance(each, Wait)]:
        return Wait(waits[0].reason, waits[0].message, [probe for wait in waits for probe in wait.probes])
    given = [each for each in found if isinstance(each, Verdict)]
    why_not = next((each.why_not for each in given if not each.probed), "" if given else "there is no server to probe")
    return Verdict(not why_not, why_not, tuple(result for each in given for result in each.results))


def is_out_of_reach(results: Sequence[TlsResult]) -> bool:
    return len(results) >= _TRIES_TO_REACH and all(result.outcome == "unreachable" for result in results)


def expect_refusal(probe: TlsProbe, world: World) -> Verdict | Wait:
    """Wait until the server, with a good certificate of its own, turns this client away."""
    return expect_answer(probe, world, refusal=True)


def expect_answer(probe: TlsProbe, world: World, *, refusal: bool = False) -> Verdict | Wait:
    """Wait until the server answers. Where no way gets through, give up and say why."""
    results = world.results(probe)
    if not results:
        return Wait(Reason.PROBING, f"calling {probe.endpoint}", [probe])
    last = results[-1]
    if last.reason in CLIENT_REFUSED if refusal else last.answered:
        return Verdict(True, results=(last,))
    if is_out_of_reach(results):
        return Verdict(False, last.detail)
    if last.answered:
        return Wait(Reason.STILL_ACCEPTED, f"{probe.endpoint} still lets in a client that it must refuse", [probe])
    return Wait(last.reason, f"a call to {probe.endpoint} failed: {last.detail}", [probe])
