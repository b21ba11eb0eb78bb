"""Multigres's decisions, on paper."""

from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.errors import CertshiftError
from certshift.kube.objects import annotations_of, dig, encode_data, is_true, name_of
from certshift.kube.writes import Delete
from certshift.stack.load import build_stack
from certshift_lab.manifests import CERTIFICATE, CLUSTER_ISSUER, DEPLOYMENT, SECRET, manifest
from certshift_lab.stand_ins.multigres import cluster_spec
from certshift_lab.stand_ins.multigres_shards import SHARD
from certshift_lab.stand_ins.pods import POD
from tests.support.paper_operators import PaperMultigres

POOLER = "multipooler.orders.prod.multigres.internal"
ALIAS = "supabase-issuer"


def plaintext(**options):
    paper = PaperMultigres(**{"allowDisruption": True} | options)
    paper.start(cluster_spec())
    return paper


def secured(**options):
    paper = plaintext(**options)
    assert paper.up().step.reason == "MtlsOn"
    paper.entry["allowDisruption"] = False
    return paper


def add_issuer(paper, name, duration="87600h"):
    """An existing ClusterIssuer with a root of its own, as the `issuers` entry of the same name."""
    files = paper.kube.certify({"commonName": name, "isCA": True, "duration": duration})
    paper.kube.create(manifest(*SECRET, "cert-manager", name, data=encode_data(files)))
    issuer = {"apiVersion": CLUSTER_ISSUER[0], "kind": CLUSTER_ISSUER[1], "metadata": {"name": name}}
    paper.kube.create(issuer | {"spec": {"ca": {"secretName": name}}})
    paper.config["issuers"][name] = {"existing": {"name": name}}


def assert_held(paper, reason, words, **changes):
    before = dig(paper.cluster, "spec"), paper.running()
    step = paper.up(**changes).step
    assert (step.reason, dig(paper.cluster, "spec"), paper.running()) == (reason, *before)
    assert words in step.message


wishes = st.tuples(st.booleans(), st.integers(1, 2), st.integers(1, 2), st.integers(3, 40))


@settings(max_examples=5)
@given(st.lists(wishes, min_size=1, max_size=3), st.booleans(), st.booleans(), st.integers())
def test_the_issuer_comes_first_no_root_moves_outside_a_window_and_every_history_ends(runs, begins_on, named, seed):
    paper, random, had_window = (secured if begins_on else plaintext)(issuer_name=named), Random(seed), False
    roots = paper.roots_in_use()
    for window, generation, intermediate, rounds_until_killed in runs:
        paper.ca.update(generation=generation, intermediate={"generation": intermediate})
        paper.begin(allowDisruption=window)
        had_window |= window
        for _ in range(rounds_until_killed):
            was_on = "internalTLS" in paper.cluster["spec"]
            paper.step(writes=1)
            if "internalTLS" in paper.cluster["spec"] and not was_on:
                assert window
                assert is_true(paper.kube.get(*CLUSTER_ISSUER, None, "internal" if named else ALIAS), "Ready")
            random.choice((paper.operator, paper.cert_manager)).reconcile()
            assert had_window or paper.roots_in_use() == roots
    paper.ca.update(generation=3)
    decision = paper.up(allowDisruption=True, rounds=300)
    assert (decision.step.reason, decision.probed, paper.outdated_pods()) == ("MtlsOn", True, [])
    assert paper.roots_in_use() == {paper.kube.secret("cert-manager", "internal-root-3")["tls.crt"]}
    assert (paper.up().report(), paper.acts) == (decision.report(), [])


@pytest.mark.parametrize(
    ("entry", "issuer", "words"),
    [
        ({}, None, "needs `issuer`"),
        ({"name": "o" * 26}, {"privateCA": {}}, "at most 25"),
        ({}, {"existing": {"kind": "Issuer", "name": "local"}}, "only a cert-manager ClusterIssuer"),
        ({}, {"privateCA": {"intermediate": {"duration": "2000d"}}}, "1860d"),
        ({"spec": {"issuerName": "other"}}, {"privateCA": {}}, "take it out of spec"),
    ],
)
def test_a_wrong_entry_is_an_error_with_its_place(entry, issuer, words):
    entry = {"namespace": "prod", **entry, **({"issuer": "ca"} if issuer else {})}
    with pytest.raises(CertshiftError, match=r"multigres\.orders") as error:
        build_stack({"issuers": {"ca": issuer} if issuer else {}, "multigres": {"orders": entry}}, Path()).intents(
            Path()
        )
    assert words in str(error.value)


