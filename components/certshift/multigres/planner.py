"""Decisions for the `multigres` section: the issuer, `internalTLS`, the certificates, every shard, and a real call."""

from collections.abc import Iterator

from certshift.certs.kinds import CLUSTER_ISSUER
from certshift.kube.objects import dig, is_deleting
from certshift.multigres import checks, issuer, kinds, rollout
from certshift.multigres.model import MultigresIntent
from certshift.multigres.restarts import restart_step
from certshift.multigres.view import View, has_internal_tls
from certshift.pki.consent import tend
from certshift.pki.consumers import certificates_of
from certshift.planning import Commit, Decision, Done, Pending, Reason, Wait, World
from certshift.planning.records import deletion, is_ours


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(MultigresIntent):
        view = View(intent, world)
        yield tend(decide(view), view.disruption)


def decide(view: View) -> Decision:
    entry = view.intent.entry
    if hold := checks.refusal(view):
        doubts = checks.warnings(view) if hold.reason == Reason.DISRUPTION_NOT_ALLOWED and view.intent.issuer else ()
        return Decision(entry, hold, warnings=doubts)
    if not view.intent.spec.internal_tls:
        step = _switch(view) or rollout.mounts_pending(view) or rollout.rollout_pending(view)
        off = Done("MtlsOff", f"{view} runs without internal mTLS, as the stack file says; by status alone.")
        return Decision(entry, step or off)
    verdict = (
        issuer.issuer_step(view)
        or _unwell_before_switch(view)
        or _switch(view)
        or issuer.certificates_step(view)
        or rollout.mounts_pending(view)
        or restart_step(view)
        or rollout.rollout_pending(view)
        or rollout.verify(view)
    )
    if isinstance(verdict, Pending):
        preview = "" if isinstance(verdict, Commit) else view.with_writer(_preview(verdict, view))
        return Decision(entry, verdict, warnings=_warnings(view), preview=preview)
    seen = (
        f"{'The pooler' if view.intent.spec.probe.address else 'Each pooler'} answered a Status call as "
        f"{view.identity(kinds.POOLER)}, and refused a caller with no certificate."
    )
    return Decision(entry, view.mtls_on("internal", verdict, seen), verdict.probed, _details(view), _warnings(view))


def _switch(view: View) -> Pending | None:
    return view.intent.target.write(view.tls, Reason.SWITCHING, f"Writing the TLS fields of {view}", view.world)


def _unwell_before_switch(view: View) -> Wait | None:
    if view.live is None or has_internal_tls(view.live) or not dig(view.live, "status", "phase"):
        return None
    return rollout.unhealthy(view.live)


def _warnings(view: View) -> list[str]:
    found = checks.warnings(view)
    if has_internal_tls(view.live) and (cause := issuer.short_life(view)):
        found.append(f"{cause}. Move to a CA with more life left.")
    if dig(view.live, "spec", "certCommonName") and view.present_issuer != view.wanted_issuer:
        found.append(
            f"The public certificate {view.public_name} moves to ClusterIssuer {view.wanted_issuer} too, so PostgreSQL "
            "clients that verify it must trust that root."
        )
    return found


def _details(view: View) -> dict[str, object]:
    pooler = view.material(view.identity(kinds.POOLER))
    return {
        "serverName": view.identity(kinds.POOLER),
        "clientSecret": f"{view.namespace}/{view.identity(kinds.OPERATOR)}",
        "clusterIssuer": view.wanted_issuer,
        "expires": f"{pooler.leaf.not_valid_after_utc:%F}" if pooler else None,
    }


def _preview(step: Pending, view: View) -> str:
    rest = f"wait for every shard, and call each pooler as {view.identity(kinds.POOLER)}."
    if has_internal_tls(view.live):
        if step.reason in (Reason.SWITCHING, Reason.UPDATE_CLUSTER) and view.present_issuer == view.wanted_issuer:
            lost = f" (the public certificate {lost})" if (lost := checks.lost_public_names(view)) else ""
            return f"Change the spec of {view}, which may restart its pods{lost}, {rest}"
        if step.reason not in (Reason.REISSUING, Reason.ALIASING_ISSUER) and view.present_issuer == view.wanted_issuer:
            return ""
        chain = issuer.signing_chain(view)
        breaks = (
            " (the root changes, so queries fail meanwhile)" if not chain or issuer.leaves_root(view, chain[-1]) else ""
        )
        return f"Reissue the operator's certificates from {view.intent.issuer}, restart every pod{breaks}, {rest}"
    alias = f", make {kinds.DEFAULT_ISSUER} an alias of it" if view.intent.needs_alias(view.world) else ""
    change = "turn on internalTLS (queries fail while the pods roll)" if view.live else f"make {view}"
    return f"Wait until {view.intent.issuer} is Ready{alias}, {change}, wait for the operator's certificates, {rest}"


def remove(world: World) -> Iterator[Decision]:
    """mTLS stays on: only `internalTLS: false` turns it off."""
    for intent in world.dropped(MultigresIntent):
        view = View(intent, world)
        yield Decision(intent.entry, _next_deletion(view) or view.notes.delete() or view.removed)


def _next_deletion(view: View) -> Pending | None:
    world, live, alias = view.world, view.live, issuer.find_alias(view.world)
    if live and is_ours(live, world.stack) and not is_deleting(live):
        hold = world.deletion_hold(view.intent.entry, f"{view} and its databases")
        return hold or deletion("DeletingCluster", kinds.MULTIGRES_CLUSTER, [live])
    wanted = any(each.needs_alias(world) for each in world.wanted(MultigresIntent))
    if alias is None or has_internal_tls(live) or wanted:
        return None
    going = set() if live else {(view.namespace, name) for name in view.secrets}
    users = certificates_of(kinds.DEFAULT_ISSUER, world)
    if any((user["metadata"]["namespace"], user["metadata"]["name"]) not in going for user in users):
        return None
    return deletion("DeletingAlias", CLUSTER_ISSUER, [alias])
