"""What a run may say of a host that it leaves as it is. Only this run's own requests count."""

from typing import NamedTuple

from certshift.gateway.checks import evidence
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener
from certshift.planning import Reason, Wait
from certshift.probes.https import Answer, HttpsProbe


class Verdict(NamedTuple):
    probed: bool
    words: str


BY_STATUS = Verdict(False, "This was checked by status alone")


def look(move: Move, listener: Listener | None, *, told_apart: bool = True) -> Verdict | Wait:
    """`told_apart` is whether the proxy was seen to take this listener in place of the one before."""
    if not evidence.probes_wanted(move):
        return BY_STATUS
    expected = evidence.fingerprints(move, listener)
    by_path = [
        evidence.probes_for(move, move.probe_hostname, path, f"at rest {expected}") for path in evidence.paths(move)
    ]
    if not by_path[0]:
        return Verdict(False, f"{BY_STATUS.words}, as {move.view.parent} has no address")
    verdicts = [_at_one_address(move, probes, expected) for probes in zip(*by_path, strict=True)]
    if again := [each for each in verdicts if isinstance(each, HttpsProbe)]:
        return Wait(Reason.PROBING, f"asking https://{move.hostname} how it answers now", again)
    if fault := next(filter(None, verdicts), ""):
        return Verdict(False, f"{BY_STATUS.words}, as {fault}")
    alike = "Real requests are answered, but none could tell this listener from the old one"
    return Verdict(True, "A real request confirmed it" if told_apart else alike)


def _at_one_address(move: Move, probes: tuple[HttpsProbe, ...], expected: list[str]) -> HttpsProbe | str:
    """The request to send next, or else the fault. One path that reaches a route is enough."""
    asked = [(probe, move.world.results(probe)) for probe in probes]
    if any(answers and not _fault(answers[-1], expected) for _, answers in asked):
        return ""
    first, answers = asked[0]
    untried = [probe for probe, others in asked if not others]
    if untried and (not answers or answers[-1].unrouted):
        return untried[0]
    # After a write the proxy may be behind. An address that gives no answer at all is not made to wait for.
    patient = move.entry in move.world.memory.changed and answers[-1].status and move.routes
    if len(answers) < (evidence.TRIES_AFTER_WRITE if patient else 2):
        return first
    return f"https://{first.hostname}{first.path} at {first.address} {_fault(answers[-1], expected)}"


def _fault(answer: Answer, expected: list[str]) -> str:
    if answer.status is None:
        return "gives no answer"
    if answer.fingerprint not in expected:
        return "is served with another certificate than its listener's"
    return "reaches no route" if answer.unrouted else ""


def on_set(move: Move) -> Verdict | Wait:
    return look(move, move.live_target, told_apart=move.record.probed and not move.record.alike)


def was_probed(move: Move) -> bool:
    verdict = on_set(move) if move.settled else None
    return isinstance(verdict, Verdict) and verdict.probed
