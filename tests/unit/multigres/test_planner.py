"""Multigres's decisions, on a fake cluster."""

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
from tests.support.fake_operators import FakeMultigres

POOLER = "multipooler.orders.prod.multigres.internal"
ALIAS = "supabase-issuer"


def plaintext(**options):
    fake = FakeMultigres(**{"allowDisruption": True} | options)
    fake.start(cluster_spec())
    return fake


def secured(**options):
    fake = plaintext(**options)
    assert fake.up().step.reason == "MtlsOn"
    fake.up(allowDisruption=False)
    return fake


def add_issuer(fake, name, duration="87600h"):
    """An existing ClusterIssuer with a root of its own, as the `issuers` entry of the same name."""
    files = fake.kube.certify({"commonName": name, "isCA": True, "duration": duration})
    fake.kube.create(manifest(*SECRET, "cert-manager", name, data=encode_data(files)))
    issuer = {"apiVersion": CLUSTER_ISSUER[0], "kind": CLUSTER_ISSUER[1], "metadata": {"name": name}}
    fake.kube.create(issuer | {"spec": {"ca": {"secretName": name}}})
    fake.config["issuers"][name] = {"existing": {"name": name}}


def assert_held(fake, reason, words, **changes):
    before = dig(fake.cluster, "spec"), fake.running()
    step = fake.up(**changes).step
    assert (step.reason, dig(fake.cluster, "spec"), fake.running()) == (reason, *before)
    assert words in step.message


wishes = st.tuples(st.booleans(), st.integers(1, 2), st.integers(1, 2), st.integers(3, 40))


@settings(max_examples=5)
@given(st.lists(wishes, min_size=1, max_size=3), st.booleans(), st.booleans(), st.integers())
def test_the_issuer_comes_first_no_root_moves_outside_a_window_and_every_history_ends(runs, begins_on, named, seed):
    fake, random, had_window = (secured if begins_on else plaintext)(issuer_name=named), Random(seed), False
    roots = fake.roots_in_use()
    for window, generation, intermediate, rounds_until_killed in runs:
        fake.ca.update(generation=generation, intermediate={"generation": intermediate})
        fake.begin(allowDisruption=window)
        had_window |= window
        for _ in range(rounds_until_killed):
            was_on = "internalTLS" in fake.cluster["spec"]
            fake.step(writes=1)
            if "internalTLS" in fake.cluster["spec"] and not was_on:
                assert window
                assert is_true(fake.kube.get(*CLUSTER_ISSUER, None, "internal" if named else ALIAS), "Ready")
            random.choice((fake.operator, fake.cert_manager)).reconcile()
            assert had_window or fake.roots_in_use() == roots
    fake.ca.update(generation=3)
    decision = fake.up(allowDisruption="for-root-3", rounds=300)
    assert (decision.step.reason, decision.probed, fake.outdated_pods()) == ("MtlsOn", True, [])
    assert fake.roots_in_use() == {fake.kube.secret("cert-manager", "internal-root-3")["tls.crt"]}
    assert (fake.up().report(), fake.acts) == (decision.report(), [])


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
        build_stack({"issuers": {"ca": issuer} if issuer else {}, "multigres": {"orders": entry}}, Path())
    assert words in str(error.value)


def test_an_issuer_that_is_missing_or_ends_too_soon_holds_the_switch():
    fake = plaintext()
    fake.config["issuers"] = {"gone": {"existing": {"name": "gone"}}}
    assert_held(fake, "IssuerNotFound", "does not exist", issuer="gone")
    add_issuer(fake, "brief", "8760h")
    assert_held(fake, "IssuerTooShortLived", "1860-day", issuer="brief")


def test_a_crd_without_internal_tls_is_an_old_operator():
    fake = plaintext()
    crd = fake.kube.get(None, "CustomResourceDefinition", "", "multigresclusters.multigres.com")
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["internalTLS"]
    assert_held(fake, "OperatorTooOld", "has no spec.internalTLS")


def test_a_crd_without_issuer_name_warns_of_an_old_operator_in_preview():
    fake = plaintext(issuer_name=False)
    fake.begin()
    decision = fake.step(writes=0)
    assert "shards stay Progressing" in decision.warnings[0]
    assert f"make {ALIAS} an alias" in decision.preview


def test_an_operator_that_never_calls_is_not_believed_healthy_and_there_is_a_way_back():
    fake = plaintext(release="never-calls")
    assert fake.up().step.reason == "OperatorTooOld"
    fake.idle(6)
    assert fake.cluster["status"]["phase"] == "Healthy"
    assert_held(fake, "OperatorTooOld", "internalTLS: false")
    assert fake.up(internalTLS=False, allowDisruption="for-going-back").step.reason == "MtlsOff"


