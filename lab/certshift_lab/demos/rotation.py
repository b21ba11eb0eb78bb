"""Change the root CA of live gRPC servers: once in one step, and once by raising `generation`."""

import threading
from contextlib import suppress
from pathlib import Path

from certshift_lab import one_step_swap, timeline
from certshift_lab.grpc_cluster import GrpcCluster, GrpcLoad
from certshift_lab.kube import ApiError, Object
from certshift_lab.lab import Lab
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE
from certshift_lab.pulumi_cli import Project
from certshift_lab.pulumi_echo import PulumiEcho

PROGRAMS = ("pulumi",)
RELOAD_DELAYS = (0, 2)
_PHASES = {"WideningTrust": "widen trust", "MovingLeaves": "move the leaves", "NarrowingTrust": "narrow trust"}


def run(lab: Lab, folder: Path) -> list[str]:
    with (
        GrpcCluster(lab, "orders") as orders,
        GrpcCluster(lab, "control") as control,
        Project(lab, folder, echo=PulumiEcho()) as project,
    ):
        print("\n1. Make a private CA, and certificates for two clusters.\n")
        project.configure(_config(orders, control, 1))
        project.up("--suppress-outputs")
        for cluster in (orders, control):
            cluster.start(*RELOAD_DELAYS)
        print(f"\nEach cluster has two real gRPC servers; one gets changed files {RELOAD_DELAYS[1]} s late.")
        print("Clients use the resolver, on its channel and on new connections, and never retry.")

        print("\n2. certshift: raise `generation` from 1 to 2, and run `pulumi up`.\n")
        old_client = orders.client_files()
        project.configure(_config(orders, control, 2))
        with orders.load(orders.resolver()) as load:
            events = [(load.now(), "pulumi up")]
            threading.Thread(target=_note_phases, args=[lab, load, events], daemon=True).start()
            code = project.up("--suppress-outputs", check=False).code
            events.append((load.now(), "done"))
        issuer = project.outputs()["issuers"]["internal"]
        still_accepted = any(orders.accepts(old_client, server) for server in orders.servers)

        print("\n3. The control: give the other cluster a new root and new certificates in one step.")
        with control.load(control.resolver()) as control_load:
            control_events = [(control_load.now(), "swap")]
            one_step_swap.swap(control)

    print(f"\nCalls over time ({timeline.LEGEND})")
    for title, calls, marks in (("One step", control_load, control_events), ("certshift", load, events)):
        print(f"\n{title}\n" + timeline.draw(calls.timeline, marks, lambda each: f"{each.host}, {each.client}", 40))
    print(f"\none step:  {control_load}\ncertshift: {load}")
    print(f"A client certificate under the old root is now {'ACCEPTED' if still_accepted else 'refused'}.")
    checks = {
        f"pulumi up ended with code {code}": code != 0,
        f"the rotation did not end: {issuer['message']}": (issuer["phase"], issuer["generation"]) != ("stable", 2),
        f"calls failed during the rotation: {load.failures[:1]}": bool(load.failures),
        "the old root is still trusted": still_accepted,
        "the control failed no call, so nothing shows that the load can see an outage": not control_load.failures,
    }
    return [fault for fault, found in checks.items() if found]


def _config(orders: GrpcCluster, control: GrpcCluster, generation: int) -> Object:
    return {
        "issuers": {
            "internal": {"privateCA": {"name": orders.namespace, "generation": generation}},
            "other": {"privateCA": {"name": control.namespace}},
        },
        "clusters": {"orders": orders.entry("internal"), "control": control.entry("other")},
    }


def _note_phases(lab: Lab, load: GrpcLoad, events: list[tuple[float, str]]) -> None:
    with suppress(ApiError):
        for change in lab.kube.watch("v1", "Event", CERT_MANAGER_NAMESPACE):
            if label := _PHASES.get(change["object"].get("reason")):
                events.append((load.now(), label))
