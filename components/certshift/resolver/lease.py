"""How a resolver tells a CA rotation what it has loaded. A client cannot be probed, so it has to say."""

import logging
import math
import secrets
import socket
from contextlib import suppress
from datetime import UTC, datetime

from certshift.cluster.leases import LEASE, ClientRecord, lease_labels
from certshift.errors import ClusterError
from certshift.kube.client import Client
from certshift.kube.objects import Obj, name_of, namespace_of, owner_reference
from certshift.kube.writes import manifest
from certshift.probes.grpc_channel import Credentials
from certshift.values import fit_name

_log = logging.getLogger("certshift.resolver")


class Reporter:
    def __init__(self, api: Client, lease_seconds: float) -> None:
        self._api = api
        self._seconds = math.ceil(lease_seconds)
        self._suffix = secrets.token_hex(4)
        self._failing: set[tuple[str, str]] = set()

    def report(self, secret: Obj, credentials: Credentials) -> None:
        """A failure is logged once and costs the caller nothing."""
        assert credentials.identity is not None
        namespace, name = place = self._place(secret)
        metadata = {
            "labels": lease_labels(name_of(secret)),
            "annotations": ClientRecord.of(credentials.identity.leaf, credentials.roots).annotations(),
            "ownerReferences": [owner_reference(secret)],
        }
        spec = {
            "holderIdentity": socket.gethostname(),
            "leaseDurationSeconds": self._seconds,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        try:
            self._api.request(
                "PATCH",
                LEASE.path(namespace, name),
                query={"fieldManager": "certshift-resolver", "force": "true"},
                body=manifest(LEASE, namespace, name, metadata, spec=spec),
                headers={"Content-Type": "application/apply-patch+yaml"},
            )
            self._failing.discard(place)
        except ClusterError as error:
            if place not in self._failing:
                _log.warning("A CA rotation will not see this client, whose Lease cannot be written: %s", error)
            self._failing.add(place)

    def withdraw(self, secret: Obj) -> None:
        with suppress(ClusterError):
            self._api.request("DELETE", LEASE.path(*self._place(secret)))

    def _place(self, secret: Obj) -> tuple[str, str]:
        return namespace_of(secret), f"{fit_name(name_of(secret), 240)}-{self._suffix}"