def test_a_strangers_default_issuer_is_never_taken_but_can_be_named():
    fake = plaintext(issuer_name=False)
    add_issuer(fake, ALIAS)
    assert_held(fake, "IssuerNameUnsupported", "exists and is not")
    assert fake.up(issuer=ALIAS).step.reason == "MtlsOn"


def test_a_certificate_under_the_operators_name_holds_the_switch():
    fake = plaintext()
    spec = {"secretName": POOLER, "issuerRef": {"kind": "Issuer", "name": "none"}}
    fake.kube.create(manifest(*CERTIFICATE, "prod", POOLER, spec=spec))
    assert_held(fake, "CertificateInTheWay", POOLER)


def test_a_public_name_is_refused_beside_a_cluster_that_has_one():
    fake = plaintext()
    fake.start(cluster_spec(certCommonName="db.billing.test"), "billing")
    assert_held(fake, "PublicSecretCollision", "prod/billing", certCommonName="db.orders.test")


def test_of_two_new_clusters_with_public_names_only_the_first_is_made():
    fake = FakeMultigres(spec=cluster_spec(), certCommonName="db.orders.test")
    add_issuer(fake, "other")
    fake.config["multigres"]["users"] = fake.entry | {"issuer": "other", "certCommonName": "db.users.test"}
    assert fake.up().step.reason == "MtlsOn"
    assert fake.decisions["multigres.users"].step.reason == "PublicSecretCollision"
    assert fake.kube.get(*fake.kind, "prod", "users") is None


def test_without_issuer_name_a_second_cluster_can_only_share_the_alias():
    fake = secured(issuer_name=False)
    add_issuer(fake, "other")
    users = fake.config["multigres"]["users"] = {"namespace": "prod", "issuer": "other", "spec": cluster_spec()}
    fake.up()
    assert f"existing: {{name: {ALIAS}}}" in fake.decisions["multigres.users"].step.fix
    users["issuer"], fake.config["issuers"]["shared"] = "shared", {"existing": {"name": ALIAS}}
    fake.up()
    assert fake.decisions["multigres.users"].step.reason == "MtlsOn"


def test_an_operator_without_its_client_is_waited_for():
    fake = plaintext()
    fake.operator.shards.client_is_loaded = False
    decision = fake.up(rounds=40)
    assert (decision.step.reason, decision.pending) == ("PoolerClientUnavailable", True)


