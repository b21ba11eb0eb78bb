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
    expected, by_path = evidence.fingerprints(move, listener), _probes(move, listener)
    if not by_path[0]:
        return Verdict(False, f"{BY_STATUS.words}, as {move.view.parent} has no address")
    verdicts = [_at_one_address(move, probes, expected) for probes in zip(*by_path, strict=True)]
    if again := [each for each in verdicts if isinstance(each, HttpsProbe)]:
        return Wait(Reason.PROBING, f"asking https://{move.hostname} how it answers now", again)
    if fault := next(filter(None, verdicts), ""):
        return Verdict(False, f"{BY_STATUS.words}, as {fault}")
    alike = "Real requests are answered, but none could tell this listener from the old one"
    return Verdict(True, "A real request confirmed it" if told_apart else alike)


def _probes(move: Move, listener: Listener | None) -> list[list[HttpsProbe]]:
    """By path, and then by address."""
    # The requests that have just confirmed a move need not be sent again.
    just_moved = move.settled and move.world.memory.changed.get(move.entry) == Reason.MOVED
    occasion = evidence.SETTLED if just_moved else f"at rest {evidence.fingerprints(move, listener)}"
    return [evidence.probes_for(move, move.probe_hostname, path, occasion) for path in evidence.paths(move)]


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


def on_gateway(move: Move) -> Verdict | Wait:
    """The record of a return goes with the set, so this rests on what a return can show.

    Behind a guard, or on a shared listener whose Secret the set used too, a proxy that kept the set answers alike.
    """
    listener = move.source_listener
    verdict = look(move, listener)
    if isinstance(verdict, Wait) or not verdict.probed or listener is None:
        return verdict
    answers = (
        each for probes in _probes(move, listener) for probe in probes for each in move.world.results(probe)[-1:]
    )
    same_secret = move.shared and not set(listener.secrets).isdisjoint(move.target.secrets)
    alike = same_secret or any(each.status in evidence.GUARDED for each in answers)
    return Verdict(True, "Real requests are answered, but none could tell it from a ListenerSet") if alike else verdict


def was_probed(move: Move) -> bool:
    verdict = on_set(move) if move.settled else None
    return isinstance(verdict, Verdict) and verdict.probed
