"""Replacing a cluster's CAs: reissue from the top down, then restart.

The operator offers no overlap of two roots, and a server never reloads the trust of its outgoing connections. So a
change of root breaks calls until the restart ends, and is held until the stack file allows that.
"""

from datetime import datetime

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import Material, chain_fault, fingerprint
from certshift.kube.objects import annotations_of, describe, dig, name_of
from certshift.kube.writes import Patch
from certshift.pki.certificates import issued_leaf, reissue
from certshift.planning import Act, Hold, Pending, Reason, Wait
from certshift.planning.steps import together
from certshift.temporal import rules
from certshift.temporal.hierarchy import TEMPORAL_CLUSTER, Member
from certshift.temporal.view import RESTART_ANNOTATION, CaRecord, View
from certshift.values import parse_duration


def begin(view: View) -> Pending | None:
    """Write down what must be replaced. It comes before any change to the spec, which may itself replace the root."""
    root = view.material(view.present.root) if view.present.features and view.wanted.features else None
    if root is None:
        return None
    spec, record = view.intent.spec, view.record
    if spec.generation < record.generation or spec.intermediate_generation < record.intermediate_generation:
        return Hold(
            "GenerationLowered",
            f"{view} is at a later generation than the stack file, and the earlier keys are gone",
            f"set generation: {record.generation} and intermediateGeneration: {record.intermediate_generation}",
        )
    middle = [found for each in view.present.features if (found := view.material(view.present.intermediate(each)))]
    why, retired = _why_root_changes(root, middle, record, view), set(record.retired)
    if why and (hold := _window_hold(why, view)):
        return hold
    if spec.generation > record.generation or _spec_renews(root, view):
        retired.add(root.fingerprint)
    if why or spec.intermediate_generation > record.intermediate_generation:
        retired.update(each.fingerprint for each in middle)
    if not retired:
        strays = (_stray(member, root, record, view) for member in view.present.members)
        retired.update(found.fingerprint for found in strays if found)
    wanted = CaRecord(
        generation=spec.generation,
        intermediate_generation=spec.intermediate_generation,
        retired=tuple(sorted(retired)),
        changes_root=record.changes_root or bool(why),
    )
    if wanted == record:
        return None
    if wanted.changes_root:
        return view.note(wanted, Reason.ROOT_CHANGE_BEGUN, f"Beginning to move {view} to a new root")
    return view.note(wanted, Reason.ROTATION_BEGUN, "Beginning to replace certificates under the same root")


def reissue_and_restart(view: View) -> Pending | None:
    """Also the plain wait for the operator's Certificates, when there is nothing to replace."""
    record, everyone = view.record, members(view)
    for tiers in ((rules.ROOT,), (rules.INTERMEDIATES,), (rules.INTERNODE, rules.FRONTEND, rules.CLIENTS)):
        if step := together(_renew(member, record, view) for member in everyone if member.tier in tiers):
            return step
    if not record.retired or view.live is None:
        return None
    if annotations_of(view.live).get(RESTART_ANNOTATION) != record.restart_token:
        changes = {"metadata": {"annotations": {RESTART_ANNOTATION: record.restart_token}}}
        return Act("Restarting", f"Restarting the pods of {view}", [Patch(TEMPORAL_CLUSTER, view.live, changes)])
    closed = record.model_copy(update={"retired": (), "changes_root": False})
    return view.note(closed, "Reissued", "Every certificate is replaced")


def members(view: View) -> list[Member]:
    """Those of the live spec, and the certificates of all TemporalClusterClients, whoever made them."""
    hierarchy, prefix = view.present, f"{view.intent.name}-"
    known = hierarchy.members
    if not hierarchy.has("frontend"):
        return known
    names = {member.certificate for member in known}
    for certificate in view.world.cluster.list(CERTIFICATE, view.namespace):
        client = hierarchy.client(name_of(certificate).removeprefix(prefix))
        written = dig(certificate, "spec", "secretName"), dig(certificate, "spec", "issuerRef", "name")
        is_clients = name_of(certificate) == client.certificate and written == (client.secret, client.issuer)
        if is_clients and client.certificate not in names:
            known.append(client)
    return known


