"""Which Secret each slot names: the source's own, or a copy. A new name is the way to have the operator roll."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from certshift.certs.material import signed_by, stored_certificates, to_pem
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, describe, dig, encode_data
from certshift.kube.writes import Create, Patch, Write, manifest
from certshift.planning import Act, Hold, Pending, Reason, Wait
from certshift.planning.records import made_for, name_taken
from certshift.valkey.contents import Contents, Slots, distrust, loadout_of, read_contents
from certshift.valkey.evidence import accepted, all_reached, handshakes
from certshift.valkey.kinds import MADE_FOR_LABEL, MADE_SECRET
from certshift.valkey.view import ValkeyView
from certshift.values import short_hash


@dataclass(frozen=True)
class Mounts:
    names: Mapping[str, str]
    copies: Sequence[Write]


def plan_mounts(seen: ValkeyView, slots: Slots, *, reloading: bool) -> Mounts | Wait | Hold:
    digest = _digest(slots.values())
    names: dict[str, str] = {}
    copies: list[Write] = []
    for slot, contents in slots.items():
        copy = f"{seen.intent.certificate_name(slot)}-{digest}"
        namespace, own = contents.place
        copied = contents.composed or namespace != seen.namespace
        if not copied and not reloading:
            stale = slot == "server" and own in seen.in_use and _is_stale(seen, slots, own)
            if isinstance(stale, Wait):
                return stale
            copied = stale or seen.names.get(slot) == copy
        names[slot] = copy if copied else own
        if copied:
            live = seen.secret(copy)
            if live is None:
                copies.append(Create(SECRET, _copy(seen, copy, contents)))
            elif seen.names.get(slot) != copy and (taken := name_taken(live, seen.world.stack)):
                return taken
    return Mounts(names, copies)


def _digest(contents: Iterable[Contents]) -> str:
    return short_hash("".join(to_pem((*each.chain, *each.roots)).decode() for each in contents))


def restore_copy(seen: ValkeyView, goal: Contents) -> Act | None:
    """A deleted copy that the object names. Its name has a digest, which tells what it was made of."""
    name, prefix = seen.names.get("server", ""), f"{seen.intent.certificate_name('server')}-"
    if seen.server_secret or not name.startswith(prefix):
        return None
    made = made_for(MADE_FOR_LABEL, seen.intent.prefix, MADE_SECRET, seen.namespace, seen.world)
    secrets = filter(None, (*made, *map(seen.secret, sorted(seen.in_use | seen.spared))))
    read = (read_contents("server", secret, (), seen.world.now) for secret in secrets)
    known = [goal, *(each for each in read if isinstance(each, Contents))]
    trusts = {tuple(dict.fromkeys((*one.roots, *other.roots))) for one in known for other in known}
    for contents in (replace(each, roots=roots) for each in known for roots in trusts):
        if prefix + _digest([contents]) == name:
            return Act("RestoringSecret", f"Writing Secret {name} again", [Create(SECRET, _copy(seen, name, contents))])
    return None


def _copy(seen: ValkeyView, name: str, contents: Contents) -> Obj:
    metadata = {"labels": seen.intent.labels(seen.world.stack)}
    type_ = "kubernetes.io/tls" if contents.chain else "Opaque"
    return manifest(SECRET, seen.namespace, name, metadata, type=type_, immutable=True, data=contents.data())


def _is_stale(seen: ValkeyView, slots: Slots, own: str) -> bool | Wait:
    """Whether some node started from this Secret before its contents changed."""
    if seen.names.get("server") != own:
        return True
    if seen.unsettled:
        return False
    recorded, now = seen.record.loaded if seen.record else None, loadout_of(slots)
    if recorded and recorded.roots != now.roots:
        return True
    answers, leaf = handshakes(seen, slots), slots["server"].chain[0]
    if answers.wait:
        return answers.wait
    if any(result.served[0] != leaf for _, result in answers.results):
        return True
    if not answers.why_not and not seen.intent.spec.probe.address:
        return bool(recorded and recorded.chains[1:] != now.chains[1:])
    return recorded != now if recorded else started_before(seen, leaf.not_valid_before_utc)


def started_before(seen: ValkeyView, moment: datetime) -> bool:
    states = (each for pod in seen.pods for each in dig(pod, "status", "containerStatuses") or [])
    starts = (dig(each, "state", "running", "startedAt") for each in states if each["name"] == "server")
    return any(start and datetime.fromisoformat(start) < moment for start in starts)


def on_a_bridge(seen: ValkeyView) -> bool:
    return len(stored_certificates(seen.server_secret, "ca.crt")) > 1


def bridged(seen: ValkeyView, slots: Slots) -> Slots:
    """The next stop on the way to another root: the old leaf with both roots, and then the new one with both."""
    secret = seen.server_secret
    present = secret and read_contents("server", secret, (), seen.world.now)
    if not isinstance(present, Contents) or len(slots) > 1:
        return slots
    goal = slots["server"]
    both = tuple(dict.fromkeys((*goal.roots, *present.roots)))
    running = loadout_of({"server": present})
    stops = ({"server": each} for each in (goal, replace(goal, roots=both), replace(present, roots=both)))
    return next((stop for stop in stops if not distrust(running, loadout_of(stop), seen.world.now)), slots)


def fill_in_place(seen: ValkeyView, name: str, goal: Contents) -> Pending | None:
    """The next write to the Secret that the nodes mount and reload. A leaf goes in only once all of them accept it."""
    secret = seen.secret(name)
    if secret is None:
        restored = _copy(seen, name, goal) | {"immutable": False}
        return Act("RestoringSecret", f"Writing Secret {name} again", [Create(SECRET, restored)])
    chain = stored_certificates(secret, "tls.crt")
    same_signer = bool(chain) and len(goal.chain) > 1 and signed_by(chain[0], goal.chain[1])
    if stored_certificates(secret, "ca.crt") != goal.roots:
        data = goal.data() if same_signer else encode_data({"ca.crt": to_pem(goal.roots)})
        return Act(
            "WideningTrust", f"Putting both roots in {describe(secret)}", [Patch(SECRET, secret, {"data": data})]
        )
    if chain == goal.chain:
        return None
    if not same_signer:
        if seen.unsettled:
            return Wait(Reason.ROLLING_OUT, f"{seen} is not settled: {seen.unsettled}")
        if step := all_reached(seen, accepted(handshakes(seen, {"server": goal}))):
            return step
    write = Patch(SECRET, secret, {"data": goal.data()})
    return Act("MovingLeaf", f"Putting the new certificate in {describe(secret)}", [write])
