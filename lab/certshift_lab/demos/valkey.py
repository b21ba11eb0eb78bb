"""Carry a Valkey cluster's TLS across an operator upgrade, then change its root CA under load."""

import re
from pathlib import Path

from certshift_lab import timeline
from certshift_lab.demos._operators import deploy
from certshift_lab.kube import Object
from certshift_lab.lab import Lab
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE
from certshift_lab.pulumi_cli import Project
from certshift_lab.pulumi_echo import PulumiEcho
from certshift_lab.stand_ins.valkey_client import trusting
from certshift_lab.valkey_load import ValkeyLoad
from certshift_lab.valkey_site import KEYS, RELOADING_IMAGE, ValkeySite

PROGRAMS = ("pulumi", "valkey-server")
LAG_SECONDS = 1.5
_MOUNTED = "valkey-cache-server"


def run(lab: Lab, folder: Path) -> list[str]:
    with (
        ValkeySite(lab, folder / "pods", generation=1, lag=LAG_SECONDS) as site,
        Project(lab, folder / "stack", echo=PulumiEcho()) as project,
    ):
        print("\nEach cluster is a real valkey-server primary and replica. The operator and the kubelet are stand-ins.")
        return _upgrade(site, project) or _rotate(site, project)


def _config(site: ValkeySite, generation: int, vouch: Object | None = None) -> Object:
    cache = {
        "namespace": site.namespace,
        "certificates": {"server": {"certManager": {"issuer": "internal"}}},
        "spec": {"shards": 1, "replicas": 1, "image": RELOADING_IMAGE},
        "reloadInterval": "1s",
    }
    issuer = {"privateCA": {"name": site.namespace, "generation": generation}, "vouchFor": vouch}
    return {"issuers": {"internal": issuer}, "valkey": {"cache": cache}}


def _upgrade(site: ValkeySite, project: Project) -> list[str]:
    print("\n1. Under the oldest operator, certshift makes `cache`. The cluster `control` has TLS without certshift.\n")
    if code := deploy(project, _config(site, 1), "--suppress-outputs"):
        return [f"pulumi up ended with code {code}"]
    site.fill("cache")
    site.add_cluster("control", "control-tls")

    print(f"\n2. Both hold {KEYS} keys. Stop the operator, apply the newest CRDs, and run `pulumi up`.\n")
    site.operator.run_generation(None)
    site.install_crds(3)
    if code := project.up("--suppress-outputs", check=False).code:
        return [f"pulumi up ended with code {code}"]

    print("\n3. Start the newest operator.\n")
    site.operator.run_generation(3)
    found = {}
    for name in ("control", "cache"):
        site.wait_for(name, "ClusterHealthy")
        found[name] = tls, keys = all(pod.secret_name for pod in site.pods(name)), min(site.key_counts(name))
        print(f"   {name + ':':8} Ready, {'with TLS' if tls else 'in PLAINTEXT'}, {keys} of {KEYS} keys")
    checks = {
        "the upgrade cost `cache` its TLS or its data": found["cache"] != (True, KEYS),
        "the control kept its TLS or its data, so nothing shows that the order matters": found["control"] != (False, 0),
    }
    return [fault for fault, seen in checks.items() if seen]


def _rotate(site: ValkeySite, project: Project) -> list[str]:
    def bundle() -> bytes:
        trust = site.kube.get("v1", "ConfigMap", CERT_MANAGER_NAMESPACE, f"{site.namespace}-trust") or {}
        return str(trust["data"]["ca.crt"]).encode()

    print("\n4. Raise the CA's `generation` under load. Clients never retry, the replication link is cut again and")
    print(f"   again, and one pod gets changed files {LAG_SECONDS} s late.\n")
    old_root = trusting(bundle())
    with ValkeyLoad(site, "cache", bundle) as load:
        code = deploy(project, _config(site, 2), "--suppress-outputs")
        if named := re.search(r"\{valkey\.cache: ([\w-]+)\}", project.outputs()["issuers"]["internal"]["message"]):
            print("\n   The rotation waits for the clients. They have both roots now, so vouch for them.\n")
            code = deploy(project, _config(site, 2, {"valkey.cache": named[1]}), "--suppress-outputs")
    issuer, complete = project.outputs()["issuers"]["internal"], load.replica_has_every_write()
    still_served = any(site.answers("cache", pod, old_root) for pod in site.pods("cache"))

    print("\n5. The control: overwrite the Secret with a certificate under another root, in one step.")
    with ValkeyLoad(site, "cache", lambda: site.kube.secret(site.namespace, _MOUNTED)["ca.crt"]) as control:
        site.swap_root("cache", _MOUNTED)

    print(f"\nCommands over time ({timeline.LEGEND})")
    for title, each in (("One step", control), ("certshift", load)):
        print(f"\n{title}\n" + timeline.draw(each.timeline, (), lambda sample: f"{sample.host}, {sample.client}", 40))
    print(f"\none step:  {control}\ncertshift: {load}")
    checks = {
        f"pulumi up ended with code {code}": code != 0,
        f"the rotation did not end: {issuer['message']}": (issuer["phase"], issuer["generation"]) != ("stable", 2),
        "commands failed during the rotation": bool(load.failures),
        "the replica lacks some writes": not complete,
        "a pod still serves under the old root": still_served,
        "the control failed nothing, so nothing shows that the load can see an outage": not control.failures,
    }
    return [fault for fault, seen in checks.items() if seen]
