"""The Lease in which each running client resolver says what it has loaded."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from cryptography import x509

from certshift.certs.material import fingerprint
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, dig, labels_of
from certshift.planning import World
from certshift.planning.records import Record
from certshift.values import fit_name

_LABEL = "certshift.io/client-of"
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", labels=_LABEL)


class ClientRecord(Record):
    annotation = "certshift.io/loaded"
    leaf: str
    roots: tuple[str, ...]

    @staticmethod
    def of(leaf: x509.Certificate, roots: Iterable[x509.Certificate]) -> "ClientRecord":
        return ClientRecord(leaf=fingerprint(leaf), roots=tuple(sorted(map(fingerprint, roots))))


def lease_labels(secret_name: str) -> dict[str, str]:
    return {_LABEL: fit_name(secret_name, 63)}


def live_leases(namespace: str, secret_name: str, world: World) -> list[Obj]:
    wanted = lease_labels(secret_name).items()
    leases = (lease for lease in world.cluster.list(LEASE, namespace) if wanted <= labels_of(lease).items())
    return [lease for lease in leases if _is_live(lease, world.now)]


def _is_live(lease: Obj, now: datetime) -> bool:
    renewed, seconds = dig(lease, "spec", "renewTime"), dig(lease, "spec", "leaseDurationSeconds")
    return bool(renewed and seconds) and now < datetime.fromisoformat(renewed) + timedelta(seconds=seconds)
