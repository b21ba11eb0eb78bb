"""What fails at preview, by name, before any write."""

import json

import pytest
import yaml

from certshift.errors import ClusterError
from certshift_lab.api_server import ApiServer
from certshift_lab.pulumi_cli import Project
from tests.support import runs

CONFIG = {
    "issuers": {"ca": {"existing": {"name": "ca"}}},
    "gateways": {"public": {"namespace": "edge", "name": "shared"}},
    "apps": {
        "wiki": {
            "gateway": "public",
            "namespace": "docs",
            "hostname": "wiki.example.test",
            "certificate": {"certManager": {"issuer": "ca"}},
        }
    },
}


@pytest.fixture(scope="module")
def bare_cluster(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("bare")) as server:
        yield server


def test_every_missing_permission_is_named(api_server):
    api_server.install_gateway_crds()
    with pytest.raises(ClusterError) as refused:
        runs.preview(api_server.kubeconfig_for("nobody"), CONFIG)
    problems = str(refused.value).splitlines()
    assert "The user lacks the permission to patch gateways.gateway.networking.k8s.io in namespace edge." in problems
    assert "The user lacks the permission to get, list, watch namespaces in the whole cluster." in problems
    assert any(
        "create, delete" in line and "certificates.cert-manager.io in namespace docs" in line for line in problems
    )


def test_pulumi_names_a_missing_crd_an_unreachable_cluster_and_another_cluster(api_server, bare_cluster, tmp_path):
    def refusal(command):
        result = project.run(*command.split(), check=False)
        assert result.code != 0
        assert "Traceback" not in result.output
        return result.output

    with Project(bare_cluster, tmp_path / "project") as project:
        project.configure(CONFIG)
        output = refusal("preview")
        assert "lacks the CRD listenersets.gateway.networking.k8s.io" in output
        assert "lacks the CRD certificates.cert-manager.io" in output

        project.configure({})
        project.up()
        elsewhere = yaml.safe_load(api_server.kubeconfig.read_text())
        project.configure({"kubernetes:kubeconfig": str(api_server.kubeconfig)})
        assert "leads to another cluster than this stack's" in refusal("preview")
        project.env["KUBECONFIG"] = str(api_server.kubeconfig)
        assert "leads to another cluster than this stack's" in refusal("destroy --yes")

        elsewhere["clusters"][0]["cluster"]["server"] = "https://127.0.0.1:1"
        project.configure({"kubernetes:kubeconfig": json.dumps(elsewhere)})
        assert "The cluster at https://127.0.0.1:1 cannot be reached" in refusal("preview")