def test_an_issuer_that_is_missing_or_ends_too_soon_holds_the_switch():
    paper = plaintext()
    paper.config["issuers"] = {"gone": {"existing": {"name": "gone"}}}
    assert_held(paper, "IssuerNotFound", "does not exist", issuer="gone")
    add_issuer(paper, "brief", "8760h")
    assert_held(paper, "IssuerTooShortLived", "1860-day", issuer="brief")


def test_a_crd_without_internal_tls_is_an_old_operator():
    paper = plaintext()
    crd = paper.kube.get(None, "CustomResourceDefinition", "", "multigresclusters.multigres.com")
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["internalTLS"]
    assert_held(paper, "OperatorTooOld", "has no spec.internalTLS")


def test_a_crd_without_issuer_name_warns_of_an_old_operator_in_preview():
    paper = plaintext(issuer_name=False)
    paper.begin()
    decision = paper.step(writes=0)
    assert "shards stay Progressing" in decision.warnings[0]
    assert f"make {ALIAS} an alias" in decision.forecast


def test_an_operator_that_never_calls_is_not_believed_healthy_and_there_is_a_way_back():
    paper = plaintext(release="never-calls")
    assert paper.up().step.reason == "OperatorTooOld"
    paper.idle(6)
    assert paper.cluster["status"]["phase"] == "Healthy"
    assert_held(paper, "OperatorTooOld", "internalTLS: false")
    assert paper.up(internalTLS=False).step.reason == "MtlsOff"


def test_a_strangers_default_issuer_is_never_taken_but_can_be_named():
    paper = plaintext(issuer_name=False)
    add_issuer(paper, ALIAS)
    assert_held(paper, "IssuerNameUnsupported", "exists and is not")
    assert paper.up(issuer=ALIAS).step.reason == "MtlsOn"


def test_a_certificate_under_the_operators_name_holds_the_switch():
    paper = plaintext()
    spec = {"secretName": POOLER, "issuerRef": {"kind": "Issuer", "name": "none"}}
    paper.kube.create(manifest(*CERTIFICATE, "prod", POOLER, spec=spec))
    assert_held(paper, "CertificateInTheWay", POOLER)


def test_a_public_name_is_refused_beside_a_cluster_that_has_one():
    paper = plaintext()
    paper.start(cluster_spec(certCommonName="db.billing.test"), "billing")
    assert_held(paper, "PublicSecretCollision", "prod/billing", certCommonName="db.orders.test")


def test_of_two_new_clusters_with_public_names_only_the_first_is_made():
    paper = PaperMultigres(spec=cluster_spec(), certCommonName="db.orders.test")
    add_issuer(paper, "other")
    paper.config["multigres"]["users"] = paper.entry | {"issuer": "other", "certCommonName": "db.users.test"}
    assert paper.up().step.reason == "MtlsOn"
    assert paper.decisions["multigres.users"].step.reason == "PublicSecretCollision"
    assert paper.kube.get(*paper.kind, "prod", "users") is None


def test_without_issuer_name_a_second_cluster_can_only_share_the_alias():
    paper = secured(issuer_name=False)
    add_issuer(paper, "other")
    users = paper.config["multigres"]["users"] = {"namespace": "prod", "issuer": "other", "spec": cluster_spec()}
    paper.up()
    assert f"existing: {{name: {ALIAS}}}" in paper.decisions["multigres.users"].step.fix
    users["issuer"], paper.config["issuers"]["shared"] = "shared", {"existing": {"name": ALIAS}}
    paper.up()
    assert paper.decisions["multigres.users"].step.reason == "MtlsOn"


