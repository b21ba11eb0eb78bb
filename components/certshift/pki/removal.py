"""Deleting a private CA's old keys after a rotation, and the whole CA when it leaves the stack."""

from collections.abc import Collection
from dataclasses import replace

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from certshift.kube.kinds import CONFIG_MAP, SECRET, Kind
from certshift.kube.objects import Obj, describe, labels_of, name_of
from certshift.kube.writes import Delete
from certshift.pki.ca_model import CaRecord
from certshift.pki.ca_objects import CA_LABEL
from certshift.pki.ca_setup import Ca
from certshift.planning import Act, Done, Hold
from certshift.planning.records import is_ours

_CA_SECRET = SECRET.labelled(CA_LABEL)


def remove_leftovers(ca: Ca, record: CaRecord) -> Act | None:
    objects = ca.objects
    kept = {objects.bootstrap_name, objects.root_name(record.new.root), objects.intermediate_name(record.new)}
    return _delete_first(ca, (CERTIFICATE, ISSUER, _CA_SECRET), kept, "DeletingOldKeys")


def remove(ca: Ca) -> Act | Hold | Done:
    # The bundle goes last: while it is there, what is left is known to be one CA's.
    act = _delete_first(ca, (CLUSTER_ISSUER, CERTIFICATE, ISSUER, _CA_SECRET), (), "DeletingCA")
    if act is None and ca.trust and is_ours(ca.trust, ca.world.stack):
        act = Act("DeletingCA", f"Deleting {describe(ca.trust)}", [Delete(CONFIG_MAP, ca.trust)])
    if act is None:
        return Done("Removed", f"The private CA {ca.objects.name} is deleted.")
    if hold := ca.world.deletion_hold(ca.intent.entry, f"the private CA {ca.objects.name} and its keys"):
        return replace(hold, fix=f"{hold.fix}. To rename the entry, give the new one privateCA.name: {ca.objects.name}")
    return act


def _delete_first(ca: Ca, kinds: tuple[Kind, ...], kept: Collection[str], reason: str) -> Act | None:
    """One kind at a time: cert-manager makes a Secret again while its Certificate exists."""
    for kind in kinds:
        if found := [obj for obj in _owned(ca, kind) if name_of(obj) not in kept]:
            message = f"Deleting {', '.join(map(describe, found))}"
            return Act(reason, message, [Delete(kind, obj) for obj in found])
    return None


def _owned(ca: Ca, kind: Kind) -> list[Obj]:
    return [
        obj
        for obj in ca.world.cluster.list(kind, ca.objects.namespace if kind.namespaced else None)
        if is_ours(obj, ca.world.stack)
        and labels_of(obj).get(CA_LABEL) == ca.objects.name
        and not obj["metadata"].get("deletionTimestamp")
    ]
