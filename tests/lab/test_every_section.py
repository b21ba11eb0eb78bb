"""One stack file with every section, through the real `pulumi`, with one private CA for Multigres and Valkey."""

import base64
import json
from contextlib import ExitStack

from certshift_lab import crds
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CLUSTER_ISSUER, SECRET
from certshift_lab.operator_sites import MultigresSite, TemporalSite
from certshift_lab.seed import stack_config
from certshift_lab.stand_ins.etcd_site import EtcdSite
from certshift_lab.stand_ins.etcdadm import StandInEtcdadm
from certshift_lab.valkey_site import KEYS, ValkeySite
from tests.support.crds import BEST_CRD_ROOT

SECTIONS = ("apps", "multigres", "temporal", "valkey", "etcd")


def outcomes(project):
    outputs = project.outputs()
    entries = (entry for section in SECTIONS for entry in outputs[section].items())
    return {name: (report["state"], report["reason"], report["probed"]) for name, report in entries}


def test_every_section_in_one_stack(lab, site, project, tmp_path):
    for system in ("multigres", "temporal", "cluster-api", "etcdadm"):
        crds.install(lab.kube, system, BEST_CRD_ROOT)
    with ExitStack() as running:
        running.callback(lab.kube.delete, *CLUSTER_ISSUER, None, "supabase-issuer")
        orders = running.enter_context(MultigresSite(lab))
        orders.start()
        flow = running.enter_context(TemporalSite(lab, server=False))
        flow.start()
        cache = running.enter_context(ValkeySite(lab, tmp_path, crd_root=BEST_CRD_ROOT))
        cache.add_cluster("cache", "cache-tls")
        edge = EtcdSite(lab.kube)
        edge.create("https://127.0.0.1:1", days_left=30)
        StandInEtcdadm(edge).reconcile()
        stale = edge.serial

        config = stack_config(site, site.add_apps("grafana")) | edge.config(rollControlPlane=False)
        config["issuers"]["internal"] = {"privateCA": {"generation": 1}}
        config["multigres"] = {"orders": {"namespace": orders.namespace, "issuer": "internal", "allowDisruption": True}}
        both = {"internode": True, "frontend": True, "allowDisruption": True}
        config["temporal"] = {"flow": {"namespace": flow.namespace, "probe": {"statusOnly": True}, **both}}
        issued = {"server": {"certManager": {"issuer": "internal"}}}
        config["valkey"] = {"cache": {"namespace": cache.namespace, "certificates": issued}}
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
