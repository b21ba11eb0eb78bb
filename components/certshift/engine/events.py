"""A Kubernetes Event for each step, so that `kubectl describe` tells what happened to an object."""

from contextlib import suppress
from datetime import UTC, datetime

from certshift.errors import ClusterError
from certshift.kube.client import Client
from certshift.kube.kinds import EVENT
from certshift.kube.objects import Obj, name_of, namespace_of, owner_reference
from certshift.planning import Act, Entry


def record_event(client: Client, entry: Entry, act: Act, obj: Obj) -> None:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "metadata": {"generateName": f"{name_of(obj)[:40].rstrip('.-')}-"},
        "involvedObject": owner_reference(obj) | {"namespace": namespace_of(obj)},
        "type": "Normal",
        "reason": act.reason,
        "message": f"{entry}: {act.message}"[:1024],
        "source": {"component": "certshift"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    # An Event only informs. Its loss must not stop a change that is under way.
    with suppress(ClusterError):
        client.request("POST", EVENT.path(namespace_of(obj) or "default"), body=event)
