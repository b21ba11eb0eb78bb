"""A CA that is lost is held, moves no consumer, and has a way out."""

import copy
import json
import re

import pytest

from certshift.certs.material import dns_names
from certshift.pki.ca_model import CaIdentity, CaRecord
from certshift.planning import Hold
from tests.support.fake_pki import FILES, FakePki
from tests.support.fake_valkey import OLDER, RELOADING, FakeValkey

TRUST, ISSUER = ("ConfigMap", "cert-manager", "internal-trust"), ("ClusterIssuer", "", "internal")
ROOT, SIGNER = (("Secret", "cert-manager", f"internal-{name}") for name in ("root-1", "intermediate-1-1"))
BUNDLE = ("ConfigMap", "prod", "orders-ca-bundle")
LOSSES = {
    "the root": lambda place: place == ROOT,
    "the root and the bundle": lambda place: place in (ROOT, TRUST),
    "both keys": lambda place: place in (ROOT, SIGNER),
    "the namespace": lambda place: place[1] == "cert-manager",
    "the namespace and the issuer": lambda place: place[1] == "cert-manager" or place == ISSUER,
}


def running(**ca):
    fake = FakePki(server={"reloadTime": "50s"})
    assert [decision.step.reason for decision in fake.up(**ca)] == ["Ready", "Ready"]
    fake.watched = True
    return fake


def lose(fake, lost):
    fake.objects = {place: obj for place, obj in fake.objects.items() if not lost(place)}
    fake._cert_manager()


def backup(fake):
    kept = (place for place in fake.objects if place[1] == "cert-manager" and place[0] in ("Secret", "ConfigMap"))
    return {place: copy.deepcopy(fake.objects[place]) for place in kept}


def as_released(fake):
    """Release 0.1.0 wrote no identity and no revision."""
    del fake.objects[ISSUER]["metadata"]["annotations"][CaIdentity.annotation]
    annotations = fake.objects[TRUST]["metadata"]["annotations"]
    record = json.loads(annotations[CaRecord.annotation])
    annotations[CaRecord.annotation] = json.dumps({k: v for k, v in record.items() if k != "revision"}, separators=",:")


def stop_in_move(fake):
    fake.want(generation=2)
    for _ in range(40):
        for file in FILES[1:]:
            fake.load(*file)
        issuer = fake.step()[0]
    assert issuer.details["phase"] == "move"