def _window_hold(why: str, view: View) -> Hold | None:
    cause = f"{why}. {view} cannot trust two roots, so calls fail from the reissue until every pod and caller restarts"
    fix = f"plan a window, and set {view.disruption.setting} on {view.intent.entry} for it"
    return view.disruption.hold("RootChangeNeedsWindow", cause, fix)


def _why_root_changes(root: Material, middle: list[Material], record: CaRecord, view: View) -> str:
    """Empty once the pods' trust has begun to move, since from then on only going forward mends the cluster."""
    if not record.changes_root and (replaced := _root_was_replaced(root, middle, view)):
        return replaced
    if view.intent.spec.generation > record.generation:
        return "generation was raised, which replaces the root"
    if _spec_renews(root, view):
        return "The new rootCACertificate or renewBefore makes cert-manager replace the root"
    if record.changes_root:
        untouched = all(each.fingerprint in record.retired for each in middle)
        return "A change of root was begun" if untouched else ""
    return ""


def _root_was_replaced(root: Material, middle: list[Material], view: View) -> str:
    """By cert-manager: at its renewal, or because the Secret was deleted, and the record of its generation with it."""
    born = root.leaf.not_valid_before_utc
    servers = filter(None, (view.material(view.present.server(each)) for each in view.present.features))
    earlier = [each for each in servers if each.leaf.not_valid_before_utc < born]
    left_behind = [each for each in (*middle, *earlier) if each.ca != (root.leaf,)]
    if not left_behind:
        return ""
    secret = view.secret(view.present.root.secret) or {}
    made = dig(secret, "metadata", "creationTimestamp")
    if made and datetime.fromisoformat(made) > max(each.leaf.not_valid_before_utc for each in left_behind):
        return (
            f"The root in use was lost: {describe(secret)} was made anew on {born:%F}. Unless that Secret is restored "
            "from a backup, the cluster must move to the new root"
        )
    return (
        f"The root was renewed on {born:%F} with a new key, and the cluster will split when an intermediate is next "
        "renewed"
    )


def _spec_renews(root: Material, view: View) -> bool:
    before, after = view.present, view.wanted
    if before.root.life != after.root.life:
        return True
    old, new = (rules.lead_time(each.mtls, each.root.life) for each in (before, after))
    return new > old and view.world.now >= root.leaf.not_valid_after_utc - new


def _stray(member: Member, root: Material, record: CaRecord, view: View) -> Material | None:
    """The member's contents, if they must be replaced. cert-manager never checks who signed a Secret."""
    found = view.material(member)
    if found is None or any(fingerprint(each) in record.retired for each in found.chain):
        return found
    if member.parent is None:
        return None
    sound = found.ca == (root.leaf,) and not chain_fault(found.leaf, found.chain, found.ca, view.world.now)
    return None if sound else found


def _renew(member: Member, record: CaRecord, view: View) -> Pending | None:
    certificate = view.certificate(member.certificate)
    if certificate is None or "spec" not in certificate or not _is_current(certificate["spec"], member):
        what = f"Certificate {view.namespace}/{member.certificate}"
        return Wait("OperatorPending", f"the operator has not written {what} yet")
    issued = issued_leaf(certificate, view.intent.entry, view.world)
    if isinstance(issued, Wait | Hold):
        return issued
    root = view.material(view.present.root)
    if root and _stray(member, root, record, view):
        return reissue(certificate, "its CA is being replaced" if member.parent else "it is being replaced", view.world)
    return None


def _is_current(spec: dict[str, object], member: Member) -> bool:
    if member.tier == rules.CLIENTS:
        return True  # The operator may be slow to come back to a client's, and never does to a deleted client's.
    names = spec.get("dnsNames")
    same_names = isinstance(names, list) and set(member.dns_names) <= set(names)
    return same_names and ("duration" not in spec or parse_duration(str(spec["duration"])) == member.life)