def test_an_operator_without_its_client_is_waited_for():
    paper = plaintext()
    paper.operator.shards.client_is_loaded = False
    decision = paper.up(rounds=40)
    assert (decision.step.reason, decision.pending) == ("PoolerClientUnavailable", True)


def test_an_operator_that_asks_for_its_client_is_not_too_old_however_late_the_certificate_is():
    paper = secured()
    paper.kube.delete(*CERTIFICATE, "prod", "multigres-operator.orders.prod.multigres.internal")
    posture = {"type": "PostureConsistent", "status": "Unknown", "reason": "PoolerClientUnavailable"}
    paper.kube.patch(*SHARD, "prod", "orders-80-inf", {"status": {"conditions": [posture]}})
    paper.begin()
    assert {(each.step.reason, each.pending) for each in (paper.step() for _ in range(10))} == {
        ("PoolerClientUnavailable", True)
    }


@pytest.mark.parametrize(
    ("kind", "name", "change", "reason"),
    [
        (SHARD, "orders-80-inf", {"status": {"phase": "Degraded"}}, "ShardPending"),
        (SHARD, "orders-80-inf", {"spec": {"shardName": "changed"}}, "ShardPending"),
        (POD, "orders-80-inf-primary", {"spec": {"volumes": None}}, "ShardPending"),
        (DEPLOYMENT, "orders-multigateway", {"status": {"updatedReplicas": 0}}, "RolloutPending"),
    ],
)
def test_a_healthy_cluster_is_not_believed_over_its_parts(kind, name, change, reason):
    paper = secured()
    paper.kube.patch(*kind, "prod", name, change)
    paper.begin()
    step = [paper.step().step for _ in range(3)][-1]
    assert (step.reason, name in step.message) == (reason, True)


def test_where_no_pod_ever_runs_the_operators_status_decides_and_nothing_counts_as_probed():
    paper = secured()
    for pod in paper.kube.list(*POD):
        paper.kube.delete(*POD, "prod", name_of(pod))
    for deployment in paper.kube.list(*DEPLOYMENT):
        paper.kube.patch(*DEPLOYMENT, "prod", name_of(deployment), {"status": None})
    paper.begin()
    report = paper.step().report()
    assert (report["state"], report["probed"], "no server to probe" in report["message"]) == ("ready", False, True)
    paper.kube.patch(*paper.kind, "prod", "orders", {"status": {"phase": "Progressing"}})
    assert paper.step().step.reason == "ClusterNotHealthy"


def test_poolers_are_found_by_the_cluster_label_and_their_secret_alone():
    paper = secured()
    bare = {"metadata": {"labels": {"app.kubernetes.io/part-of": None}}, "spec": {"containers": [{"name": "main"}]}}
    for pod in paper.kube.list(*POD):
        paper.kube.patch(*POD, "prod", name_of(pod), bare)
    assert paper.up().probed
    assert len({probe.endpoint.pod for probe in paper.memory.results}) == 4


def test_only_a_reply_and_a_refusal_count_as_probed():
    paper = secured()
    paper.demands_certificate = False
    assert paper.up(rounds=4).step.reason == "StillAccepted"
    paper.reachable = False
    report = paper.up().report()
    assert (report["state"], report["probed"], "no port forward" in report["message"]) == ("ready", False, True)


@pytest.mark.parametrize("issuer_name", [True, False])
def test_another_issuer_needs_a_window(issuer_name):
    paper = secured(issuer_name=issuer_name)
    add_issuer(paper, "other")
    assert_held(paper, "RootChangeNeedsWindow", "another root", issuer="other")
    assert paper.up(allowDisruption=True).step.reason == "MtlsOn"
    assert paper.roots_in_use() == {paper.kube.secret("cert-manager", "other")["tls.crt"]}


@pytest.mark.parametrize("reachable", [True, False])
def test_a_rotation_reissues_everything_before_it_restarts_each_pod_once(reachable):
    paper = secured()
    paper.reachable, paper.ca["intermediate"], started = reachable, {"generation": 2}, len(paper.operator.pods.started)
    assert (paper.up().step.reason, paper.outdated_pods()) == ("MtlsOn", [])
    order = [reason for reason, _ in paper.acts if reason in ("Reissuing", "Restarting")]
    assert order == ["Reissuing"] * 5 + ["Restarting"] * 7
    assert len(paper.operator.pods.started) == started + 7
    marked = [name_of(write.obj).rpartition("-")[2] for _, write in paper.acts if write.obj["kind"] == "Pod"]
    assert marked == ["replica", "replica", "primary", "primary"]


