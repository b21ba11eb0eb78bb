"""One stack file with every section, through the real `pulumi`, with one private CA for Multigres and Valkey."""

import base64
import json

from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, SECRET
from certshift_lab.valkey_site import KEYS
from tests.support.every_section import every_section

SECTIONS = ("apps", "multigres", "temporal", "valkey", "etcd")


def outcomes(project):
    outputs = project.outputs()
    entries = (entry for section in SECTIONS for entry in outputs[section].items())
    return {name: (report["state"], report["reason"], report["probed"]) for name, report in entries}


def test_every_section_in_one_stack(lab, site, project, tmp_path):
    with every_section(site, tmp_path) as (config, orders, flow, cache, edge):
        stale = edge.serial
        project.configure(config)
        written = project.preview().output + project.up().output + json.dumps(project.state())
        found = outcomes(project)
        assert found.pop("grafana")[::2] == ("onListenerSet", True)
        assert found == {
            "orders": ("ready", "MtlsOn", True),
            "flow": ("ready", "MtlsOn", False),
            "cache": ("held", "RootChange", False),
            "edge": ("ready", "Current", False),
        }
        assert project.outputs()["etcd"]["edge"]["serial"] == edge.serial != stale
        project.preview("--expect-no-changes")

        config["valkey"]["cache"]["bridgeRoots"] = True
        project.configure(config)
        written += project.up().output + json.dumps(project.state())
        assert outcomes(project)["cache"] == ("ready", "Serving", True)
        project.refresh("--expect-no-changes")
        project.preview("--expect-no-changes")
        for namespace in (CERT_MANAGER_NAMESPACE, orders.namespace, flow.namespace, cache.namespace, edge.namespace):
            for secret in lab.kube.list(*SECRET, namespace):
                if key := secret.get("data", {}).get("tls.key"):
                    assert base64.b64decode(key).splitlines()[2].decode() not in written
                    assert key[120:180] not in written

        specs = orders.cluster()["spec"], flow.cluster()["spec"], cache.cluster("cache")["spec"]
        refused = project.destroy(check=False)
        assert (refused.code != 0, "issuers.internal cannot leave the stack" in refused.output) == (True, True)
        project.configure(config | {"allowDelete": ["issuers.internal"]})
        project.up()
        project.destroy()
        assert (orders.cluster()["spec"], flow.cluster()["spec"], cache.cluster("cache")["spec"]) == specs
        assert cache.key_counts("cache") == [KEYS, KEYS]
        assert "tls-grafana" in site.listeners()