@pytest.mark.parametrize("known_by", ["all", "the cluster", "the release's objects and state", "the leaves"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_ca_is_held_with_no_write_until_it_is_restored(loss, known_by):
    fake = running()
    if known_by.startswith(("the release", "the leaves")):
        as_released(fake)
    saved, report = backup(fake), fake.state["issuers"]["internal"]
    if known_by in ("the cluster", "the leaves"):
        fake.state = {}
    lose(fake, LOSSES[loss])
    for _ in range(2):
        issuer = fake.up()[0]
        assert (issuer.step.reason in ("RootLost", "RootKeyChanged"), fake.acts) == (True, [])
        assert issuer.details["rootFingerprints"] == report["rootFingerprints"]
    fake.objects |= saved
    assert [decision.step.reason for decision in fake.up()] == ["Ready", "Ready"]
    assert fake.objects[ROOT]["data"]["tls.key"] == saved[ROOT]["data"]["tls.key"]


def test_pulumis_state_alone_is_enough_even_after_a_rename():
    fake = running()
    fake.state["issuers"] = {"former": fake.state["issuers"]["internal"]}
    lose(fake, lambda place: place[0] != "Namespace")
    fake.watched = False
    assert (fake.up()[0].step.reason, fake.acts) == ("RootLost", [])


@pytest.mark.parametrize("loss", LOSSES)
def test_a_higher_generation_rotates_away_from_the_loss_and_fails_no_call(loss):
    fake = running()
    lose(fake, LOSSES[loss])
    assert "generation: 2" in fake.up()[0].step.fix
    assert [decision.step.reason for decision in fake.up(generation=2)] == ["Ready", "Ready"]
    assert fake.ca_keys() == {"internal-root-2", "internal-intermediate-2-1"}


def test_starting_anew_takes_the_lost_roots_name_and_each_consumers_consent():
    fake = running()
    before = fake.objects[BUNDLE]["data"]
    lose(fake, LOSSES["the namespace"])
    name = re.search(r"startAnew: (\w+)", fake.up()[0].step.fix)[1]
    assert fake.up(startAnew="0" * 64)[0].step.reason == "RootLost"
    assert [decision.step.reason for decision in fake.up(startAnew=name)] == ["Ready", "DisruptionNotAllowed"]
    assert fake.objects[BUNDLE]["data"] == before
    fake.watched, fake.entry["allowDisruption"] = False, True
    assert [decision.step.reason for decision in fake.up(startAnew=name)] == ["Ready", "Ready"]
    assert fake.calls_work()
    lose(fake, LOSSES["the namespace"])
    assert fake.up(startAnew=name)[0].step.reason == "RootLost"


@pytest.mark.parametrize("released", [False, True])
def test_another_namespace_makes_no_second_ca_unless_the_keys_are_there(released):
    fake = running()
    if released:
        as_released(fake)
    fake.put("v1", "Namespace", "", "security")
    fake.settings = {"clusterResourceNamespace": "security"}
    for _ in range(2):
        hold = fake.up()[0].step
        assert (hold.reason, "made in namespace cert-manager" in hold.cause, fake.acts) == ("CAElsewhere", True, [])
    for (kind, _, name), obj in backup(fake).items():
        fake.objects[kind, "security", name] = obj | {"metadata": obj["metadata"] | {"namespace": "security"}}
    fake.resource_namespace = "security"
    assert [decision.step.reason for decision in fake.up()] == ["Ready", "Ready"]
    assert (fake.state["issuers"]["internal"]["trustConfigMap"], "Reissuing" in fake.acts) == (
        "security/internal-trust",
        False,
    )


@pytest.mark.parametrize("lost", [TRUST, ISSUER])
def test_either_copy_of_the_record_carries_a_rotation_on(lost):
    fake = running()
    stop_in_move(fake)
    del fake.objects[lost]
    issuer = fake.up(loading=FILES[1:], generation=2)[0]
    assert (issuer.details["phase"], len(issuer.details["rootFingerprints"])) == ("move", 2)
    assert "internal-root-1" in fake.ca_keys()
    assert fake.up(generation=2)[0].step.reason == "Ready"


def test_a_rotation_that_has_lost_both_copies_is_held():
    fake = running()
    stop_in_move(fake)
    saved = backup(fake)
    lose(fake, lambda place: place in (TRUST, ISSUER))
    assert (fake.up(generation=2)[0].step.reason, fake.acts) == ("TrustBundleLost", [])
    fake.objects |= saved
    assert fake.up(generation=2)[0].step.reason == "Ready"


@pytest.mark.parametrize("issuer_is_lost", [False, True])
def test_a_backup_from_before_a_rotation_does_not_undo_it(issuer_is_lost):
    fake = running()
    saved = backup(fake)
    fake.up(generation=2)
    before = fake.objects[BUNDLE]["data"]
    fake.objects |= saved
    lose(fake, lambda place: issuer_is_lost and place == ISSUER)
    reason = fake.up(generation=2)[0].step.reason
    assert (reason, fake.objects[BUNDLE]["data"]) == ("TrustBundleLost" if issuer_is_lost else "Ready", before)


def test_there_is_no_way_back_to_keys_that_are_lost():
    fake = running()
    stop_in_move(fake)
    lose(fake, LOSSES["both keys"])
    assert (isinstance(fake.up(generation=1)[0].step, Hold), fake.acts) == (True, [])
    assert fake.up(generation=2)[0].step.reason == "Ready"


def test_a_restore_and_a_rotation_can_share_a_run():
    fake = running()
    saved = backup(fake)
    lose(fake, LOSSES["the namespace and the issuer"])
    fake.objects |= saved
    assert fake.up(generation=2)[0].step.reason == "Ready"


def test_a_restored_key_keeps_its_type():
    fake = running(root={"privateKey": {"algorithm": "Ed25519"}})
    lose(fake, lambda place: place[:2] == ("Certificate", "cert-manager"))
    assert fake.up()[0].step.reason == "Ready"
    assert fake.objects["Certificate", *ROOT[1:]]["spec"]["privateKey"]["algorithm"] == "Ed25519"


def test_a_released_ca_at_rest_is_not_written_to():
    fake = running()
    as_released(fake)
    before = fake.state
    fake.up()
    assert (fake.acts, fake.state) == ([], before)


@pytest.mark.parametrize("words", ["restore the CA's Secrets from a backup", "raise its generation"])
def test_no_new_leaf_is_asked_of_a_lost_signer_and_either_fix_fails_no_call(words):
    fake = running()
    saved = backup(fake)
    lose(fake, LOSSES["both keys"])
    fake.entry["server"] = {"dnsNames": ["db.example.com"]}
    hold = fake.up()[1].step
    assert (hold.reason, words in hold.fix, fake.acts) == ("SignerLost", True, [])
    restoring = "backup" in words
    fake.objects |= saved if restoring else {}
    assert [decision.step.reason for decision in fake.up(generation=1 if restoring else 2)] == ["Ready", "Ready"]
    assert ("db.example.com" in dns_names(fake.loaded["server", "leaf"][0]), fake.calls_work()) == (True, True)


@pytest.mark.parametrize("image", [RELOADING, OLDER])
def test_valkey_is_left_alone_and_then_rotates_away_with_its_data(image):
    fake = FakeValkey(image=image)
    fake.up(issuer={"generation": 1}, bridgeRoots="always")
    fake.fill()
    lose(fake, lambda place: place[0] == "Secret" and place[2].startswith("ca-"))
    fake.up(issuer={"generation": 1})
    assert (fake.issuer.step.reason, fake.acts, fake.starts) == ("RootKeyChanged", [], 0)
    assert fake.up(issuer={"generation": 2}).step.reason == "Serving"
    assert (fake.issuer.step.reason, fake.has_data(), fake.linked()) == ("Ready", True, True)


@pytest.mark.parametrize("image", [RELOADING, OLDER])
@pytest.mark.parametrize("loss", [("cert-manager",), ("cert-manager", "")])
def test_valkey_keeps_both_roots_when_the_ca_is_lost_during_a_rotation(image, loss):
    fake = FakeValkey(image=image)
    fake.up(issuer={"generation": 1}, bridgeRoots=True)
    fake.up(issuer={"generation": 2, "stopAfter": "move"})
    fake.fill()
    lose(fake, lambda place: place[1] in loss and place[2].startswith("ca") and place[0] != "Namespace")
    fake.up(issuer={"generation": 2})
    assert (isinstance(fake.issuer.step, Hold), fake.acts, fake.starts) == (True, [], 0)
