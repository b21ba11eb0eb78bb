"""Temporal's decisions, on paper."""

from datetime import timedelta
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.errors import CertshiftError
from certshift.kube.objects import annotations_of, dig, encode_data, name_of
from certshift.pki.material import fingerprint, read_certificates
from certshift.stack.load import build_stack
from certshift_lab.manifests import CERTIFICATE, DEPLOYMENT, SECRET, manifest
from certshift_lab.stand_ins.temporal import TEMPORAL_CLIENT, cluster_spec
from tests.support.paper_operators import PaperTemporal

ROOT = "flow-root-ca-certificate"
BOTH = {"internode": True, "frontend": True}
SHORT = {"rootCACertificate": "2h", "intermediateCAsCertificates": "1h30m"} | dict.fromkeys(
    ("internodeCertificate", "frontendCertificate", "clientCertificates"), "1h"
)


def plaintext(cluster=None, **entry):
    paper = PaperTemporal(**BOTH | {"allowDisruption": True} | entry)
    paper.start(cluster_spec(**cluster or {}))
    return paper


def secured(**entry):
    paper = plaintext(**entry)
    assert paper.up().step.reason == "MtlsOn"
    paper.entry["allowDisruption"] = False
    paper.cert_manager.issued.clear()
    return paper


def secrets(paper):
    return {name_of(each): each["data"] for each in paper.kube.list(*SECRET, "prod")}


def assert_held(paper, reason, words, **changes):
    step = paper.up(**changes).step
    assert (step.reason, paper.acts) == (reason, [])
    assert words in step.message


wishes = st.fixed_dictionaries(
    {
        "frontend": st.booleans(),
        "allowDisruption": st.booleans(),
        "generation": st.integers(1, 2),
        "intermediateGeneration": st.integers(1, 2),
    }
)


@settings(max_examples=8)
@given(st.lists(st.tuples(wishes, st.integers(3, 50)), min_size=1, max_size=3), st.booleans(), st.integers())
def test_no_pod_waits_no_root_moves_outside_a_window_and_every_history_can_be_finished(runs, begins_on, seed):
    paper, random, had_window = (secured if begins_on else plaintext)(frontend=False), Random(seed), False
    roots, mtls = paper.roots_in_use(), dig(paper.cluster, "spec", "mTLS", "internode")
    for wish, rounds_until_killed in runs:
        paper.begin(**wish)
        had_window |= wish["allowDisruption"]
        for _ in range(rounds_until_killed):
            paper.step(writes=1)
            random.choice((paper.operator, paper.cert_manager)).reconcile()
            assert had_window or (paper.roots_in_use(), dig(paper.cluster, "spec", "mTLS", "internode")) == (
                roots,
                mtls,
            )
    decision = paper.up(frontend=True, allowDisruption=True, generation=2, intermediateGeneration=2)
    assert (decision.step.reason, decision.probed) == ("MtlsOn", True)
    assert (paper.operator.pods.failed_mounts, paper.outdated_pods()) == (set(), [])
    assert paper.roots_in_use() == {paper.kube.secret("prod", ROOT)["tls.crt"]}
    assert not paper.roots_in_use() & roots
    assert (paper.up().report(), paper.acts) == (decision.report(), [])


@pytest.mark.parametrize(
    ("cluster", "clients"),
    [
        ({}, {"worker"}),
        ({"ui": {"enabled": True}, "admintools": {"enabled": True}}, {"worker", "ui", "admintools"}),
        ({"services": {"internalFrontend": {"enabled": True}}}, set()),
    ],
)
def test_exactly_the_secrets_in_use_are_seeded_and_the_operator_keeps_them(cluster, clients):
    paper = plaintext(cluster, extraDnsNames=["flow.example.com"])
    assert paper.up().step.reason == "MtlsOn"
    assert {name.split("-")[1] for name in secrets(paper) if "mtls" in name} == clients
    assert len(secrets(paper)) == len(paper.cert_manager.issued) == 5 + len(clients)
    assert all(name.startswith("certshift.") for name in paper.cert_manager.issued)
    assert paper.operator.pods.failed_mounts == set()


def test_the_naive_order_makes_pods_wait():
    paper = plaintext()
    paper.patch(mTLS={"internode": {"enabled": True}})
    paper.idle()
    assert len({pod for pod, _ in paper.operator.pods.failed_mounts}) == 4


