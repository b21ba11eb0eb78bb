"""Renew the etcd client certificate across an etcd rollout, before the control plane replaces a machine."""

import textwrap
from pathlib import Path

import yaml

from certshift_lab import crds
from certshift_lab.api_server import ClusterAccess
from certshift_lab.pulumi_cli import Project
from certshift_lab.pulumi_echo import PulumiEcho
from certshift_lab.stand_ins.etcd_servers import ControlPlaneNode, EtcdMembers
from certshift_lab.stand_ins.etcd_site import EtcdSite
from certshift_lab.stand_ins.etcdadm import StandInControlPlane, StandInEtcdadm
from certshift_lab.waiting import until

PROGRAMS = ("pulumi",)
_CONFIG_MAP = ("v1", "ConfigMap")
_STORED = {"greeting": "stored before the rollout"}


def run(lab: ClusterAccess, folder: Path) -> list[str]:
    for system in ("cluster-api", "etcdadm"):
        crds.install(lab.kube, system)
    return story(lab, folder)


def story(lab: ClusterAccess, folder: Path) -> list[str]:
    site = EtcdSite(lab.kube)

    def node(name: str, endpoint: str, client: dict[str, bytes]) -> ControlPlaneNode:
        return ControlPlaneNode(folder / name, endpoint, site.ca.data["tls.crt"], client)

    with EtcdMembers(folder / "etcd", site.ca) as members, Project(lab, folder / "stack", echo=PulumiEcho()) as project:
        site.create(members.endpoint)
        print("\nA real etcd demands client certificates, and each control-plane node is a real kube-apiserver.")
        print("The etcdadm and Cluster API controllers are stand-ins; this etcdadm does not renew the Secret.")
        with node("first", members.endpoint, site.client_data()) as first:
            if not first.reaches_etcd():
                return [f"the first node could not reach etcd: {first.last_words}"]
            metadata = {"namespace": "kube-system", "name": "before"}
            first.kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": _STORED})
        print("\n1. The first node stores a ConfigMap. A year passes, and the Secret's certificate expires.")
        site.renew(days_left=-1)

        print("\n2. The control: a new node starts with that Secret. It is left trying while the story goes on.")
        with (
            node("control", members.endpoint, site.client_data()) as control,
            StandInEtcdadm(site, members) as etcdadm,
            StandInControlPlane(site) as plane,
        ):
            until(lambda: plane.boots, "the first Machine")
            stale = site.serial
            # The control must fail against a member that is up, so the old member stays until it has.
            etcdadm.may_finish = lambda: not control.server.running
            site.start_rollout("edge-etcd-2")
            config = site.config(rollControlPlane=True)
            print("\n3. Someone starts an etcd rollout, and `pulumi up` finds it under way:\n")
            print(textwrap.indent(yaml.safe_dump({"config": {"certshift:etcd": config["etcd"]}}), "   "))
            project.configure(config)
            code = project.up(check=False).code
            control_reached = control.reaches_etcd()
            if code != 0:
                return [f"pulumi up ended with code {code}"]
            until(lambda: etcdadm.phase == "steady", "the old etcd member to go")

        print("\n4. The old etcd member is gone. A new node starts with what its Machine was given.")
        report, boot = project.outputs()["etcd"][site.name], plane.boots[-1]
        with node("new", boot.endpoint, boot.client) as new:
            found = new.kube.get(*_CONFIG_MAP, "kube-system", "before") if new.reaches_etcd() else None

    print(f"\nstale Secret (serial {stale[:8]}): " + ("reached etcd" if control_reached else control.last_words))
    print(f"certshift    (serial {boot.serial[:8]}): " + (f"reads {found['data']}" if found else new.last_words))
    checks = {
        "the control reached etcd with an expired certificate": not control_reached,
        "the new node does not read what was stored before": found is not None and found["data"] == _STORED,
        f"the control plane replaced {len(plane.boots) - 1} machines, not one": len(plane.boots) == 2,
        "the output is not the probed certificate": (report["serial"], report["probed"]) == (boot.serial, True),
    }
    return [fault for fault, good in checks.items() if not good]
