"""What can be known to go wrong before the switch, and the operator that is too old for it."""

from datetime import datetime, timedelta

from certshift.certs.clients import lost_names
from certshift.certs.kinds import CERTIFICATE, CERTIFICATE_NAME
from certshift.kube.objects import (
    Obj,
    annotations_of,
    condition,
    contains,
    controller_of,
    describe,
    dig,
    name_of,
    namespace_of,
)
from certshift.multigres import kinds
from certshift.multigres.model import MultigresIntent
from certshift.multigres.view import View, has_internal_tls
from certshift.planning import Hold, Reason, Wait, World

_ONE_RECONCILE = timedelta(seconds=10)
"""The operator writes all of a cluster's Certificates in one pass, so one that is this late is not coming."""
_PLAINTEXT = "so it dials the poolers in plaintext: shards stay Progressing for ever, or its backups and reloads fail"
_UPGRADE = "upgrade multigres-operator and its CRDs"


def refusal(view: View) -> Hold | None:
    spec, live = view.intent.spec, view.live
    if spec.internal_tls and not view.supports("internalTLS"):
        return Hold(Reason.OPERATOR_TOO_OLD, "The installed MultigresCluster CRD has no spec.internalTLS", _UPGRADE)
    if hold := view.intent.target.refusal(view.tls, view.world):
        return hold
    switching = has_internal_tls(live) != spec.internal_tls
    if switching and spec.internal_tls and (hold := _known_too_old(view) or _certificate_in_the_way(view)):
        return hold
    if spec.internal_tls and (hold := _public_collision(view)):
        return hold
    change = f"turn {'on' if spec.internal_tls else 'off'} internal mTLS"
    if live and switching and (hold := view.switch_hold(change, "queries fail while old and new pods disagree")):
        return hold
    lost = lost_public_names(view)
    return view.disruption_hold(f"The public certificate of {view} {lost}", "keep certCommonName") if lost else None


def lost_public_names(view: View) -> str:
    """The operator also gives the certificate the name without a leading `db.`."""
    names = str(dig(view.live, "spec", "certCommonName") or ""), view.public_name
    before, after = ([name, name.removeprefix("db.")] if name else [] for name in names)
    return lost_names(before, after)


def client_certificate_missing(view: View) -> Wait | Hold | None:
    """For a cluster that has its four servers' Certificates."""
    name = view.identity(kinds.OPERATOR)
    if view.live is None or view.certificate(name):
        return None
    if _asks_for_a_client(view):
        return Wait(
            kinds.CLIENT_UNAVAILABLE, f"the operator waits for its own Certificate {name}, which it has not made yet"
        )
    waited = view.world.waited(view.intent.entry, Reason.OPERATOR_CLIENT_PENDING) > _ONE_RECONCILE.total_seconds()
    given_up = view.world.waited(view.intent.entry, Reason.OPERATOR_TOO_OLD) > 0
    if not (waited or given_up or _has_client_certificate(view.live, view.world) is False):
        return Wait(Reason.OPERATOR_CLIENT_PENDING, f"the operator has not made its own Certificate {name} yet")
    return Hold(
        Reason.OPERATOR_TOO_OLD,
        f"The operator made no client Certificate {view.namespace}/{name} for itself, {_PLAINTEXT}",
        f"{_UPGRADE}, or go back with internalTLS: false; no certificate from elsewhere helps",
    )


def warnings(view: View) -> list[str]:
    found = []
    if not (has_internal_tls(view.live) or view.supports("issuerName") or any(_evidence(view).values())):
        found.append(
            "The installed CRD has no spec.issuerName, which is older than the operator's client certificate. Unless "
            f"the operator is newer than its CRDs it has none, {_PLAINTEXT}. Upgrade it first."
        )
    if rival := _public_rival(view):
        found.append(f"{rival} also asks for the Secret {kinds.PUBLIC_SECRET}, and serves this cluster's certificate.")
    return found


def _asks_for_a_client(view: View) -> bool:
    """Only an operator that is new enough reports this."""
    postures = (condition(shard, "PostureConsistent") for shard in view.children(kinds.SHARD))
    return any(posture and posture.reason == kinds.CLIENT_UNAVAILABLE for posture in postures)


def _evidence(view: View) -> dict[str, bool]:
    """For each other cluster that shows it, whether the operator makes itself a client certificate."""
    cluster = view.world.cluster
    everywhere = cluster.can_list(kinds.MULTIGRES_CLUSTER) and cluster.can_list(CERTIFICATE)
    others = cluster.list(kinds.MULTIGRES_CLUSTER, None if everywhere else view.namespace)
    seen = {describe(other): _has_client_certificate(other, view.world) for other in others if has_internal_tls(other)}
    return {name: has for name, has in seen.items() if has is not None}


def _has_client_certificate(cluster: Obj, world: World) -> bool | None:
    """None until the operator has had its turn."""
    namespace = namespace_of(cluster)
    operator, *servers = (
        world.cluster.get(CERTIFICATE, namespace, kinds.identity(component, name_of(cluster), namespace))
        for component in (kinds.OPERATOR, *kinds.SERVERS)
    )
    if operator:
        return True
    times = [dig(server, "metadata", "creationTimestamp") for server in servers]
    return False if all(times) and world.now - datetime.fromisoformat(max(times)) > _ONE_RECONCILE else None


def _known_too_old(view: View) -> Hold | None:
    evidence = _evidence(view)
    if not evidence or any(evidence.values()):
        return None
    cause = f"{next(iter(evidence))} has internal mTLS, and the operator made itself no client certificate for it"
    return Hold(Reason.OPERATOR_TOO_OLD, f"{cause}, {_PLAINTEXT}", _UPGRADE)


def _certificate_in_the_way(view: View) -> Hold | None:
    own = {"kind": kinds.MULTIGRES_CLUSTER.name, "name": view.intent.name}
    for name in view.secrets:
        found = view.certificate(name)
        if found and not contains(controller_of(found), own):
            cause = f"{describe(found)} is not the cluster's own, and the operator takes it over or stops at it"
            return Hold("CertificateInTheWay", cause, "delete it; the operator makes its own")
    return None


def _public_rival(view: View) -> str:
    """Another cluster of the namespace that has, or is first in line for, the one Secret name for public TLS."""
    if not view.public_name:
        return ""
    for other in view.world.cluster.list(kinds.MULTIGRES_CLUSTER, view.namespace):
        if name_of(other) != view.intent.name and dig(other, "spec", "certCommonName"):
            return describe(other)
    if dig(view.live, "spec", "certCommonName"):
        return ""
    earlier = (each for each in view.world.wanted(MultigresIntent) if each.key < view.intent.key)
    views = (View(each, view.world) for each in earlier if each.spec.namespace == view.namespace)
    return next((str(other) for other in views if other.public_name), "")


def _public_collision(view: View) -> Hold | None:
    rival, secret = _public_rival(view), view.secret(kinds.PUBLIC_SECRET)
    holder = annotations_of(secret).get(CERTIFICATE_NAME) if secret else None
    if not rival or (holder is not None and holder == dig(view.live, "spec", "certCommonName")):
        return None
    return Hold(
        "PublicSecretCollision",
        f"{view} and {rival} both set certCommonName, and the operator stores both certificates in the Secret "
        f"{view.namespace}/{kinds.PUBLIC_SECRET}, so one gateway would serve the other's",
        "give each cluster with certCommonName a namespace of its own",
    )
