"""Deleting the old listener's Certificate and Secret after the rollback window, if they are nobody else's."""

from datetime import datetime

from certshift.certs.kinds import CERTIFICATE, CERTIFICATE_NAME
from certshift.certs.material import material_in
from certshift.gateway.observe.move import Move
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, annotations_of, describe, dig, labels_of, name_of, namespace_of, owners_of
from certshift.kube.writes import Delete
from certshift.pki.inheritance import with_password
from certshift.planning import Act
from certshift.planning.users import users_of
from certshift.planning.writers import LAST_APPLIED, reconciler_of


def retirement_time(move: Move) -> datetime | None:
    """None if there is nothing to retire, or if it stays."""
    return _due(move) if _spare(move) and not why_it_stays(move) else None


def retire(move: Move) -> Act | None:
    due = retirement_time(move)
    if due is None or move.world.now < due:
        return None
    # The Certificate goes first, or cert-manager would issue the Secret again.
    writes = [Delete(CERTIFICATE if each["kind"] == CERTIFICATE.name else TLS_SECRET, each) for each in _spare(move)]
    names = " and ".join(describe(write.obj) for write in writes)
    return Act("OldCertificateRetired", f"deleted {names}, as the rollback window has passed", writes)


def why_it_stays(move: Move) -> str:
    spare, due = _spare(move), _due(move)
    for each in spare:
        if owner := _owner(each):
            renews = " but still renews" if each["kind"] == CERTIFICATE.name else ""
            return f"{describe(each)} is no longer used{renews}. {owner} keeps it: remove it there."
    # Finding users takes a list of each kind of workload, so it waits until it matters.
    for secret in (each for each in spare if each["kind"] != CERTIFICATE.name and due and move.world.now >= due):
        if user := first_user(move, secret):
            return f"{describe(secret)} serves no listener, and stays because {user} may need it."
    return ""


def first_user(move: Move, secret: Obj) -> str | None:
    survey = move.view.survey
    others = [*move.topology.gateways.values(), *survey.referrers()]
    return next(users_of(secret, move.world, survey.referring_kinds, others), None)


def _due(move: Move) -> datetime | None:
    return move.record.moved_at and move.record.moved_at + move.view.intent.spec.rollback_window


def _owner(obj: Obj) -> str | None:
    """cert-manager makes the Certificate the owner of its Secret, if it is set to."""
    owners = [each for each in owners_of(obj) if each["kind"] != CERTIFICATE.name]
    if owners:
        return f"The {owners[0]['kind']} {owners[0]['name']}"
    bare = obj | {"metadata": obj["metadata"] | {"ownerReferences": []}}
    applied = LAST_APPLIED in annotations_of(obj)
    return (
        reconciler_of(bare) or labels_of(obj).get("app.kubernetes.io/managed-by") or ("A manifest" if applied else None)
    )


def _spare(move: Move) -> list[Obj]:
    return [
        each
        for saved in (move.record.origin.certificates if move.record.origin else ())
        for each in _left_of(move, saved)
    ]


def _left_of(move: Move, saved: Obj) -> list[Obj]:
    """An old Certificate and its Secret, if cert-manager issued it for this app alone and no listener uses it."""
    names = dig(saved, "spec", "dnsNames")
    taken_over = {
        move.hostname,
        *(name for each in move.serving.certificates for name in each.names if "*" not in name),
    }
    if not names or not set(names) <= taken_over:
        return []
    place = namespace_of(saved), saved["spec"]["secretName"]
    # Another host of the app may still go back to it.
    waiting = any(not host.settled for host in move.hosts)
    if waiting or place in move.topology.secret_users or place == move.intent.secret:
        return []
    certificate, secret = move.view.survey.certificate_of(*place), move.cluster.get(TLS_SECRET, *place)
    # Others may have taken either name since.
    if certificate and (name_of(certificate), certificate["spec"].get("dnsNames")) != (name_of(saved), names):
        return []
    if certificate and with_password(certificate):
        return []  # Going back could not make it again.
    if secret:
        material = material_in(secret)
        issued_for = annotations_of(secret).get(CERTIFICATE_NAME)
        if issued_for != name_of(saved) or material is None or set(material.names) != set(names):
            return []
    return [each for each in (certificate, secret) if each]
