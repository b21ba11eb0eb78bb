"""Deleting a private CA's old keys after a rotation, and the whole CA when it leaves the stack."""

from collections.abc import Collection
from dataclasses import replace

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from certshift.kube.kinds import CONFIG_MAP, SECRET, Kind
from certshift.kube.objects import Obj, name_of
from certshift.pki.ca_model import CaRecord
from certshift.pki.ca_objects import CA_LABEL
from certshift.pki.ca_setup import Ca
from certshift.planning import Act, Done, Hold
from certshift.planning.deletion import delete_first, made_for

_CA_SECRET = SECRET.labelled(CA_LABEL)


def remove_leftovers(ca: Ca, record: CaRecord) -> Act | None:
    objects = ca.objects
    kept = {objects.bootstrap_name, objects.root_name(record.new.root), objects.intermediate_name(record.new)}
    return _delete_first(ca, (CERTIFICATE, ISSUER, _CA_SECRET), kept, "DeletingOldKeys")


def remove(ca: Ca) -> Act | Hold | Done:
    # The bundle goes last: while it is there, what is left is known to be one CA's.
    act = _delete_first(ca, (CLUSTER_ISSUER, CERTIFICATE, ISSUER, _CA_SECRET, CONFIG_MAP), (), "DeletingCA")
    if act is None:
        return Done("Removed", f"The private CA {ca.objects.name} is deleted.")
    if hold := ca.world.deletion_hold(ca.intent.entry, f"the private CA {ca.objects.name} and its keys"):
        return replace(hold, fix=f"{hold.fix}. To rename the entry, give the new one privateCA.name: {ca.objects.name}")
    return act


def _delete_first(ca: Ca, kinds: tuple[Kind, ...], kept: Collection[str], reason: str) -> Act | None:
    def doomed(kind: Kind) -> list[Obj]:
        made = made_for(CA_LABEL, ca.objects.name, kind, ca.objects.namespace, ca.world)
        return [obj for obj in made if name_of(obj) not in kept]

    return delete_first(reason, kinds, doomed)
