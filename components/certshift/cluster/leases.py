"""The Lease in which each running client resolver says what it has loaded.

A Lease counts until it is given up or its pod is gone, however old it is: a resolver that has lost the API server goes
on calling with its last client.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from cryptography import x509

from certshift.certs.material import fingerprint
from certshift.kube.kinds import POD, Kind
from certshift.kube.objects import Obj, dig, labels_of
from certshift.planning import World
from certshift.planning.records import Record
from certshift.planning.workloads import is_finished, started_at
from certshift.values import fit_name

_LABEL = "certshift.io/client-of"
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", labels=_LABEL)
FIELD_MANAGER = "certshift-resolver"


class ClientRecord(Record):
    annotation = "certshift.io/loaded"
    leaf: str
    roots: tuple[str, ...]

    @staticmethod
    def of(leaf: x509.Certificate, roots: Iterable[x509.Certificate]) -> "ClientRecord":
        return ClientRecord(leaf=fingerprint(leaf), roots=tuple(sorted(map(fingerprint, roots))))


class ClientPod(Record):
    """The pod that the resolver runs in, as the API server knows it from the resolver's token."""

    annotation = "certshift.io/client-pod"
    namespace: str
    name: str
    uid: str


def lease_labels(secret_name: str) -> dict[str, str]:
    return {_LABEL: fit_name(secret_name, 63)}


def held_leases(namespace: str, secret_name: str, world: World) -> list[Obj]:
    wanted = lease_labels(secret_name).items()
    leases = world.cluster.list(LEASE, namespace)
    return [lease for lease in leases if wanted <= labels_of(lease).items() and not _holder_is_gone(lease, world)]


def silent_since(lease: Obj, now: datetime) -> datetime | None:
    """The last renewal, if the next is overdue. By the API server's clock, since the holder's may be wrong."""
    entries = lease["metadata"].get("managedFields") or []
    seen = [each["time"] for each in entries if each.get("manager") == FIELD_MANAGER and each.get("time")]
    renewed = datetime.fromisoformat(max(seen)) if seen else _renewed(lease)
    lasts = timedelta(seconds=dig(lease, "spec", "leaseDurationSeconds") or 0)
    return renewed if renewed and now >= renewed + lasts else None


def _renewed(lease: Obj) -> datetime | None:
    time = dig(lease, "spec", "renewTime")
    return datetime.fromisoformat(time) if time else None


def _holder_is_gone(lease: Obj, world: World) -> bool:
    holder = ClientPod.read(lease)
    if holder is None or not world.cluster.can_list(POD, holder.namespace):
        return False
    pod = world.cluster.get(POD, holder.namespace, holder.name)
    if pod is None or pod["metadata"]["uid"] != holder.uid or is_finished(pod):
        return True
    # Every container was started again. Both times are by the node's clock.
    started, renewed = started_at(pod), _renewed(lease)
    return started is not None and renewed is not None and started > renewed
