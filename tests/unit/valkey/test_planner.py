"""The Valkey planner, one case at a time."""

import pytest

from certshift.engine.loop import _PREVIEW_PROBE_ROUNDS
from certshift.kube.objects import dig
from certshift.planning import Act, Hold
from certshift.planning.targets import merged
from certshift.valkey.model import ValkeySpec
from certshift.valkey.reloading import image_reloads
from certshift_lab.stand_ins.valkey import tls_fields
from tests.support.fake_valkey import CLUSTER, ISSUED, NAME, OLDER, OWN, RELOAD, RELOADING, FakeValkey

OLD_FIELD = {1: "spec.tls.certificate.secretName", 2: "spec.networking.tls.certificate.secretName"}


def held(fake, *arguments, **entry):
    """The hold, which must have left the spec and the nodes alone."""
    before = fake.cluster["spec"], fake.starts
    step = fake.up(*arguments, **entry).step
    assert isinstance(step, Hold), step
    assert (fake.cluster["spec"], fake.starts) == before
    return step


@pytest.mark.parametrize("generation", [1, 2, 3])
def test_it_writes_the_installed_field_and_nothing_else(generation):
    fake = FakeValkey(generation, config={"maxmemory": "1gb"})
    decision = fake.up()
    assert (decision.step.reason, decision.probed) == ("Serving", True)
    rest = {"shards": 1, "replicas": 1, "config": {"maxmemory": "1gb"}}
    assert fake.cluster["spec"] == rest | tls_fields(generation, "valkey-cache-server")
    assert fake.has_data()
    assert (fake.up().report(), fake.acts) == (decision.report(), [])


def test_names_and_usages_come_from_the_cluster():
    fake = FakeValkey()
    fake.up(clusterDomain="corp.test", dnsNames=["cache.example.com"])
    spec = fake.objects["Certificate", "prod", "valkey-cache-server"]["spec"]
    assert {NAME, "localhost", "*.valkey-cache.prod.svc.corp.test", "cache.example.com"} <= set(spec["dnsNames"])
    assert {"server auth", "client auth"} <= set(spec["usages"])


@pytest.mark.parametrize("slot", ["serverCA", "outbound", "operator"])
def test_a_slot_is_refused_by_name_until_the_crd_has_it(slot):
    fake, slots = FakeValkey(), ISSUED | {slot: ISSUED["server"]}
    hold = held(fake, slots)
    assert (hold.reason, f"certificates.{slot}" in hold.cause, fake.acts) == ("SlotNotSupported", True, [])

    fake.install(3, [slot])
    assert fake.up(slots).step.reason == "Serving"
    written = fake.cluster["spec"]["networking"]["tls"]["certificates"]
    assert written == {name: {"secretName": f"valkey-cache-{name.lower()}"} for name in ("server", slot)}


def test_one_slot_that_does_not_resolve_stops_every_write():
    fake = FakeValkey()
    fake.install(3, ["outbound"])
    assert held(fake, ISSUED | {"outbound": {"secretName": "absent"}}).reason == "SecretNotFound"
    assert fake.acts == ["RecordingSecret"]


BAD_SECRETS = {
    "SecretInvalid": lambda fake: fake.leaf() | {"tls.crt": b""},
    "SecretKeyMismatch": lambda fake: fake.leaf() | {"tls.key": fake.leaf()["tls.key"]},
    "SecretWithoutCA": lambda fake: fake.leaf() | {"ca.crt": b""},
    "SecretUntrusted": lambda fake: fake.leaf("second") | {"ca.crt": fake.roots["first"]["ca.crt"]},
    "SecretWrongHost": lambda fake: fake.leaf(hosts=["valkey-other.prod.svc.cluster.local"]),
    "SecretExpired": lambda fake: fake.leaf(days=-1),
    "SecretWrongUsage": lambda fake: fake.leaf(usages=["server"]),
    "RootChange": lambda fake: fake.leaf("second"),
}


@pytest.mark.parametrize("reachable", [True, False])
@pytest.mark.parametrize("reason", BAD_SECRETS)
def test_a_secret_that_would_break_the_cluster_is_never_mounted(reason, reachable):
    fake = FakeValkey()
    fake.reachable = reachable
    fake.put_secret("next", BAD_SECRETS[reason](fake))
    assert held(fake, {"server": {"secretName": "next"}}).reason == reason


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"spec": {"config": {"tls-auth-clients": "yes"}}}, "OperatorOwnedConfig"),
        ({"spec": {"config": {RELOAD: "5"}}}, "ReloadUnsupported"),
        ({"spec": {"replicas": 0}}, "DataLoss"),
        ({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, "ClusterDeleting"),
    ],
)
def test_what_the_object_itself_rules_out(changes, reason):
    fake = FakeValkey()
    fake.objects[CLUSTER] = merged(fake.cluster, changes)
    fake.operator = None
    assert held(fake).reason == reason


