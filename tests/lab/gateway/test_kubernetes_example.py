"""The example that has certshift beside pulumi-kubernetes."""

from pathlib import Path

from certshift_lab import manifests
from certshift_lab.pulumi_cli import Project

PROGRAM = (Path(__file__).parents[3] / "examples/kubernetes/__main__.py").read_text()


def test_the_provider_chooses_the_cluster_and_the_route_gets_a_host(lab, site, tmp_path):
    with Project(lab, tmp_path, PROGRAM, kubernetes_plugin=True, echo=print) as project:
        del project.env["KUBECONFIG"]
        project.env["HOME"] = str(tmp_path)
        project.configure({"kubeconfig": lab.kubeconfig, "gatewayNamespace": site.namespace, "ca": lab.ca_file})
        assert "certshift:Shift" in project.preview().output
        project.up()
        outputs = project.outputs()
        assert outputs["state"] == "onListenerSet"
        _, endpoints = manifests.backend(outputs["namespace"], "store", lab.add_backend("store"), False)
        site.kube.apply(endpoints)
        site.wait_until_served("store.lab.test")
        project.destroy()
    assert site.kube.get(*manifests.NAMESPACE, None, outputs["namespace"]) is None
    assert "allowedListeners" not in site.gateway()["spec"]
