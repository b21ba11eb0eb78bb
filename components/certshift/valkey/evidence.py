"""What real connections to the pods show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from certshift.certs.material import dns_names, fingerprint, to_pem
from certshift.kube.kinds import SECRET
from certshift.kube.objects import name_of
from certshift.pki.authority import Authority
from certshift.planning import Hold, Reason, Wait
from certshift.probes.reach import Endpoint
from certshift.probes.tls import CLIENT_REFUSED, TlsResult
from certshift.probes.valkey import ValkeyProbe
from certshift.probes.verdict import is_out_of_reach
from certshift.valkey.contents import Slots, peer_of, trust_of
from certshift.valkey.kinds import PORT
from certshift.valkey.observed import Observed


@dataclass(frozen=True)
class Answers:
    """The latest answer or refusal of each server that was reached."""

    results: Sequence[tuple[ValkeyProbe, TlsResult]]
    why_not: str = ""
    """Why some server was not reached."""

    def wait_unless(self, good: Callable[[TlsResult], bool], reason: str, words: str) -> Wait | None:
        behind = [(probe, result) for probe, result in self.results if not good(result)]
        if not behind:
            return None
        probe, result = behind[0]
        message = f"{probe.endpoint} {words}" + (f": {result.detail}" if result.detail else "")
        return Wait(reason, message, [probe for probe, _ in behind])


def probes_each_pod(seen: Observed) -> bool:
    return not (seen.intent.spec.probe.status_only or seen.intent.spec.probe.address)


def handshakes(seen: Observed, slots: Slots, client: tuple[str, str] | None = None, epoch: str = "") -> Answers | Wait:
    """Connect to each ready pod as a node with these Secrets would, or with another client certificate."""
    settings, namespace = seen.intent.spec.probe, seen.intent.namespace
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


def _gather(seen: Observed, probes: Sequence[ValkeyProbe]) -> Answers | Wait:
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
    return Wait(Reason.PROBING, f"connecting to {waiting[0].endpoint}{cause}", waiting)


def serving(seen: Observed, slots: Slots) -> Answers | Wait:
    """Wait until every server that can be reached presents the Secret's certificate, and answers."""
    answers, leaf = handshakes(seen, slots), slots["server"].chain[0]
    if isinstance(answers, Wait):
        return answers
    return (
        answers.wait_unless(lambda result: result.served[0] == leaf, "ReloadPending", "serves an earlier certificate")
        or answers.wait_unless(lambda result: result.answered, "ProbeRefused", "does not answer over TLS")
        or answers
    )


def accepted(seen: Observed, slots: Slots, client: tuple[str, str] | None = None, epoch: str = "") -> Answers | Wait:
    answers = handshakes(seen, slots, client, epoch)
    if isinstance(answers, Wait):
        return answers
    return answers.wait_unless(lambda result: result.answered, "TrustPending", "has not loaded both roots") or answers


def trust_loaded(seen: Observed, slots: Slots, authority: Authority) -> Answers | Wait:
    """During a change of root, wait until every server lets in just the clients that the phase says."""
    found = []
    for witness, welcome in ((authority.new_witness, True), (authority.old_witness, authority.phase != "narrow")):
        if witness is None or seen.world.cluster.get(SECRET, *witness) is None:
            continue
        found.append((accepted if welcome else _turned_away)(seen, slots, (witness[0], witness[1]), authority.epoch))
    # Both witnesses are tried at once, since a preview runs only a few rounds of probes.
    if waits := [each for each in found if isinstance(each, Wait)]:
        return Wait(waits[0].reason, waits[0].message, [probe for wait in waits for probe in wait.probes])
    return Answers((), next((each.why_not for each in found if isinstance(each, Answers) and each.why_not), ""))


def probe_needed(seen: Observed, why_not: str) -> Hold:
    return Hold(
        "ProbeNeeded",
        f"Only a connection can show which roots the pods of {seen} have reloaded, and none gets through: {why_not}",
        "let the probe reach the pods, or set `probe: {statusOnly: true}` to rotate by restarting them",
    )


def _turned_away(seen: Observed, slots: Slots, client: tuple[str, str], epoch: str) -> Answers | Wait:
    answers = handshakes(seen, slots, client, epoch)
    if isinstance(answers, Wait):
        return answers
    refused = answers.wait_unless(lambda result: result.reason in CLIENT_REFUSED, "TrustPending", "trusts the old root")
    return refused or answers
