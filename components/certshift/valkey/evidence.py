"""What real connections to the pods show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from certshift.certs.material import dns_names, fingerprint, to_pem
from certshift.kube.kinds import SECRET
from certshift.kube.objects import name_of
from certshift.pki.authority import Authority
from certshift.planning import Hold, Reason, Wait
from certshift.probes.reach import Endpoint
from certshift.probes.tls import CLIENT_REFUSED, TlsResult
from certshift.probes.valkey import ValkeyProbe
from certshift.probes.verdict import Verdict, all_of, is_out_of_reach
from certshift.valkey.contents import Slots, peer_of, trust_of
from certshift.valkey.kinds import PORT
from certshift.valkey.view import ValkeyView


@dataclass(frozen=True)
class Answers:
    """The latest answer or refusal of each server that was reached."""

    results: Sequence[tuple[ValkeyProbe, TlsResult]]
    why_not: str = ""
    """Why some server was not reached."""
    wait: Wait | None = None
    """Set while some server has yet to answer as it must."""

    def expect(self, good: Callable[[TlsResult], bool], reason: str, words: str) -> "Answers":
        behind = [(probe, result) for probe, result in self.results if not good(result)]
        if self.wait or not behind:
            return self
        probe, result = behind[0]
        message = f"{probe.endpoint} {words}" + (f": {result.detail}" if result.detail else "")
        return replace(self, wait=Wait(reason, message, [probe for probe, _ in behind]))


def probes_each_pod(seen: ValkeyView) -> bool:
    return not (seen.intent.spec.probe.status_only or seen.intent.spec.probe.address)


def handshakes(seen: ValkeyView, slots: Slots, client: tuple[str, str] | None = None, epoch: str = "") -> Answers:
    """Connect to each ready pod as a node with these Secrets would, or with another client certificate."""
    settings, namespace = seen.intent.spec.probe, seen.namespace
    if settings.status_only:
        return Answers((), "probe.statusOnly is set")
    places = [(Endpoint(settings, namespace, PORT, name_of(pod)), pod["metadata"]["uid"]) for pod in seen.ready_pods]
    if settings.address:
        places = [(Endpoint(settings, namespace, PORT), "".join(uid for _, uid in places))]
    if not places:
        return Answers((), "no ready pod was found")
    peer, name = peer_of(slots), seen.intent.server_name(seen.spec)
    if not seen.intent.is_cluster:
        # No name is prescribed for a standalone node.
        name = next(iter(dns_names(slots["server"].chain[0])), name).replace("*", "any")
    epoch += fingerprint(slots["server"].chain[0]) + fingerprint(peer.chain[0])
    roots = to_pem(trust_of(slots).roots)
    probes = [ValkeyProbe(place, name, client or peer.place, roots=roots, epoch=epoch + uid) for place, uid in places]
    return _gather(seen, probes)


def _gather(seen: ValkeyView, probes: Sequence[ValkeyProbe]) -> Answers:
    results, waiting, why_not = [], [], ""
    for probe in probes:
        history = seen.world.results(probe)
        if history and history[-1].outcome in ("answered", "refused"):
            results.append((probe, history[-1]))
        elif is_out_of_reach(history):
            why_not = why_not or history[-1].detail
        else:
            waiting.append(probe)
    if not waiting:
        return Answers(results, why_not)
    history = seen.world.results(waiting[0])
    cause = f": {history[-1].detail}" if history else ""
    return Answers((), wait=Wait(Reason.PROBING, f"connecting to {waiting[0].endpoint}{cause}", waiting))


def serving(seen: ValkeyView, slots: Slots) -> Answers:
    """Wait until every server that can be reached presents the Secret's certificate, and answers."""
    answers, leaf = handshakes(seen, slots), slots["server"].chain[0]
    answers = answers.expect(lambda result: result.served[0] == leaf, "ReloadPending", "serves an earlier certificate")
    return answers.expect(lambda result: result.answered, "ProbeRefused", "does not answer over TLS")


def accepted(answers: Answers) -> Answers:
    return answers.expect(lambda result: result.answered, "TrustPending", "has not loaded both roots")


def _turned_away(answers: Answers) -> Answers:
    return answers.expect(lambda result: result.reason in CLIENT_REFUSED, "TrustPending", "trusts the old root")


def trust_loaded(seen: ValkeyView, slots: Slots, authority: Authority) -> Verdict | Wait:
    """During a change of root, wait until every server lets in just the clients that the phase says."""
    old = _turned_away if authority.phase == "narrow" else accepted
    # Both witnesses are tried at once, since a preview runs only a few rounds of probes.
    found = [
        judge(handshakes(seen, slots, witness, authority.epoch))
        for witness, judge in ((authority.new_witness, accepted), (authority.old_witness, old))
        if witness and seen.world.cluster.get(SECRET, *witness)
    ]
    return all_of(each.wait or Verdict(not each.why_not, each.why_not) for each in found) if found else Verdict(True)


def all_reached(seen: ValkeyView, answers: Answers) -> Wait | Hold | None:
    return answers.wait or (probe_needed(seen, answers.why_not) if answers.why_not else None)


def probe_needed(seen: ValkeyView, why_not: str) -> Hold:
    return Hold(
        "ProbeNeeded",
        f"Only a connection can show which roots the pods of {seen} have reloaded, and none gets through: {why_not}",
        "let the probe reach the pods, or set `probe: {statusOnly: true}` to rotate by restarting them",
    )
