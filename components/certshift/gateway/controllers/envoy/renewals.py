"""Before 1.8.4, Envoy Gateway misses the renewal of a Secret that only a ListenerSet uses, and serves the old one.

It does watch a Secret that a ClientTrafficPolicy names. So each set gets one that names its Secret and selects nothing.
"""

from certshift.gateway.controllers.envoy.kinds import CLIENT_TRAFFIC_POLICY
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.kinds import GROUP
from certshift.kube.objects import owner_reference
from certshift.kube.writes import Delete, Write, ensure, manifest
from certshift.planning.records import is_ours, owned_labels


def watch_secret(move: Move, *, needed: bool) -> list[Write]:
    kind, name, listener = CLIENT_TRAFFIC_POLICY, f"{move.intent.host_name}-renewals", move.live_target
    live = move.cluster.get(kind, move.namespace, name)
    if live and not is_ours(live, move.world.stack):
        return []
    if not needed or move.app.set is None or listener is None:
        return [Delete(kind, live)] if live else []
    refs = [{"group": "", "kind": "Secret", "namespace": home, "name": secret} for home, secret in listener.secrets]
    nothing = {
        "matchExpressions": [{"key": "selects-nothing", "operator": each} for each in ("Exists", "DoesNotExist")]
    }
    spec = {
        "targetSelectors": [{"group": GROUP, "kind": "Gateway", **nothing}],
        "tls": {"clientValidation": {"caCertificateRefs": refs}},
    }
    metadata = {"labels": owned_labels(move.world.stack), "ownerReferences": [owner_reference(move.app.set)]}
    return ensure(kind, live, manifest(kind, move.namespace, name, metadata, spec=spec))