@pytest.mark.parametrize(("secret", "entry"), [(None, {}), ("cache-tls", {"certificates": None, "tls": False})])
def test_a_switch_needs_allow_data_loss_and_does_lose_the_data(secret, entry):
    fake = FakeValkey(secret=secret)
    hold = held(fake, **entry)
    assert (hold.reason, "allowDataLoss" in hold.fix, fake.acts) == ("DataLoss", True, [])
    assert fake.up(**entry, allowDataLoss=True).report()["TLSConfigured"]["status"] == str(secret is None)
    assert not fake.has_data()


def test_a_root_swapped_inside_the_mounted_secret_starts_no_roll():
    fake = FakeValkey()
    fake.up(OWN)
    fake.put_secret("cache-tls", fake.leaf("second"))
    fake.reachable = False
    assert held(fake, OWN).reason == "RootChange"


@pytest.mark.parametrize(("image", "setting", "restarts"), [(RELOADING, "5", 0), (OLDER, None, 2)])
def test_a_renewal_is_reloaded_or_else_rolled(image, setting, restarts):
    fake = FakeValkey(image=image)
    first = fake.up().details["serial"]
    assert dig(fake.cluster, "spec", "config", RELOAD) == setting
    fake.fill()
    fake.renew()
    serial = fake.up().details["serial"]
    assert {f"{node.chain[0].serial_number:x}" for node in fake.nodes.values()} == {serial} != {first}
    assert (fake.starts, fake.has_data()) == (restarts, True)


@pytest.mark.parametrize(
    ("image", "reloads"),
    [
        ("valkey/valkey:9.1.0-alpine", True),
        ("registry.test:5000/valkey:10@sha256:00", True),
        ("valkey/valkey:9.0.4", False),
        ("valkey/valkey:8", False),
        ("valkey/valkey:9", None),
        ("valkey/valkey:latest", None),
        ("valkey/valkey:20260101", None),
        ("registry.test:5000/valkey@sha256:00", None),
    ],
)
def test_only_a_clear_tag_tells_whether_an_image_reloads(image, reloads):
    assert image_reloads(image) is reloads


def test_without_a_connection_it_says_so():
    fake = FakeValkey()
    fake.reachable = False
    decision = fake.up()
    assert (decision.step.reason, decision.probed) == ("ConfiguredByStatus", False)
    assert "no port forward" in decision.step.message


def test_a_field_that_is_reset_is_written_once():
    fake = FakeValkey()
    fake.want()
    while "ChangingSecret" not in fake.acts:
        fake.step()
    fake.patch({"spec": tls_fields(3, "cache-tls")})
    assert fake.step()[-1].step.reason == "WriteNotKept"


@pytest.mark.parametrize("generation", [1, 2])
def test_the_record_alone_carries_the_name_across_an_upgrade(generation):
    fake = FakeValkey(generation)
    assert "stop the operator" in fake.up(OWN).warnings[0]
    fake.run_operator(None)
    fake.install(3)
    fake.objects = {place: obj for place, obj in fake.objects.items() if place[0] != "Pod"}
    fake.want(OWN)
    step = fake.step()[-1].step
    assert (step.reason, OLD_FIELD[generation] in step.message) == ("MigratingField", True)
    assert fake.cluster["spec"]["networking"] == tls_fields(3, "cache-tls")["networking"]
    assert fake.settle().step.reason == "OperatorStopped"


@pytest.mark.parametrize(("generation", "replicas", "warned"), [(1, 0, True), (1, 1, False), (2, 0, False)])
def test_it_warns_when_even_the_safe_order_would_empty_the_cluster(generation, replicas, warned):
    warnings = FakeValkey(generation, replicas=replicas).up(OWN).warnings
    assert any("restarts each pod once" in warning for warning in warnings) == warned


def test_workloads_are_found_by_their_owners_whatever_their_names():
    fake = FakeValkey(2)
    fake.install(3)
    for place, pod in [(place, obj) for place, obj in fake.objects.items() if place[0] == "Pod"]:
        fake.objects[place] = pod | {"metadata": pod["metadata"] | {"labels": {"app": "store"}}}
    assert held(fake, OWN).reason == "SecretNameLost"

    fake.put("valkey.io/v1alpha1", "ValkeyNode", "prod", "a", _owned_by(fake.cluster))
    spec = {"selector": {"matchLabels": {"app": "store"}}, "template": {"spec": pod["spec"]}}
    fake.put("apps/v1", "StatefulSet", "prod", "b", _owned_by(fake.objects["ValkeyNode", "prod", "a"]), spec=spec)
    fake.run_operator(3)
    assert (fake.up(OWN).probed, fake.starts) == (True, 0)


