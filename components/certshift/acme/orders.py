"""What the cluster shows of ACME orders: when a Certificate placed them, and what the server said."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from certshift.acme.kinds import CHALLENGE, ORDER
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, controller_of, describe, dig, name_of, namespace_of
from certshift.planning.world import Objects

_LONG_AGO = timedelta(days=30)


def order_times(certificate: Obj) -> Iterator[datetime]:
    """The first is at its creation and the last at its NotBefore. Those between are taken to be evenly spread."""
    born = datetime.fromisoformat(certificate["metadata"]["creationTimestamp"])
    revision, start = dig(certificate, "status", "revision"), dig(certificate, "status", "notBefore")
    if start is None:
        yield born  # Its first order is under way.
    elif not revision:
        # It adopted its Secret. Only the names count, which make the next order a renewal.
        yield min(datetime.fromisoformat(start), born - _LONG_AGO)
    else:
        span = max(datetime.fromisoformat(start) - born, timedelta())
        yield from (born + span * each / max(revision - 1, 1) for each in range(revision))


def servers_words(request: Obj, cluster: Objects) -> str:
    """Why the order of a CertificateRequest is unfinished: from its Challenge, or else from the Order itself."""
    for order in _owned(ORDER, request, cluster):
        for found in (*_owned(CHALLENGE, order, cluster), order):
            state, why = dig(found, "status", "state"), dig(found, "status", "reason")
            if why and state != "valid":
                return f"{describe(found)} is {state or 'not started'}: {why}"
    return ""


def _owned(kind: Kind, owner: Obj, cluster: Objects) -> list[Obj]:
    found = cluster.list(kind, namespace_of(owner)) if cluster.can_list(kind, namespace_of(owner)) else []
    return [each for each in found if dig(controller_of(each), "name") == name_of(owner)]
