"""One Valkey object as it stands: its fields, its pods, and what the operator says of it."""

import re
from dataclasses import dataclass
from functools import cached_property

from certshift.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, STATEFUL_SET
from certshift.kube.objects import Obj, condition, describe, dig, is_true, labels_of, name_of, owners_of, selects
from certshift.pki.consent import Consent
from certshift.pki.target_view import TargetView
from certshift.planning import Hold, World
from certshift.planning.workloads import is_ready
from certshift.valkey.contents import TlsRecord
from certshift.valkey.kinds import (
    CLUSTER_LABEL,
    INSTANCE_LABEL,
    NODE_POD,
    OPERATOR,
    TLS_VOLUME,
    VALKEY_NODE,
    Layout,
    installed_layout,
)
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.persistence import Settings, lost_on_disk, read_settings, restarting_edits


def mounted_secret(holder: Obj) -> str | None:
    """The Secret that a pod, or a workload's template, has for TLS."""
    volumes = dig(holder, "spec", "volumes") or dig(holder, "spec", "template", "spec", "volumes") or []
    return next((dig(each, "secret", "secretName") for each in volumes if each["name"] == TLS_VOLUME), None)


def _owner_uids(obj: Obj) -> set[str]:
    return {reference["uid"] for reference in owners_of(obj)}


