"""Temporal under the stand-in operator, with real cert-manager and a real Temporal server."""

import pytest

from certshift.engine.run import CannotRemoveError
from certshift_lab import crds, manifests
from certshift_lab.demos import temporal as demo
from certshift_lab.manifests import CERTIFICATE, SECRET
from certshift_lab.operator_sites import TemporalSite
from certshift_lab.stand_ins.temporal import TEMPORAL_CLIENT, cluster_spec
from certshift_lab.stand_ins.temporal_pki import ISSUER
from certshift_lab.waiting import until
from tests.support.crds import BEST_CRD_ROOT, both_crds
from tests.support.operator_stack import Stack, outcome

ON = ("ready", "MtlsOn", True)
ROOT = "flow-root-ca-certificate"


def names(site, kind):
    return {each["metadata"]["name"] for each in site.kube.list(*kind, site.namespace)}


def stored(site):
    return {name: site.secret(name) for name in names(site, SECRET)}


@both_crds
def test_a_live_cluster_gets_mtls_with_no_pod_waiting_and_nothing_reissued(lab, crd_root):
    crds.install(lab.kube, "temporal", crd_root)
    with TemporalSite(lab) as site:
        site.start(ui={"enabled": True}, admintools={"enabled": True})
        apps, before = f"{site.namespace}-apps", site.cluster()
        lab.kube.apply(manifests.namespace(apps))
        entry = {"internode": True, "frontend": True, "clients": {"billing": {"namespace": apps}}}
        stack = Stack(site, "temporal", entry)

        assert outcome(stack.up()) == ("held", "DisruptionNotAllowed", False)
        assert (stack.writes, site.call(None)) == ([], {"OK"})

        assert "8 Secrets" in stack.preview(allowDisruption=True).preview
        if crd_root == crds.REDUCED:
            report, kills = stack.up_killed_after_every_write()
            assert kills > 40
        else:
            report = stack.up()
        assert outcome(report) == ON
        assert site.forwarder.forwarded
        assert site.operator.pods.failed_mounts == set()

        certificates = {each["metadata"]["name"]: each for each in lab.kube.list(*CERTIFICATE, site.namespace)}
        assert len(certificates) == 9
        assert [name for name, each in certificates.items() if "revision" in each["status"]] == ["flow-billing"]
        assert not [name for kind in (ISSUER, SECRET) for name in names(site, kind) if "certshift" in name]
        after = site.cluster()
        assert {key: value for key, value in after["spec"].items() if key != "mTLS"} == before["spec"]
        assert "annotations" not in after["metadata"]

        billing = lab.kube.secret(*report["clientSecrets"]["billing"].split("/"))
        assert site.wrongly_accepted(billing, site.secret("flow-frontend-intermediate-ca-certificate")) == []
        for client in ("worker", "ui", "admintools"):
            assert site.call(site.secret(f"flow-{client}-mtls-certificate")) == {"OK"}
        stack.assert_at_rest()

        with pytest.raises(CannotRemoveError, match=r"TemporalClusterClient .*billing"):
            stack.destroy()
        stack.destroy(allowDelete=["flow"])
        assert lab.kube.list(*TEMPORAL_CLIENT, apps) == []
        assert site.cluster()["spec"] == after["spec"]
        assert site.call(site.secret("flow-worker-mtls-certificate")) == {"OK"}


def test_frontend_later_then_new_intermediates_then_a_new_root(lab):
    crds.install(lab.kube, "temporal", BEST_CRD_ROOT)
    with TemporalSite(lab) as site:
        site.start()
        stack = Stack(site, "temporal", {"internode": True, "allowDisruption": True})
        assert outcome(stack.up()) == ON
        assert site.call(None) == {"OK"}
        internode = stored(site)

        assert outcome(stack.up(frontend=True, allowDisruption="for-frontend")) == ON
        first = stored(site)
        assert internode.items() <= first.items()

        report, _ = stack.up_killed_after_every_write(intermediateGeneration=2, allowDisruption=False)
        second = stored(site)
        assert outcome(report) == ON
        assert [name for name in first if first[name] == second[name]] == [ROOT]
        assert site.call(first["flow-worker-mtls-certificate"]) == {"OK"}

        assert outcome(stack.up(generation=2)) == ("held", "RootChangeNeedsWindow", False)
        assert stack.writes == []

        assert "the root changes" in stack.preview(allowDisruption=True).preview
        report, third = stack.up(), stored(site)
        assert outcome(report) == ON
        assert {each["ca.crt"] for each in third.values()} == {third[ROOT]["tls.crt"]} != {first[ROOT]["tls.crt"]}
        old_client = second["flow-worker-mtls-certificate"] | {"ca.crt": third[ROOT]["tls.crt"]}
        assert (site.call(old_client), site.call(third["flow-worker-mtls-certificate"])) == ({"UNAVAILABLE"}, {"OK"})
        assert site.operator.pods.failed_mounts == set()
        assert sum(pod.startswith("flow-history") for pod in site.operator.pods.started) == 5
        stack.assert_at_rest()


def test_a_made_cluster_with_short_lifetimes_whose_root_cert_manager_renews(lab):
    crds.install(lab.kube, "temporal", BEST_CRD_ROOT)
    tiers = {"rootCACertificate": "2h", "intermediateCAsCertificates": "1h30m", "internodeCertificate": "1h"}
    entry = {"internode": True, "certificatesDuration": tiers, "renewBefore": "50m", "generation": 3}
    entry["refreshInterval"] = "5m"
    with TemporalSite(lab, server=False) as site:
        stack = Stack(site, "temporal", entry | {"spec": cluster_spec(), "probe": {"statusOnly": True}})
        report = stack.up()
        assert outcome(report) == ("ready", "MtlsOn", False)
        assert "status alone" in report["message"]
        assert any("gives the root a new key" in warning for warning in report["warnings"])
        assert site.cluster()["spec"]["mTLS"]["certificatesDuration"]["intermediateCAsCertificates"] == "1h30m0s"
        assert site.operator.pods.failed_mounts == set()
        stack.assert_at_rest()

        before = stored(site)
        renew = {"type": "Issuing", "status": "True", "reason": "Renewing", "observedGeneration": 1}
        patch = [{"op": "add", "path": "/status/conditions/-", "value": renew}]
        lab.kube.patch(*CERTIFICATE, site.namespace, ROOT, patch, "status")
        until(lambda: site.secret(ROOT) != before[ROOT], "cert-manager to renew the root")
        report = stack.up()
        assert (report["reason"], stack.writes) == ("RootChangeNeedsWindow", [])
        assert "was renewed" in report["message"]

        assert stack.up(allowDisruption=True)["state"] == "ready"
        assert {each["ca.crt"] for each in stored(site).values()} == {site.secret(ROOT)["tls.crt"]}

        with pytest.raises(CannotRemoveError, match="allowDelete"):
            stack.destroy()
        assert site.cluster()
        stack.destroy(allowDelete=["temporal.flow"])
        assert (site.cluster(), names(site, SECRET)) == ({}, set())


def test_the_demo_passes_through_real_pulumi_and_its_naive_control_does_not(lab, tmp_path, capsys):
    assert demo.run(lab, tmp_path) == []
    printed = capsys.readouterr().out
    assert "just setting spec.mTLS: 4 pods waited" in printed
    assert "certshift:              0 pods waited" in printed
