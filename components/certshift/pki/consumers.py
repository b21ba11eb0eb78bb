"""Asking everything that depends on a private CA whether it has loaded the present phase."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from certshift.certs.kinds import CA_SECRET_SUFFIX, CERTIFICATE, CLUSTER_ISSUER, GROUP
from certshift.certs.material import stored_certificate
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, describe, dig, labels_of, name_of, namespace_of
from certshift.pki.authority import (
    Answer,
    Authority,
    Behind,
    Loaded,
    Place,
    follow_signer,
    issuers_of,
    names_issuer,
)
from certshift.pki.ca_model import CaLoaded, CaRecord
from certshift.pki.ca_setup import Ca
from certshift.planning import Act, Commit, Entry, Hold, Pending, Wait, World
from certshift.planning.records import STACK_LABEL
from certshift.planning.steps import together

_NAMED = 5


class Lag(NamedTuple):
    who: str
    step: Pending


@dataclass(frozen=True)
class Poll:
    """The answers of this stack's entries."""

    lags: Sequence[Lag]
    certificates: set[Place]
    """Those that the entries answer for."""
    probed: bool


def certificates_of(name: str, world: World) -> list[Obj]:
    """Every Certificate that names the ClusterIssuer."""
    return [
        certificate
        for certificate in world.cluster.list(CERTIFICATE)
        if (ref := dig(certificate, "spec", "issuerRef"))
        and (ref.get("group") or GROUP, ref.get("kind"), ref["name"]) == (GROUP, CLUSTER_ISSUER.name, name)
    ]


def poll_entries(authority: Authority, world: World) -> Poll:
    lags: list[Lag] = []
    covered: set[Place] = set()
    probed = []
    for intent in world.intents:
        if not any(names_issuer(ref, authority.ref.name) for ref in issuers_of(intent)):
            continue
        found: Answer = world.rotation_steps[intent.section](intent, authority, world)
        said = found if isinstance(found, Loaded | Behind) else Behind([found])
        # This stack's label is not enough: an entry that has left the stack leaves its certificates in use.
        covered.update(said.certificates, (_place(o) for o in intent.manifests() if o["kind"] == CERTIFICATE.name))
        if isinstance(said, Loaded):
            probed.append(said.probed)
        else:
            lags += [Lag(str(intent.entry), _unless_held(step, intent.entry, world)) for step in said.steps]
    return Poll(lags, covered, bool(probed) and all(probed))


def ask_consumers(ca: Ca, authority: Authority) -> tuple[Loaded | Pending, str]:
    """The next step, and for preview all that is known to hold the rotation."""
    poll, signers = poll_entries(authority, ca.world), _issuers_sharing_a_key(ca, authority)
    others = [
        found for each in signers for found in certificates_of(each, ca.world) if _place(found) not in poll.certificates
    ]
    lags = [*poll.lags, *_others_behind(ca, authority, others, signers)]
    return (combine(lags, authority), blockers(lags)) if lags else (Loaded(poll.probed and not others), "")


def foresee(ca: Ca, now: Authority, begun: CaRecord) -> str:
    """The blockers of a rotation that has not begun."""
    coming = replace(now, record=begun.model_copy(update={"phase": "widen"}))
    return ask_consumers(ca, replace(coming, new_root=None, latest_root="") if begun.root_changes else coming)[1]


def _issuers_sharing_a_key(ca: Ca, authority: Authority) -> dict[str, str]:
    """The CA's ClusterIssuer and any other with one of its intermediates, such as an alias, each with that Secret."""
    keys = [ca.objects.intermediate_name(generation) for generation in authority.record.generations]
    found = {name_of(each): dig(each, "spec", "ca", "secretName") for each in ca.world.cluster.list(CLUSTER_ISSUER)}
    own = {ca.objects.name: ca.objects.intermediate_name(authority.record.signer)}
    return {name: key for name, key in found.items() if key in keys} | own


def _others_behind(ca: Ca, authority: Authority, others: list[Obj], signers: dict[str, str]) -> Iterator[Lag]:
    """Certificates that belong to no entry of this stack."""
    world, rule = ca.world, ca.spec.other_certificates
    unknown: list[Obj] = []
    stacks: dict[str, Obj] = {}
    for found in others:
        stack = labels_of(found).get(STACK_LABEL, world.stack)
        vouched = authority.is_vouched(_vouch_name(found)) or authority.is_vouched(f"stack/{stack}")
        if refusal := _etcdadm_refusal(found, authority, world):
            yield Lag("", refusal)
        elif stack != world.stack and CaLoaded.read(found) == CaLoaded(step=authority.step):
            continue
        elif stack != world.stack and not vouched and (authority.root_changes or rule == "hold"):
            stacks[stack] = found
        elif rule == "hold" and not vouched:
            # On the way back, whatever had moved has moved back already.
            unknown += [] if authority.record.returning and authority.phase == "narrow" else [found]
        elif rule != "ignore" and (step := _follow(ca, found, authority, signers)):
            yield Lag(describe(found), step)
    yield from (Lag(f"the stack {stack}", _other_stack(stack, found, authority)) for stack, found in stacks.items())
    if unknown:
        yield Lag("", _unknown_consumers(unknown, authority))


