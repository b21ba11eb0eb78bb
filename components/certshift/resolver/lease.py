"""How a resolver tells a CA rotation what it has loaded. A client cannot be probed, so it has to say."""

import logging
import math
import socket
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

from certshift.cluster.leases import FIELD_MANAGER, LEASE, ClientPod, ClientRecord, lease_labels
from certshift.errors import ClusterError
from certshift.kube.client import Client, RefusedError
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, dig, name_of, namespace_of, owner_reference
from certshift.kube.writes import manifest
from certshift.probes.grpc_channel import Credentials
from certshift.values import fit_name

_WHO_AM_I = Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False)
_log = logging.getLogger("certshift.resolver")


class Reporter:
    def __init__(self, api: Client, lease_seconds: float) -> None:
        self._api = api
        self._seconds = math.ceil(lease_seconds)
        self._failing: set[tuple[str, str]] = set()

    def report(self, sources: Sequence[Obj], holder: str, credentials: Credentials) -> None:
        """`sources` are the Secret, and the bundle if there is one. A failure is logged once."""
        assert credentials.identity is not None
        namespace, name = place = _place(sources[0], holder)
        record = ClientRecord.of(credentials.identity.leaf, credentials.roots)
        # The garbage collector waits for all owners, so a Secret that is deleted and made again takes no Lease along.
        metadata = {"labels": lease_labels(name_of(sources[0])), "ownerReferences": [*map(owner_reference, sources)]}
        spec = {
            "holderIdentity": socket.gethostname(),
            "leaseDurationSeconds": self._seconds,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        try:
            annotations = {"annotations": record.annotations() | self._pod}
            self._api.request(
                "PATCH",
                LEASE.path(namespace, name),
                query={"fieldManager": FIELD_MANAGER, "force": "true"},
                body=manifest(LEASE, namespace, name, metadata | annotations, spec=spec),
                headers={"Content-Type": "application/apply-patch+yaml"},
            )
            self._failing.discard(place)
        except ClusterError as error:
            if place not in self._failing:
                _log.warning("A CA rotation will not see this client, whose Lease cannot be written: %s", error)
            self._failing.add(place)

    def withdraw(self, secret: Obj, holder: str) -> None:
        """Raises ClusterError if it is worth another try."""
        self._failing.discard(_place(secret, holder))
        with suppress(RefusedError):
            self._api.request("DELETE", LEASE.path(*_place(secret, holder)))

    @cached_property
    def _pod(self) -> dict[str, str]:
        """A pod's token is bound to it. Its hostname would not do: with `hostNetwork` that is the node's."""
        try:
            body = {"apiVersion": _WHO_AM_I.api_version, "kind": _WHO_AM_I.name}
            user = dig(self._api.request("POST", _WHO_AM_I.path(), body=body), "status", "userInfo")
        except RefusedError:
            return {}
        name, uid = (dig(user, "extra", f"authentication.kubernetes.io/pod-{key}") for key in ("name", "uid"))
        if not (name and uid):
            return {}
        namespace = user["username"].removeprefix("system:serviceaccount:").partition(":")[0]
        return ClientPod(namespace=namespace, name=name[0], uid=uid[0]).annotations()


def _place(secret: Obj, holder: str) -> tuple[str, str]:
    return namespace_of(secret), f"{fit_name(name_of(secret), 240)}-{holder}"
