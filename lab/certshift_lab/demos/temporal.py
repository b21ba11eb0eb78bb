"""Turn on mTLS for a running Temporal server: once by just setting `spec.mTLS`, and once by `pulumi up`."""

from pathlib import Path

from certshift_lab import crds
from certshift_lab.demos._operators import deploy, has_key_in_state, show_callers
from certshift_lab.lab import Lab
from certshift_lab.manifests import CERTIFICATE
from certshift_lab.operator_sites import TemporalSite
from certshift_lab.pulumi_cli import Project
from certshift_lab.pulumi_echo import PulumiEcho

PROGRAMS = ("pulumi", "temporal-server")


def run(lab: Lab, folder: Path) -> list[str]:
    crds.install(lab.kube, "temporal")
    print("\nThe Temporal server and cert-manager are real. The operator and the kubelet are stand-ins.")
    print("\n1. The control: just set spec.mTLS.")
    with TemporalSite(lab, "control", server=False) as control:
        control.start()
        control.patch({"mTLS": {"internode": {"enabled": True}}})
        control.wait_until_settled()
    for pod, secret in sorted(control.operator.pods.failed_mounts):
        print(f"   Pod {pod} waited for the Secret {secret}")

    print("\n2. certshift: the Secrets first, with `pulumi up`.\n")
    with TemporalSite(lab) as site, Project(lab, folder, echo=PulumiEcho()) as project:
        site.start()
        entry = {"namespace": site.namespace, "internode": True, "frontend": True, "allowDisruption": True}
        if code := deploy(project, {"temporal": {site.name: entry}}):
            return [f"pulumi up ended with code {code}"]
        report = project.outputs()["temporal"][site.name]
        if report["state"] != "ready":
            return [f"the cluster is held: {report['message']}"]
        certificates = lab.kube.list(*CERTIFICATE, site.namespace)
        reissued = sum("revision" in each["status"] for each in certificates)
        leaked = has_key_in_state(project, (site.secret(each["spec"]["secretName"]) for each in certificates))
        signer = site.secret("flow-frontend-intermediate-ca-certificate")
        accepted = site.wrongly_accepted(site.secret("flow-worker-mtls-certificate"), signer)

    naive, ours = (len({pod for pod, _ in each.operator.pods.failed_mounts}) for each in (control, site))
    show_callers(accepted)
    print(f"\njust setting spec.mTLS: {naive} pods waited for a Secret")
    print(f"certshift:              {ours} pods waited, and {reissued} of {len(certificates)} Secrets were reissued")
    checks = {
        "no call proved the result": not report["probed"],
        "a pod waited for a Secret": ours,
        "cert-manager reissued a Secret": reissued,
        "a private key is in Pulumi's state": leaked,
        f"the frontend let in: {', '.join(accepted)}": accepted,
        "no pod of the control waited, so this run does not show that a wait can be seen": not naive,
    }
    return [fault for fault, found in checks.items() if found]