def _follow(ca: Ca, certificate: Obj, authority: Authority, signers: dict[str, str]) -> Pending | None:
    issuer = certificate["spec"]["issuerRef"]["name"]
    if signers[issuer] == signers[ca.objects.name]:
        return follow_signer(certificate, authority, ca.intent.entry, ca.world)
    return Hold(
        "UnknownConsumers",
        f"ClusterIssuer {issuer} signs it with Secret {signers[issuer]}, which the rotation would delete",
        f"add an entry for its cluster, or have that issuer sign with Secret {signers[ca.objects.name]}",
    )


def _place(obj: Obj) -> Place:
    return namespace_of(obj), name_of(obj)


def _vouch_name(certificate: Obj) -> str:
    return "/".join(("certificate", *_place(certificate)))


def _etcdadm_refusal(certificate: Obj, authority: Authority, world: World) -> Hold | None:
    """No setting lets a rotation reissue the CA of an etcdadm cluster. Going back needs no reissue, and passes."""
    name = certificate["spec"]["secretName"]
    if not name.endswith(CA_SECRET_SUFFIX):
        return None
    stored = stored_certificate(world.cluster.get(SECRET, namespace_of(certificate), name))
    if (authority.root_changes and authority.phase == "widen") or not (stored and authority.signed(stored)):
        return Hold(
            "CARotationRefused",
            f"{describe(certificate)} is the CA of an etcdadm cluster, and neither etcdadm nor the control plane can "
            "follow a change of it",
            "set the generation back; to rotate, first delete that Certificate and keep its Secret",
        )
    return None


def _unless_held(step: Pending, entry: Entry, world: World) -> Pending:
    """A consumer whose own planner has given up will not load anything, so waiting for it cannot end."""
    last = world.last_decision(entry)
    if isinstance(step, Wait) and not step.probes and last and isinstance(last.step, Hold | Commit):
        return last.step
    return step


def _holds(lags: Sequence[Lag]) -> dict[Hold, str]:
    """Each with those whom it holds. All the apps of a gateway give the same one."""
    held: dict[Hold, dict[str, None]] = {}
    for who, step in lags:
        if isinstance(step, Hold):
            held.setdefault(step, {})[who] = None
    return {hold: _first_of(list(whom)) for hold, whom in held.items()}


def _first_of(names: Sequence[str]) -> str:
    return names[0] + (f" (and {len(names) - 1} more)" if len(names) > 1 else "")


def blockers(lags: Sequence[Lag]) -> str:
    lines = [f"{who} ({hold.reason}): {hold.message}".lstrip() for hold, who in _holds(lags).items()]
    numbered = " ".join(f"({number}) {line}" for number, line in enumerate(lines, 1))
    return f"It will be held until each of these is dealt with: {numbered}" if lines else ""


def combine(lags: Sequence[Lag], authority: Authority) -> Pending:
    """One step for all. Those that can go on do so before a hold is reported."""
    if act := together(step for _, step in lags if isinstance(step, Act)):
        return act
    holds, phase = _holds(lags), authority.phase
    if waits := [(who, step) for who, step in lags if isinstance(step, Wait)]:
        probes = [probe for _, wait in waits for probe in wait.probes]
        who = _first_of(list(dict.fromkeys(who for who, _ in waits)))
        message = f"phase {phase} waits for {who}: {waits[0][1].message}"
        return Wait("ConsumerPending", f"{message}. {blockers(lags)}" if holds else message, probes)
    if not holds:
        return Commit(lags[0].step.reason, f"Phase {phase} waits for the commit of {lags[0].who}.")
    first, who = next(iter(holds.items()))
    if len(holds) == 1:
        return Hold(first.reason, f"Phase {phase} is held{f' by {who}' if who else ''}: {first.cause}", first.fix)
    numbered = list(enumerate(holds.items(), 1))
    causes = (f"({number}) {f'{who}: ' if who else ''}{hold.cause.rstrip('.')}" for number, (hold, who) in numbered)
    fixes = (f"({number}) {hold.fix.rstrip('.')}" for number, (hold, _) in numbered)
    return Hold(first.reason, f"Phase {phase} is held for {len(holds)} causes: {'. '.join(causes)}", ". ".join(fixes))


def _other_stack(stack: str, certificate: Obj, authority: Authority) -> Hold:
    return Hold(
        "OtherStackBehind",
        f"It uses {authority.ref} for {describe(certificate)}, and has not reported that it has loaded this phase",
        "run `pulumi up` there and then here again, once for each phase; or, if its users trust both roots by other "
        f"means, {authority.vouching(f'stack/{stack}')}",
    )


def _unknown_consumers(certificates: list[Obj], authority: Authority) -> Hold:
    names = ", ".join("/".join(_place(found)) for found in certificates[:_NAMED])
    more = f" and {len(certificates) - _NAMED} more" if len(certificates) > _NAMED else ""
    return Hold(
        "UnknownConsumers",
        f"{authority.ref} also signs Certificates that belong to no entry of this stack ({names}{more}), and certshift "
        "cannot see what their users have loaded",
        f"add entries for them; or, once their users trust both roots, "
        f"{authority.vouching(*map(_vouch_name, certificates[:_NAMED]))}, and pace their reloading with stopAfter",
    )
