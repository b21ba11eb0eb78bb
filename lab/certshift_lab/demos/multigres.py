"""Turn on internal mTLS for Multigres: once by just setting `internalTLS`, and once by `pulumi up`."""

from pathlib import Path

from certshift_lab.demos._operators import deploy, has_key_in_state, show_callers
from certshift_lab.lab import Lab
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CERTIFICATE, CLUSTER_ISSUER
from certshift_lab.operator_sites import MultigresSite
from certshift_lab.pulumi_cli import Project
from certshift_lab.pulumi_echo import PulumiEcho
from certshift_lab.stand_ins.multigres import install_crds
from certshift_lab.waiting import until

PROGRAMS = ("pulumi",)
_ISSUER = "orders-ca"


def run(lab: Lab, folder: Path) -> list[str]:
    install_crds(lab.kube)
    print("\ncert-manager and the poolers' gRPC servers are real. The operator and the kubelet are stand-ins.")
    print("\n1. The control: just set internalTLS, with no issuer Ready.")
    phase, stuck, codes = _switch_naively(lab)
    print(f"   {stuck} pods wait for Secrets that nothing will issue. Calls to the poolers give {', '.join(codes)}.")

    print("\n2. certshift: the issuer first, with `pulumi up`.\n")
    with MultigresSite(lab) as site, Project(lab, folder, echo=PulumiEcho()) as project:
        site.start()
        entry = {"namespace": site.namespace, "issuer": _ISSUER, "allowDisruption": True}
        config = {"issuers": {_ISSUER: {"privateCA": {"generation": 1}}}, "multigres": {site.name: entry}}
        if code := deploy(project, config):
            return [f"pulumi up ended with code {code}"]
        report = project.outputs()["multigres"][site.name]
        if report["state"] != "ready":
            return [f"the cluster is held: {report['message']}"]
        issuer = lab.kube.get(*CLUSTER_ISSUER, None, _ISSUER) or {}
        signer = lab.kube.secret(CERT_MANAGER_NAMESPACE, issuer["spec"]["ca"]["secretName"])
        client = site.secret(site.identity("multigres-operator"))
        accepted, leaked = site.wrongly_accepted(client, signer), has_key_in_state(project, (signer, client))
        final = site.cluster()["status"]["phase"]

    show_callers(accepted)
    print(f"\njust setting internalTLS: {phase}, with {stuck} pods stuck")
    print(f"certshift:                {final}. {report['message']}")
    checks = {
        "no call proved the result": not report["probed"],
        "a private key is in Pulumi's state": leaked,
        f"a pooler let in: {', '.join(accepted)}": accepted,
        "the control lost no pooler, so this run does not show that the order matters": "UNAVAILABLE" not in codes,
    }
    return [fault for fault, found in checks.items() if found]


def _switch_naively(lab: Lab) -> tuple[str, int, list[str]]:
    with MultigresSite(lab, "control") as site:
        site.start()
        site.patch({"internalTLS": {"enabled": True}})

        def is_stuck() -> bool:
            certificate = lab.kube.get(*CERTIFICATE, site.namespace, site.server_name) or {}
            waits = {secret for _, secret in set(site.operator.pods.failed_mounts)}
            return "status" in certificate and site.server_name in waits

        until(is_stuck, "the control's poolers to wait for their Secret")
        site.operator.stop()
        stuck = {pod for pod, _ in site.operator.pods.failed_mounts}
        return site.cluster()["status"]["phase"], len(stuck), sorted(site.call(None))