def _owned_by(owner):
    return {"ownerReferences": [{"uid": owner["metadata"]["uid"]}]}


def test_a_cluster_in_silent_plaintext_is_named_with_its_old_field():
    fake = FakeValkey(1)
    fake.patch({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": {"f:tls": {"f:certificate": {}}}}}]}})
    fake.install(3)
    fake.run_operator(3)
    fake.operate(times=3)
    hold = held(fake, OWN)
    assert (hold.reason, OLD_FIELD[1] in hold.cause) == ("SilentlyPlaintext", True)


def test_crds_of_two_releases_are_held():
    fake, nodes = FakeValkey(1), ("CustomResourceDefinition", "", "valkeynodes.valkey.io")
    fake.objects[nodes] = FakeValkey(3).objects[nodes]
    assert held(fake, OWN).reason == "CRDMismatch"


@pytest.mark.parametrize("reason", ["OperatorSilent", "OperatorFailed"])
def test_a_wait_for_the_operator_ends_in_a_hold(reason):
    fake = FakeValkey()
    fake.operator = None
    fake.objects[CLUSTER] = fake.cluster | {"status": {}}
    if reason == "OperatorFailed":
        fake._report("Failed")
    assert held(fake, OWN).reason == reason


def test_a_cluster_that_is_held_in_plaintext_does_not_hold_a_rotation():
    fake = FakeValkey(secret=None)
    fake.up(issuer={"generation": 1})
    assert held(fake, issuer={"generation": 2}).reason == "DataLoss"
    assert (fake.issuer.step.reason, fake.issuer.details["generation"]) == ("Ready", 2)


def test_a_stopped_rotation_with_pods_out_of_reach_is_at_rest_within_a_preview():
    fake = FakeValkey()
    fake.up(issuer={"generation": 1}, bridgeRoots=True)
    fake.reachable, ca = False, {"generation": 2, "stopAfter": "widen"}
    report = fake.up(issuer=ca).report()
    assert (report["reason"], fake.issuer.step.reason) == ("ConfiguredByStatus", "Stopped")
    fake.want(issuer=ca)
    assert [fake.step()[-1] for _ in range(_PREVIEW_PROBE_ROUNDS + 1)][-1].report() == report


def test_tls_that_someone_turned_off_is_not_turned_on_again_where_no_pod_can_be_seen():
    fake = FakeValkey()
    fake.up(OWN)
    fake.patch({"spec": {"networking": None}})
    fake.operate(times=3)
    fake.objects = {place: obj for place, obj in fake.objects.items() if place[0] != "Pod"}
    assert held(fake, OWN).reason == "SilentlyPlaintext"


@pytest.mark.parametrize(
    ("issuer", "entry", "words"),
    [
        ("first", {}, "keeps the data"),
        ("second", {"bridgeRoots": True}, "keeps the data"),
        ("second", {}, "then hold"),
        ({"generation": 1}, {}, "then hold"),
        ("second", {"allowDataLoss": True}, "which empties"),
    ],
)
def test_a_preview_says_what_another_root_will_mean_before_anything_is_issued(issuer, entry, words):
    fake = FakeValkey()
    fake.want(issuer=issuer, **entry)
    assert words in fake.step()[-1].preview


def test_a_new_cluster_is_made_only_after_its_secret():
    fake = FakeValkey().without_a_cluster()
    fake.want(spec={"shards": 1, "replicas": 1, "image": RELOADING})
    first = fake.step()[-1]
    assert isinstance(first.step, Act)
    assert "create ValkeyCluster prod/cache with TLS" in first.preview
    assert fake.settle().step.reason == "Serving"
    assert (fake.acts, fake.starts) == (["IssuingCertificate", "Creating"], 2)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({}, "give certificates.server"),
        ({"certificates": OWN, "tls": False}, "cannot go with"),
        ({"certificates": OWN, "spec": {"config": {"tls-port": "1"}}}, "spec.config.tls-port is set by the operator"),
        ({"certificates": OWN, "spec": tls_fields(1, "own")}, "spec.tls.certificate is for certshift to write"),
        ({"certificates": OWN, "kind": "ValkeyNode", "reload": True}, "reload cannot be on"),
    ],
)
def test_mistakes_in_the_entry(entry, words):
    with pytest.raises(ValueError, match=words):
        ValkeySpec.model_validate({"namespace": "prod"} | entry)