def test_an_operator_that_asks_for_its_client_is_not_too_old_however_late_the_certificate_is():
    fake = secured()
    fake.kube.delete(*CERTIFICATE, "prod", "multigres-operator.orders.prod.multigres.internal")
    posture = {"type": "PostureConsistent", "status": "Unknown", "reason": "PoolerClientUnavailable"}
    fake.kube.patch(*SHARD, "prod", "orders-80-inf", {"status": {"conditions": [posture]}})
    fake.begin()
    assert {(each.step.reason, each.pending) for each in (fake.step() for _ in range(10))} == {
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
    fake = secured()
    fake.kube.patch(*kind, "prod", name, change)
    fake.begin()
    step = [fake.step().step for _ in range(3)][-1]
    assert (step.reason, name in step.message) == (reason, True)


def test_where_no_pod_ever_runs_the_operators_status_decides_and_nothing_counts_as_probed():
    fake = secured()
    for pod in fake.kube.list(*POD):
        fake.kube.delete(*POD, "prod", name_of(pod))
    for deployment in fake.kube.list(*DEPLOYMENT):
        fake.kube.patch(*DEPLOYMENT, "prod", name_of(deployment), {"status": None})
    fake.begin()
    report = fake.step().report()
    assert (report["state"], report["probed"], "no server to probe" in report["message"]) == ("ready", False, True)
    fake.kube.patch(*fake.kind, "prod", "orders", {"status": {"phase": "Progressing"}})
    assert fake.step().step.reason == "ClusterNotHealthy"


def test_poolers_are_found_by_the_cluster_label_and_their_secret_alone():
    fake = secured()
    bare = {"metadata": {"labels": {"app.kubernetes.io/part-of": None}}, "spec": {"containers": [{"name": "main"}]}}
    for pod in fake.kube.list(*POD):
        fake.kube.patch(*POD, "prod", name_of(pod), bare)
    assert fake.up().probed
    assert len({probe.endpoint.pod for probe in fake.memory.results}) == 4


def test_only_a_reply_and_a_refusal_count_as_probed():
    fake = secured()
    fake.demands_certificate = False
    assert fake.up(rounds=4).step.reason == "StillAccepted"
    fake.reachable = False
    report = fake.up().report()
    assert (report["state"], report["probed"], "no port forward" in report["message"]) == ("ready", False, True)


@pytest.mark.parametrize("issuer_name", [True, False])
def test_another_issuer_needs_a_window(issuer_name):
    fake = secured(issuer_name=issuer_name)
    add_issuer(fake, "other")
    assert_held(fake, "RootChangeNeedsWindow", "another root", issuer="other")
    assert fake.up(allowDisruption=True).step.reason == "MtlsOn"
    assert fake.roots_in_use() == {fake.kube.secret("cert-manager", "other")["tls.crt"]}


@pytest.mark.parametrize("reachable", [True, False])
def test_a_rotation_reissues_everything_before_it_restarts_each_pod_once(reachable):
    fake = secured()
    fake.reachable, fake.ca["intermediate"], started = reachable, {"generation": 2}, len(fake.operator.pods.started)
    assert (fake.up().step.reason, fake.outdated_pods()) == ("MtlsOn", [])
    order = [reason for reason, _ in fake.acts if reason in ("Reissuing", "Restarting")]
    assert order == ["Reissuing"] * 5 + ["Restarting"] * 7
    assert len(fake.operator.pods.started) == started + 7
    marked = [name_of(write.obj).rpartition("-")[2] for _, write in fake.acts if write.obj["kind"] == "Pod"]
    assert marked == ["replica", "replica", "primary", "primary"]


def test_poolers_that_the_operator_cannot_be_asked_to_replace_are_deleted_one_by_one_in_a_window():
    fake = FakeMultigres(allowDisruption=True)
    fake.operator.shards.hash_annotation = "example.com/hash"
    fake.start(cluster_spec())
    fake.up()
    fake.ca["intermediate"] = {"generation": 2}
    assert fake.up(allowDisruption=False).step.reason == "RestartNeedsWindow"

    fake.begin(allowDisruption=True)
    assert [fake.step().step.reason for _ in range(6)][-1] == "RestartPending"
    ((_, deletion),) = [act for act in fake.acts if isinstance(act[1], Delete)]
    assert annotations_of(deletion.obj)["certshift.io/restart-among"] == "4"
    assert (fake.up().step.reason, fake.outdated_pods()) == ("MtlsOn", [])


def test_removal_keeps_mtls_and_the_alias_while_a_cluster_uses_them():
    fake = secured(issuer_name=False)
    fake.config["allowDelete"] = ["orders"]
    fake.begin()
    assert (fake.step(removing=True).step.reason, fake.acts) == ("Removed", [])
    fake.up(internalTLS=False, allowDisruption=True)
    fake.step(removing=True)
    assert fake.kube.get(*CLUSTER_ISSUER, None, ALIAS) is None


@pytest.mark.parametrize("others", ["hold", "reissue"])
def test_a_rotation_keeps_the_key_of_an_alias_whose_cluster_has_left_the_stack(others):
    fake = secured(issuer_name=False)
    fake.section, fake.name, entries = "issuers", "internal", fake.config.pop("multigres")
    fake.ca.update(generation=2, otherCertificates=others)
    step = fake.up().step
    assert (step.reason, "orders.prod.multigres.internal" in step.message) == ("UnknownConsumers", True)
    assert fake.kube.secret("cert-manager", "internal-intermediate-1-1")

    fake.config["multigres"] = entries
    assert fake.up(allowDisruption=True, rounds=300).step.reason == "Ready"
    assert fake.roots_in_use() == {fake.kube.secret("cert-manager", "internal-root-2")["tls.crt"]}


def test_version_1_records():
    """Clusters carry these texts, so later releases must go on reading them."""
    fake = FakeMultigres(issuer_name=False, spec={"postgresPasswordSecretRef": {"name": "db"}})
    fake.up()
    assert annotations_of(fake.cluster) == {
        "certshift.io/applied-spec": '{"version":1,"spec":{"postgresPasswordSecretRef":{"name":"db"}}}'
    }
    assert annotations_of(fake.kube.get(*CLUSTER_ISSUER, None, ALIAS)) == {"certshift.io/alias-of": "internal"}

    text = '{"version":1,"spec":{"postgresPasswordSecretRef":{"name":"db"},"logLevels":{"pgctld":"debug"}}}'
    older = {
        "metadata": {"annotations": {"certshift.io/applied-spec": text}},
        "spec": {"logLevels": {"pgctld": "debug"}},
    }
    fake.kube.patch(*fake.kind, "prod", "orders", older)
    assert (fake.up().step.reason, "logLevels" in fake.cluster["spec"]) == ("MtlsOn", False)

    fake.ca["intermediate"] = {"generation": 2}
    fake.up()
    marks = [write.changes for reason, write in fake.acts if reason == "Restarting"]
    assert {tuple(dig(each, "metadata", "annotations") or ()) for each in marks} == {
        (),
        ("multigres.com/spec-hash", "certshift.io/restarted-for"),
    }
    template = fake.kube.get(*DEPLOYMENT, "prod", "orders-multiorch")["spec"]["template"]
    assert list(annotations_of(template)) == ["certshift.io/restarted-for"]