@dataclass(frozen=True)
class ValkeyView(TargetView[ValkeyIntent]):
    layout: Layout
    """Where the installed CRD has the TLS fields."""

    @cached_property
    def spec(self) -> Obj:
        """The object's spec, with any change that the entry's own `spec` makes."""
        return self.intent.target.spec_after({}, self.world)

    @cached_property
    def record(self) -> TlsRecord | None:
        """It is in the notes while another writer has the object."""
        return TlsRecord.read(self.notes.obj) or TlsRecord.read(self.live)

    @cached_property
    def names(self) -> dict[str, str]:
        """The Secret in each slot."""
        return self.layout.secret_names(self.live or {})

    @property
    def server_secret(self) -> Obj | None:
        name = self.names.get("server")
        return self.secret(name) if name else None

    @property
    def has_tls_block(self) -> bool:
        return dig(self.live, *self.layout.block) is not None

    @cached_property
    def workloads(self) -> list[Obj]:
        kind = DEPLOYMENT if self.spec.get("workloadType") == DEPLOYMENT.name else STATEFUL_SET
        return self._of_this(self.world.cluster.list(kind, self.namespace))

    @cached_property
    def pods(self) -> list[Obj]:
        """By the operator's labels. They are no part of its API, so the workloads' selectors are asked next."""
        labelled = self._of_this(self.world.cluster.list(NODE_POD, self.namespace))
        if labelled or not self.workloads:
            return labelled
        selectors = [dig(each, "spec", "selector") for each in self.workloads]
        pods = self.world.cluster.list(POD, self.namespace)
        return [pod for pod in pods if any(selects(selector, labels_of(pod)) for selector in selectors)]

    @cached_property
    def ready_pods(self) -> list[Obj]:
        return [pod for pod in self.pods if is_ready(pod)]

    @cached_property
    def mounts(self) -> list[str | None]:
        """The server Secret of each pod and each workload. None stands for plaintext."""
        return [mounted_secret(each) for each in (*self.pods, *self.workloads)]

    @property
    def in_use(self) -> set[str]:
        return {*self.names.values(), *filter(None, self.mounts)}

    @property
    def spared(self) -> set[str]:
        """Secrets that the object may come to name at any sync, so that their root must not change."""
        return set(self.record.spared or ()) if self.live and self.record else set()

    @property
    def rolling(self) -> bool:
        """Whether some node is still on another Secret than the object names."""
        return any(mount != self.names.get("server") for mount in self.mounts)

    @cached_property
    def data_loss(self) -> Consent:
        return Consent(self.intent, self.notes, "allowDataLoss", self.intent.spec.allow_data_loss)

    @cached_property
    def bridging(self) -> Consent:
        """It says that clients trust one new root, and so nothing about the next."""
        return Consent(self.intent, self.notes, "bridgeRoots", self.intent.spec.bridge_roots)

    @cached_property
    def restarting_edits(self) -> list[str]:
        """The edits of the entry's own `spec` that would restart the pods."""
        reads_config = self.intent.is_cluster or "serverConfigMapName" in self.spec
        return restarting_edits(self.live["spec"], self.spec, reads_config=reads_config) if self.live else []

    @cached_property
    def lost_on_disk(self) -> str:
        """Why a node that restarts, and reaches no peer, comes back without its data."""
        specs = dig(self.live, "spec") or {}, self.spec
        if not all(spec.get("persistence") for spec in specs):
            return "it has no persistence"
        before, after = map(self._settings, specs)
        if before is None or after is None:
            return "the ConfigMap that says whether its server saves cannot be read"
        return lost_on_disk(before, after)

    @property
    def survives_restart(self) -> bool:
        """A replica that the same edit adds may not have the data yet, and one that it removes may be gone."""
        replicas = dig(self.live, "spec", "replicas") and self.spec.get("replicas")
        return bool(self.intent.is_cluster and replicas) or not self.lost_on_disk

    def _settings(self, spec: Obj) -> Settings | None:
        text: str | None = ""
        if self.intent.is_cluster:
            # The operator's own lines come last. Those before v0.3.0, all of generation 1, lack the second.
            own = ("dir", "shutdown-on-sigterm") if self.layout.generation > 1 else ("dir",)
            config = sorted((spec.get("config") or {}).items())
            text = "".join(f"{key} {value}\n" for key, value in config if key.lower() not in own)
        elif name := spec.get("serverConfigMapName"):
            text = dig(self.world.get_if_readable(CONFIG_MAP, self.namespace, name), "data", "valkey.conf")
        server: Obj = next((each for each in spec.get("containers") or [] if each.get("name") == "server"), {})
        arguments = [word for key in ("command", "args") for word in server.get(key) or []]
        return None if text is None else read_settings(text, arguments)

    @cached_property
    def stopped_operator(self) -> Obj | None:
        """The operator's Deployment, if it can be seen and nothing runs."""
        found = self.world.list_if_readable(OPERATOR)
        return found[0] if found and all(dig(each, "spec", "replicas") == 0 for each in found) else None

    @property
    def judged(self) -> bool:
        """Whether the operator has written a status for the present spec."""
        live = self.live
        seen = live and dig(live, "status", "observedGeneration") == live["metadata"].get("generation", 0)
        return bool(seen or (live and condition(live, "Ready")))

    @cached_property
    def unsettled(self) -> str | None:
        """Why the rollout is not over."""
        live = self.live
        if live is None or not self.judged:
            return "the operator has not looked at the latest change"
        if fault := self._cluster_fault(live) if self.intent.is_cluster else self._node_fault(live):
            return fault
        expected = live["spec"].get("shards", 1) * (live["spec"].get("replicas", 0) + 1)
        if self.pods and (len(self.ready_pods) < max(expected, len(self.pods))):
            return f"{len(self.ready_pods)} of {max(expected, len(self.pods))} pods are ready"
        if self.rolling:
            return f"not every node has changed to {self.names.get('server', 'plaintext')}"
        return None

    def _cluster_fault(self, live: Obj) -> str | None:
        ready, progressing = condition(live, "Ready"), condition(live, "Progressing")
        if not (ready and ready.true):
            return f"it reports {ready or 'no Ready condition'}"
        if not (progressing and progressing.false):
            return f"it reports {progressing or 'no Progressing condition'}"
        if is_true(live, "Degraded"):
            return f"it reports {condition(live, 'Degraded')}"
        state, shards = dig(live, "status", "state"), dig(live, "status", "readyShards")
        if state != "Ready" or shards != live["spec"]["shards"]:
            return f"its state is {state}, with {shards} of {live['spec']['shards']} shards ready"
        return None

    def _node_fault(self, live: Obj) -> str | None:
        ready = dig(live, "status", "ready") or is_true(live, "Ready")
        return None if ready else f"{describe(live)} reports {condition(live, 'Ready') or 'that it is not ready'}"

    @cached_property
    def _owners(self) -> set[str]:
        """The UIDs of the object and of its ValkeyNodes."""
        own = {self.live["metadata"]["uid"]} if self.live else set()
        nodes = self.world.list_if_readable(VALKEY_NODE, self.namespace)
        return own | {node["metadata"]["uid"] for node in nodes if own & _owner_uids(node)}

    def _of_this(self, objects: list[Obj]) -> list[Obj]:
        return list(filter(self.runs_in, objects)) if self.live else []

    def runs_in(self, obj: Obj) -> bool:
        """Whether a pod or a workload is this object's, or was before the object went."""
        name, labels, is_cluster = self.intent.name, labels_of(obj), self.intent.is_cluster
        if _owner_uids(obj) & self._owners:
            return True
        if CLUSTER_LABEL in labels:
            return is_cluster and labels[CLUSTER_LABEL] == name
        if obj["kind"] == NODE_POD.name:
            return not is_cluster and labels.get(INSTANCE_LABEL) == name
        return bool(re.fullmatch(rf"valkey-{re.escape(name)}" + (r"-\d+-\d+" if is_cluster else ""), name_of(obj)))


def observe(intent: ValkeyIntent, world: World) -> ValkeyView | Hold:
    layout = installed_layout(intent.spec.kind, intent.target.schema(world))
    if layout is None:
        cause = f"The installed CRD {intent.kind.resource} has none of the TLS fields that certshift knows"
        return Hold("CRDUnknown", cause, "upgrade certshift")
    return ValkeyView(intent, world, layout)