def test_poolers_that_the_operator_cannot_be_asked_to_replace_are_deleted_one_by_one_in_a_window():
    paper = PaperMultigres(allowDisruption=True)
    paper.operator.shards.hash_annotation = "example.com/hash"
    paper.start(cluster_spec())
    paper.up()
    paper.ca["intermediate"] = {"generation": 2}
    assert paper.up(allowDisruption=False).step.reason == "RestartNeedsWindow"

    paper.begin(allowDisruption=True)
    assert [paper.step().step.reason for _ in range(6)][-1] == "RestartPending"
    ((_, deletion),) = [act for act in paper.acts if isinstance(act[1], Delete)]
    assert annotations_of(deletion.obj)["certshift.io/restart-among"] == "4"
    assert (paper.up().step.reason, paper.outdated_pods()) == ("MtlsOn", [])


def test_removal_keeps_mtls_and_the_alias_while_a_cluster_uses_them():
    paper = secured(issuer_name=False)
    paper.config["allowDelete"] = ["orders"]
    paper.begin()
    assert (paper.step(removing=True).step.reason, paper.acts) == ("Removed", [])
    paper.up(internalTLS=False, allowDisruption=True)
    paper.step(removing=True)
    assert paper.kube.get(*CLUSTER_ISSUER, None, ALIAS) is None


@pytest.mark.parametrize("others", ["hold", "reissue"])
def test_a_rotation_keeps_the_key_of_an_alias_whose_cluster_has_left_the_stack(others):
    paper = secured(issuer_name=False)
    paper.section, paper.name, entries = "issuers", "internal", paper.config.pop("multigres")
    paper.ca.update(generation=2, otherCertificates=others)
    step = paper.up().step
    assert (step.reason, "orders.prod.multigres.internal" in step.message) == ("UnknownConsumers", True)
    assert paper.kube.secret("cert-manager", "internal-intermediate-1-1")

    paper.config["multigres"] = entries
    assert paper.up(allowDisruption=True, rounds=300).step.reason == "Ready"
    assert paper.roots_in_use() == {paper.kube.secret("cert-manager", "internal-root-2")["tls.crt"]}


def test_version_1_records():
    """Clusters carry these texts, so later releases must go on reading them."""
    paper = PaperMultigres(issuer_name=False, spec={"postgresPasswordSecretRef": {"name": "db"}})
    paper.up()
    assert annotations_of(paper.cluster) == {
        "certshift.io/applied-spec": '{"version":1,"spec":{"postgresPasswordSecretRef":{"name":"db"}}}'
    }
    assert annotations_of(paper.kube.get(*CLUSTER_ISSUER, None, ALIAS)) == {"certshift.io/alias-of": "internal"}

    text = '{"version":1,"spec":{"postgresPasswordSecretRef":{"name":"db"},"logLevels":{"pgctld":"debug"}}}'
    older = {
        "metadata": {"annotations": {"certshift.io/applied-spec": text}},
        "spec": {"logLevels": {"pgctld": "debug"}},
    }
    paper.kube.patch(*paper.kind, "prod", "orders", older)
    assert (paper.up().step.reason, "logLevels" in paper.cluster["spec"]) == ("MtlsOn", False)

    paper.ca["intermediate"] = {"generation": 2}
    paper.up()
    marks = [write.changes for reason, write in paper.acts if reason == "Restarting"]
    assert {tuple(dig(each, "metadata", "annotations") or ()) for each in marks} == {
        (),
        ("multigres.com/spec-hash", "certshift.io/restarted-for"),
    }
    template = paper.kube.get(*DEPLOYMENT, "prod", "orders-multiorch")["spec"]["template"]
    assert list(annotations_of(template)) == ["certshift.io/restarted-for"]