def test_short_lifetimes_are_accepted_and_written_as_go_does():
    paper = plaintext(certificatesDuration=SHORT, renewBefore="55m")
    decision = paper.up()
    assert (decision.step.reason, paper.cluster["spec"]["mTLS"]["renewBefore"]) == ("MtlsOn", "55m0s")
    assert ["refreshInterval" in decision.warnings[0], "new key" in decision.warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (BOTH | {"renewBefore": "720h"}, "expired CA certificate"),
        ({"frontend": True}, "turn internode mTLS on too"),
        ({}, "say `internode: true`"),
        ({"internode": True, "clients": {"billing": None}}, "need `frontend: true`"),
        (BOTH | {"clients": {"worker": None}}, "rename it"),
        (BOTH | {"clients": {"c" * 46: None}}, "45 characters fit"),
        (BOTH | {"spec": {"mTLS": {}}}, "move its settings"),
    ],
)
def test_a_wrong_entry_is_an_error_with_its_place(entry, words):
    with pytest.raises(CertshiftError, match=r"temporal\.flow") as error:
        build_stack({"temporal": {"flow": {"namespace": "prod", **entry}}}, Path())
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("cluster", "entry", "reason", "words"),
    [
        ({}, {"allowDisruption": False}, "DisruptionNotAllowed", "until each caller has switched"),
        ({"mTLS": {"provider": "istio"}}, {}, "OtherProvider", "istio"),
        ({"mTLS": {"renewBefore": "720h"}}, {}, "RenewalOverlap", "already has"),
        ({}, {"name": "other"}, "ClusterNotFound", "prod/other"),
        ({}, {"spec": cluster_spec()}, "NameTaken", "leave out spec"),
    ],
)
def test_what_can_be_known_is_held_before_any_write(cluster, entry, reason, words):
    assert_held(plaintext(cluster, **entry), reason, words)


def test_a_cluster_that_another_controller_owns_is_never_taken():
    paper = PaperTemporal(**BOTH)
    paper.start(cluster_spec(), ownerReferences=[{"kind": "Platform", "name": "all", "controller": True}])
    assert_held(paper, "OwnedByController", "Platform all")


def test_a_strangers_secret_or_certificate_under_the_operators_name_is_never_overwritten():
    paper = plaintext()
    paper.kube.create(manifest(*SECRET, "prod", ROOT, data=encode_data(paper.kube.certify({"commonName": "mine"}))))
    assert_held(paper, "SecretInTheWay", "its names are not")
    paper.kube.create(manifest(*CERTIFICATE, "prod", "rival", spec={"secretName": ROOT}))
    assert_held(paper, "SecretInTheWay", "Certificate prod/rival")


def test_a_client_name_that_another_namespace_has_is_refused():
    paper = plaintext(clients={"billing": {"namespace": "apps"}})
    reference = {"clusterRef": {"name": "flow", "namespace": "prod"}}
    paper.kube.create(manifest(*TEMPORAL_CLIENT, "other", "billing", spec=reference))
    assert_held(paper, "ClientNameTaken", "share one certificate")


def test_turning_off_needs_the_same_consent_and_turning_on_again_keeps_the_root():
    paper = secured()
    before = secrets(paper)
    assert_held(paper, "DisruptionNotAllowed", "turn off internode and frontend", internode=False, frontend=False)
    assert (paper.up(allowDisruption=True).step.reason, paper.roots_in_use()) == ("MtlsOff", set())
    assert (paper.up(**BOTH).step.reason, secrets(paper)) == ("MtlsOn", before)


def test_a_new_root_is_issued_from_the_top_down_and_the_restart_comes_last():
    paper = secured(clients={"billing": {"namespace": "apps"}})
    assert_held(paper, "RootChangeNeedsWindow", "generation was raised", generation=2)
    assert paper.up(allowDisruption=True).step.reason == "MtlsOn"
    tiers = [0 if "root" in name else 1 if "intermediate" in name else 2 for name in paper.cert_manager.issued]
    assert tiers == [0, 1, 1, 2, 2, 2, 2]
    assert [reason for reason, _ in paper.acts][-3:] == ["Reissuing", "Restarting", "Reissued"]
    assert {paper.kube.secret("apps", "flow-billing-mtls-certificate")["ca.crt"]} == paper.roots_in_use()
    assert_held(paper, "GenerationLowered", "generation: 2", generation=1)


def test_a_window_that_closes_stops_a_change_of_root_only_while_no_pods_trust_has_moved():
    paper = secured()
    paper.up(generation=2, allowDisruption=True, rounds=2)
    assert paper.cert_manager.issued == [ROOT]
    assert_held(paper, "RootChangeNeedsWindow", "was begun", allowDisruption=False)
    paper.up(allowDisruption=True, rounds=1)
    assert (paper.up(allowDisruption=False).step.reason, paper.outdated_pods()) == ("MtlsOn", [])


def test_a_lifetime_that_would_replace_the_root_needs_a_window():
    paper, longer = secured(), {"rootCACertificate": "100000h"}
    assert_held(paper, "RootChangeNeedsWindow", "rootCACertificate", certificatesDuration=longer)
    assert (paper.up(allowDisruption=True).step.reason, paper.outdated_pods()) == ("MtlsOn", [])
    assert paper.cert_manager.issued.count(ROOT) == 1


