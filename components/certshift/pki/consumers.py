"""Asking everything that depends on a private CA whether it has loaded the present phase."""

from certshift.certs.kinds import CA_SECRET_SUFFIX, CERTIFICATE, CLUSTER_ISSUER, GROUP
from certshift.certs.material import stored_certificate
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, describe, dig, name_of, namespace_of
from certshift.pki.authority import Authority, Consumer, Loaded, follow_signer
from certshift.pki.ca_setup import Ca
from certshift.planning import Act, Commit, Entry, Hold, Pending, Wait, World
from certshift.planning.steps import together


def certificates_of(name: str, world: World) -> list[Obj]:
    """Every Certificate that names the ClusterIssuer."""
    return [
        certificate
        for certificate in world.cluster.list(CERTIFICATE)
        if (ref := dig(certificate, "spec", "issuerRef"))
        and (ref.get("group") or GROUP, ref.get("kind"), ref["name"]) == (GROUP, CLUSTER_ISSUER.name, name)
    ]


def ask_consumers(ca: Ca, authority: Authority) -> Loaded | Pending:
    world, name = ca.world, ca.objects.name
    answers = [
        (intent, _unless_held(world.rotation_steps[intent.section](intent, authority, world), intent.entry, world))
        for intent in world.intents
        if isinstance(intent, Consumer) and any(ref.made_by and ref.name == name for ref in intent.issuer_refs())
    ]
    if behind := [(str(intent.entry), step) for intent, step in answers if not isinstance(step, Loaded)]:
        return _combine(behind, authority)
    loaded = [answer for _, answer in answers if isinstance(answer, Loaded)]
    # This stack's label is not enough: an entry that has left the stack leaves its certificates in use.
    covered = {_place(obj) for intent, _ in answers for obj in intent.manifests() if obj["kind"] == CERTIFICATE.name}
    covered |= {place for answer in loaded for place in answer.certificates}
    signers = _issuers_sharing_a_key(ca)
    others = [found for each in signers for found in certificates_of(each, world) if _place(found) not in covered]
    if step := _etcdadm_refusal(others, authority, world) or _follow_others(ca, authority, others, signers):
        return step
    return Loaded(bool(loaded) and not others and all(answer.probed for answer in loaded))


def _issuers_sharing_a_key(ca: Ca) -> dict[str, str]:
    """The CA's ClusterIssuer and any other with one of its intermediates, such as an alias, each with that Secret."""
    keys = [ca.objects.intermediate_name(generation) for generation in (ca.record.generations if ca.record else ())]
    found = {name_of(each): dig(each, "spec", "ca", "secretName") for each in ca.world.cluster.list(CLUSTER_ISSUER)}
    return {name: key for name, key in found.items() if key in keys}


def _follow_others(ca: Ca, authority: Authority, others: list[Obj], signers: dict[str, str]) -> Pending | None:
    if not others or ca.spec.other_certificates == "ignore":
        return None
    if ca.spec.other_certificates == "hold":
        return _unknown_consumers(others, authority)
    for found in others:
        issuer = found["spec"]["issuerRef"]["name"]
        if signers[issuer] != signers[ca.objects.name]:
            return Hold(
                "UnknownConsumers",
                f"ClusterIssuer {issuer} signs {describe(found)} with Secret {signers[issuer]}, which the rotation "
                "would delete",
                f"add an entry for its cluster, or have that issuer sign with Secret {signers[ca.objects.name]}",
            )
    steps = ((describe(found), follow_signer(found, authority, ca.intent.entry, ca.world)) for found in others)
    behind = [(who, step) for who, step in steps if step]
    return _combine(behind, authority) if behind else None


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
    if act := together(step for _, step in steps if isinstance(step, Act)):
        return act
    waits = [(who, step) for who, step in steps if isinstance(step, Wait)]
    if waits:
        (who, first), more = waits[0], f" (and {len(waits) - 1} more)" if len(waits) > 1 else ""
        probes = [probe for _, wait in waits for probe in wait.probes]
        return Wait("ConsumerPending", f"phase {authority.phase} waits for {who}{more}: {first.message}", probes)
    who, hold = steps[0]
    if isinstance(hold, Commit):
        return Commit(hold.reason, f"Phase {authority.phase} waits for the commit of {who}.")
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
