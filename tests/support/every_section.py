"""Something running in the lab for each section, and a stack file with one private CA for Multigres and Valkey."""

from contextlib import ExitStack, contextmanager

from certshift_lab import crds
from certshift_lab.manifests import CLUSTER_ISSUER
from certshift_lab.operator_sites import MultigresSite, TemporalSite
from certshift_lab.seed import stack_config
from certshift_lab.stand_ins.etcd_site import EtcdSite
from certshift_lab.stand_ins.etcdadm import StandInEtcdadm
from certshift_lab.valkey_site import ValkeySite
from tests.support.crds import BEST_CRD_ROOT


@contextmanager
def every_section(site, folder):
    """Yields the stack's config, and the sites of Multigres, Temporal, Valkey and etcd."""
    lab = site.lab
    for system in ("multigres", "temporal", "cluster-api", "etcdadm"):
        crds.install(lab.kube, system, BEST_CRD_ROOT)
    with ExitStack() as running:
        running.callback(lab.kube.delete, *CLUSTER_ISSUER, None, "supabase-issuer")
        orders = running.enter_context(MultigresSite(lab))
        orders.start()
        flow = running.enter_context(TemporalSite(lab, server=False))
        flow.start()
        cache = running.enter_context(ValkeySite(lab, folder, crd_root=BEST_CRD_ROOT))
        cache.add_cluster("cache", "cache-tls")
        edge = EtcdSite(lab.kube)
        edge.create("https://127.0.0.1:1", days_left=30)
        StandInEtcdadm(edge).reconcile()

        config = stack_config(site, site.add_apps("grafana")) | edge.config(rollControlPlane=False)
        config["issuers"]["internal"] = {"privateCA": {"generation": 1}}
        config["multigres"] = {"orders": {"namespace": orders.namespace, "issuer": "internal", "allowDisruption": True}}
        both = {"internode": True, "frontend": True, "allowDisruption": True}
        config["temporal"] = {"flow": {"namespace": flow.namespace, "probe": {"statusOnly": True}, **both}}
        issued = {"server": {"certManager": {"issuer": "internal"}}}
        config["valkey"] = {"cache": {"namespace": cache.namespace, "certificates": issued}}
        yield config, orders, flow, cache, edge
