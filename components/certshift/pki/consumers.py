"""Asking everything that depends on a private CA whether it has loaded the present phase."""

from collections.abc import Iterable, Iterator

from certshift.etcd.rules import CA_SECRET_SUFFIX
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, describe, dig, labels_of, name_of, namespace_of
from certshift.pki.authority import Authority, Consumer, Loaded, stored_certificate
from certshift.pki.ca_setup import Ca, Pending
from certshift.pki.kinds import CERTIFICATE, CLUSTER_ISSUER, GROUP
from certshift.pki.leaves import follow_signer
from certshift.planning import Act, Entry, Hold, Intent, Wait, World
from certshift.planning.records import STACK_LABEL


def users_of(name: str, intents: Iterable[Intent]) -> Iterator[tuple[Entry, Consumer]]:
    for intent in intents:
        if isinstance(intent, Consumer) and any(ref.made_by and ref.name == name for ref in intent.issuer_refs()):
            yield intent.entry, intent


def certificates_of(name: str, world: World) -> list[Obj]:
    """Every Certificate that names the ClusterIssuer."""
    return [
        certificate
        for certificate in world.cluster.list(CERTIFICATE)
        if (ref := dig(certificate, "spec", "issuerRef"))
        and (ref.get("group") or GROUP, ref.get("kind"), ref["name"]) == (GROUP, CLUSTER_ISSUER.name, name)
    ]


def ask_consumers(ca: Ca, authority: Authority) -> Loaded | Pending:
    world = ca.world
    answers = [
        (str(entry), _unless_held(consumer.rotation_step(authority, world), entry, world))
        for entry, consumer in users_of(ca.objects.name, world.intents)
    ]
    loaded = [answer for _, answer in answers if isinstance(answer, Loaded)]
    if len(loaded) < len(answers):
        return _combine([(who, step) for who, step in answers if not isinstance(step, Loaded)], authority)
    covered = {place for answer in loaded for place in answer.certificates}
    rest = [found for found in certificates_of(ca.objects.name, world) if _place(found) not in covered]
    if refusal := _etcdadm_refusal(rest, authority, world):
        return refusal
    others = [found for found in rest if labels_of(found).get(STACK_LABEL) != world.stack]
    if others and ca.spec.other_certificates == "hold":
        return _unknown_consumers(others, authority)
    following = rest if ca.spec.other_certificates == "reissue" else [found for found in rest if found not in others]
    steps = [(describe(found), follow_signer(found, authority, ca.intent.entry, world)) for found in following]
    if behind := [(who, step) for who, step in steps if step]:
        return _combine(behind, authority)
    return Loaded(bool(loaded) and not others and all(answer.probed for answer in loaded))


def _place(obj: Obj) -> tuple[str, str]:
    return namespace_of(obj), name_of(obj)


def _etcdadm_refusal(certificates: list[Obj], authority: Authority, world: World) -> Hold | None:
    """No setting lets a rotation reissue the CA of an etcdadm cluster. Going back needs no reissue, and passes."""
    for found in certificates:
        name = found["spec"]["secretName"]
        if not name.endswith(CA_SECRET_SUFFIX):
            continue
        stored = stored_certificate(world.cluster.get(SECRET, namespace_of(found), name))
        if (authority.root_changes and authority.phase == "widen") or not (stored and authority.signed(stored)):
            return Hold(
                "CARotationRefused",
                f"{describe(found)} is the CA of an etcdadm cluster, and neither etcdadm nor the control plane can "
                "follow a change of it",
                "set the generation back; to rotate, first delete that Certificate and keep its Secret",
            )
    return None


def _unless_held(answer: Loaded | Pending, entry: Entry, world: World) -> Loaded | Pending:
    """A consumer whose own planner has given up will not load anything, so waiting for it cannot end."""
    last = world.last_decision(entry)
    if isinstance(answer, Wait) and not answer.probes and last and isinstance(last.step, Hold):
        return last.step
    return answer


def _combine(steps: list[tuple[str, Pending]], authority: Authority) -> Pending:
    """One step for all. Those that can go on do so before a hold is reported."""
    acts = [step for _, step in steps if isinstance(step, Act)]
    if acts:
        more = f", and {len(acts) - 1} more" if len(acts) > 1 else ""
        return Act(acts[0].reason, acts[0].message + more, [write for act in acts for write in act.writes])
    waits = [(who, step) for who, step in steps if isinstance(step, Wait)]
    if waits:
        (who, first), more = waits[0], f" (and {len(waits) - 1} more)" if len(waits) > 1 else ""
        probes = [probe for _, wait in waits for probe in wait.probes]
        return Wait("ConsumerPending", f"phase {authority.phase} waits for {who}{more}: {first.message}", probes)
    who, hold = steps[0]
    assert isinstance(hold, Hold)
    more = f" (and {len(steps) - 1} more)" if len(steps) > 1 else ""
    return Hold(hold.reason, f"Phase {authority.phase} is held by {who}{more}: {hold.cause}", hold.fix)


def _unknown_consumers(certificates: list[Obj], authority: Authority) -> Hold:
    names = ", ".join("/".join(_place(found)) for found in certificates[:5])
    more = f" and {len(certificates) - 5} more" if len(certificates) > 5 else ""
    return Hold(
        "UnknownConsumers",
        f"Phase {authority.phase} is held: {authority.ref} also signs Certificates that belong to no entry of this "
        f"stack ({names}{more}), and certshift cannot see what their users have loaded",
        "add entries for them; or pace them yourself with stopAfter, and set privateCA.otherCertificates to "
        "`reissue` or `ignore`",
    )
