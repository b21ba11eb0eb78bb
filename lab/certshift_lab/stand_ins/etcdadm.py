"""Stand-ins for the etcdadm controller, and for AWS's Cluster and KubeadmControlPlane controllers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from certshift_lab.kube import Object
from certshift_lab.stand_ins.base import StandInOperator, condition
from certshift_lab.stand_ins.etcd_pki import serial_of
from certshift_lab.stand_ins.etcd_servers import EtcdMembers
from certshift_lab.stand_ins.etcd_site import CLUSTER_NAME, PAUSED, SKIP_PAUSE, EtcdSite

UPGRADING = "etcdcluster.cluster.x-k8s.io/upgrading"
UPGRADE_COMPLETE = "controlplane.cluster.x-k8s.io/upgrade-complete"


def _annotations(obj: Object) -> Object:
    return obj["metadata"].get("annotations") or {}


class StandInEtcdadm(StandInOperator):
    """One phase of a rollout a pass: replacing, replaced, healthy, and steady once the control plane has moved.

    It stays in `replacing` until `may_finish()`. With `renews` it rewrites the client Secret, as v1.0.16 and later do.
    Without `members` its endpoints are made up.
    """

    def __init__(self, site: EtcdSite, members: EtcdMembers | None = None, *, renews: bool = False) -> None:
        super().__init__(site.kube, site.namespace)
        self.site, self.members, self.renews = site, members, renews
        self.may_finish: Callable[[], object] = lambda: True
        self.phase = "steady"
        self.rollouts = 0
        self._machines: object = None
        self._endpoint = members.endpoint if members else self._made_up_endpoint()

    def _made_up_endpoint(self) -> str:
        return f"https://127.0.0.1:{self.rollouts + 1}"

    def reconcile(self) -> None:
        obj = self.site.etcdadm()
        assert obj is not None
        machines = obj["spec"]["infrastructureTemplate"], obj["spec"].get("etcdadmConfigSpec")
        if self._machines not in (None, machines):
            self.phase, self.rollouts = "replacing", self.rollouts + 1
        else:
            self._advance(obj)
        self._machines = machines
        self.set_status(obj, self._status(obj))

    def _advance(self, obj: Object) -> None:
        def drop(annotation: str) -> None:
            place = obj["apiVersion"], obj["kind"], self.namespace, obj["metadata"]["name"]
            self.kube.patch(*place, {"metadata": {"annotations": {annotation: None}}})

        if self.phase == "replacing" and self.may_finish():
            drop(UPGRADING)
            if self.renews:
                self.site.renew()
            self.phase = "replaced"
        elif self.phase == "replaced":
            if self.members:
                self.members.add()
            self._endpoint = self.members.endpoint if self.members else self._made_up_endpoint()
            self.phase = "healthy"
        elif self.phase == "healthy" and UPGRADE_COMPLETE in _annotations(obj):
            if self.members:
                self.members.remove_old()
            drop(UPGRADE_COMPLETE)
            self.phase = "steady"

    def _status(self, obj: Object) -> Object:
        replaced, ready, steady = self.phase != "replacing", self.phase in ("healthy", "steady"), self.phase == "steady"
        facts = [
            ("Ready", steady, "EtcdClusterHasOutdatedMachines"),
            ("EtcdCertificatesAvailable", replaced, "EtcdRollingUpdateInProgress"),
            ("EtcdClusterResizeCompleted", ready, "ScalingUp"),
            ("EtcdEndpointsAvailable", True, ""),
            ("EtcdClusterHasNoOutdatedMachines", steady, "EtcdClusterHasOutdatedMachines"),
            *([("EtcdMachinesSpecUpToDate", replaced, "EtcdRollingUpdateInProgress")] if self.rollouts else []),
        ]
        return {
            "observedGeneration": obj["metadata"]["generation"],
            "creationComplete": True,
            "ready": ready,
            "endpoints": self._endpoint,
            "conditions": [_old_style(obj, *fact) for fact in facts],
        }


def _old_style(obj: Object, type_: str, status: bool, reason: str) -> Object:
    """A v1beta1 condition has no generation, and no reason while it is True."""
    found = condition(obj, type_, status, reason)
    return {key: found[key] for key in ("type", "status", "lastTransitionTime", *(() if status else ("reason",)))}


@dataclass(frozen=True)
class Boot:
    """What a new control-plane machine was given."""

    machine: str
    endpoint: str
    client: dict[str, bytes] = field(repr=False)

    @property
    def serial(self) -> str:
        return serial_of(self.client)


class StandInControlPlane(StandInOperator):
    """Keeps one Machine, and replaces it when the endpoints change or rollout-after passes, unless it is paused.

    With `managed`, it also does what AWS's Cluster controller does: it pauses while etcd is not ready, and lifts
    anyone's pause once it is, unless the skip annotation is there. `boots` has what each machine copied.
    """

    def __init__(self, site: EtcdSite, *, managed: bool = True) -> None:
        super().__init__(site.kube, site.namespace)
        self.site, self.managed = site, managed
        self.boots: list[Boot] = []
        self._machine: Object | None = None

    def reconcile(self) -> None:
        etcdadm = self.site.etcdadm() if self.managed else None
        plane = self.site.control_plane()
        if etcdadm and SKIP_PAUSE not in _annotations(plane):
            ready = etcdadm.get("status", {}).get("ready", False)
            if ready == (PAUSED in _annotations(plane)):
                plane = self.site.change(plane, {"metadata": {"annotations": {PAUSED: None if ready else "true"}}})
        if PAUSED in _annotations(plane):
            return
        endpoint = plane["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"]["external"]["endpoints"][0]
        if etcdadm and (newest := etcdadm.get("status", {}).get("endpoints", endpoint)) != endpoint:
            external = {"clusterConfiguration": {"etcd": {"external": {"endpoints": [newest]}}}}
            self.site.change(plane, {"spec": {"kubeadmConfigSpec": external}})
            return
        outdated = self._machine is None or self.boots[-1].endpoint != endpoint or self._is_due(plane, self._machine)
        self.set_status(plane, self._status(plane, finished=not outdated))
        if outdated:
            self._replace(endpoint)
        elif etcdadm and _waits_for_control_plane(etcdadm):
            self.site.change(etcdadm, {"metadata": {"annotations": {UPGRADE_COMPLETE: "true"}}})

    def _is_due(self, plane: Object, machine: Object) -> bool:
        after = plane["spec"].get("rolloutAfter") or plane["spec"].get("rollout", {}).get("after")
        made = datetime.fromisoformat(machine["metadata"]["creationTimestamp"])
        return bool(after) and made < datetime.fromisoformat(after) <= datetime.now(UTC)

    def _replace(self, endpoint: str) -> None:
        site, old = self.site, self._machine
        boot = Boot(f"{site.name}-node-{len(self.boots) + 1}", endpoint, site.client_data())
        spec = {
            "clusterName": site.name,
            "bootstrap": {"dataSecretName": boot.machine},
            "infrastructureRef": site.infrastructure("DockerMachine"),
        }
        labels = {CLUSTER_NAME: site.name, "cluster.x-k8s.io/control-plane": ""}
        self._machine = self.kube.create(site.manifest(site.machine_kind, boot.machine, spec, labels))
        self.boots.append(boot)
        if old:
            self.kube.delete(*site.machine_kind, self.namespace, old["metadata"]["name"])

    def _status(self, plane: Object, *, finished: bool) -> Object:
        if self.site.version == "v1beta1":
            conditions = [_old_style(plane, "MachinesSpecUpToDate", finished, "RollingUpdateInProgress")]
        else:
            conditions = [
                condition(plane, "RollingOut", not finished, "NotRollingOut" if finished else "RollingOut"),
                condition(plane, "MachinesUpToDate", finished, "UpToDate" if finished else "NotUpToDate"),
                condition(plane, "Available", True, "Available"),
            ]
        return {"observedGeneration": plane["metadata"]["generation"], "conditions": conditions}


def _waits_for_control_plane(etcdadm: Object) -> bool:
    status = etcdadm.get("status", {})
    old = any((each["type"], each["status"]) == ("Ready", "False") for each in status.get("conditions", []))
    return old and status["ready"] and UPGRADE_COMPLETE not in _annotations(etcdadm)