def test_a_leaf_that_another_ca_signed_is_replaced_although_it_is_ready():
    paper, name = secured(), "flow-frontend-certificate"
    foreign = paper.kube.certify(paper.kube.get(*CERTIFICATE, "prod", name)["spec"])
    paper.kube.patch(*SECRET, "prod", name, {"data": encode_data(foreign)})
    expiry = read_certificates(foreign["tls.crt"])[0].not_valid_after_utc
    paper.kube.patch(*CERTIFICATE, "prod", name, {"status": {"notAfter": f"{expiry:%FT%TZ}"}})
    assert (paper.up().step.reason, paper.cert_manager.issued) == ("MtlsOn", [name])


def test_the_roots_own_renewal_is_announced_a_year_ahead():
    paper = secured()
    assert paper.up().warnings == []
    renewal = paper.kube.now + timedelta(days=300)
    paper.kube.patch(*CERTIFICATE, "prod", ROOT, {"status": {"renewalTime": f"{renewal:%FT%TZ}"}})
    assert f"new key on {renewal:%F}" in paper.up().warnings[0]


def test_ready_is_not_believed_while_the_ui_has_not_rolled():
    paper = secured(cluster={"ui": {"enabled": True}})
    stuck = {"availableReplicas": 0, "conditions": [{"reason": "ProgressDeadlineExceeded"}]}
    paper.kube.patch(*DEPLOYMENT, "prod", "flow-ui", {"status": stuck})
    assert_held(paper, "RolloutStuck", "Deployment prod/flow-ui")


def test_only_a_reply_and_a_refusal_count_as_probed():
    paper = secured()
    paper.demands_certificate = False
    assert paper.up(rounds=4).step.reason == "StillAccepted"
    paper.reachable = False
    report = paper.up().report()
    assert (report["state"], report["probed"], "no port forward" in report["message"]) == ("ready", False, True)


def test_an_unlisted_client_is_kept_until_its_deletion_is_allowed():
    paper = secured(clients={"billing": None})
    assert "no longer listed" in paper.up(clients={}).warnings[0]
    paper.config["allowDelete"] = ["flow"]
    assert (paper.up().warnings, paper.kube.list(*TEMPORAL_CLIENT)) == ([], [])


def test_removal_leaves_mtls_on_and_clears_up_after_a_killed_switch():
    paper = secured()
    paper.config["allowDelete"] = ["flow"]
    assert (paper.up(removing=True).step.reason, paper.acts) == ("Removed", [])

    paper = plaintext()
    paper.config["allowDelete"] = ["flow"]
    paper.up(rounds=6)
    assert ROOT in secrets(paper)
    assert (paper.up(removing=True).step.reason, secrets(paper), paper.kube.list(*CERTIFICATE)) == ("Removed", {}, [])


class TestVersion1Records:
    """Clusters carry these texts. Add to this class, and change nothing in it."""

    def test_what_is_written(self):
        paper = PaperTemporal(internode=True, allowDisruption=True, spec={"numHistoryShards": 1})
        paper.up()
        assert annotations_of(paper.cluster) == {
            "certshift.io/applied-spec": '{"version":1,"spec":{"numHistoryShards":1}}'
        }
        middle = paper.kube.secret("prod", "flow-internode-intermediate-ca-certificate")["tls.crt"]
        paper.up(intermediateGeneration=2, rounds=1)
        assert annotations_of(paper.kube.get(*SECRET, "prod", ROOT))["certshift.io/temporal-ca"] == (
            '{"version":1,"generation":1,"intermediateGeneration":2,'
            f'"retired":["{fingerprint(read_certificates(middle)[0])}"],"changesRoot":false}}'
        )

    def test_a_rotation_that_version_1_began_is_finished(self):
        paper = secured()
        text = '{"version":1,"generation":4,"intermediateGeneration":3,"retired":["ab","cd"],"changesRoot":true}'
        paper.kube.patch(*SECRET, "prod", ROOT, {"metadata": {"annotations": {"certshift.io/temporal-ca": text}}})
        assert paper.up(generation=4, intermediateGeneration=3).step.reason == "MtlsOn"
        assert annotations_of(paper.cluster) == {"certshift.io/restarted-for": "956a04a7ea"}

    def test_a_later_version_is_refused(self):
        paper, marks = secured(), {"certshift.io/temporal-ca": '{"version":2}'}
        paper.kube.patch(*SECRET, "prod", ROOT, {"metadata": {"annotations": marks}})
        with pytest.raises(CertshiftError, match="newer certshift"):
            paper.up()
