"""An edit is judged by what it does to the data and to clients."""

import pytest

from certshift.kube.objects import dig
from tests.support.fake_valkey import ISSUED, OLDER, OWN, RELOAD, RELOADING, FakeValkey
from tests.support.subjects import plaintext_multigres, plaintext_temporal

VOLUME = {"persistence": {"size": "1Gi"}}
NO_SAVE, LOGGED = {"config": {"save": '""'}}, {"config": {"appendonly": "yes"}}
NEWER = {"image": "valkey/valkey:9.0.1"}
PLAINTEXT = {"certificates": None, "tls": False}


@pytest.mark.parametrize("entry", [{}, PLAINTEXT])
@pytest.mark.parametrize(
    ("spec", "edit", "loses"),
    [
        ({}, NEWER, True),
        ({}, {"config": {"timeout": "5"}}, True),
        ({}, {"config": {"maxmemory": "1gb"}}, False),
        ({"replicas": 1}, NEWER, False),
        (VOLUME, NEWER, False),
        (VOLUME | NO_SAVE, NEWER, True),
        (VOLUME | NO_SAVE, {"config": {}}, True),
        (VOLUME, NO_SAVE, False),
        (VOLUME, LOGGED, True),
        (VOLUME | {"config": {"appendonly": "yes", "save": '""'}}, NEWER, False),
    ],
)
def test_an_edit_of_valkeys_spec_is_held_just_if_it_would_lose_the_data(spec, edit, loses, entry):
    fake, spec = FakeValkey().without_a_cluster(), {"shards": 1, "replicas": 0, "image": OLDER} | spec
    fake.up(spec=spec, **entry)
    fake.fill()
    step = fake.up(spec=spec | edit, **entry).step
    assert (step.reason == "DataLoss", fake.has_data()) == (loses, True)
    assert not loses or f"spec.{next(iter(edit))}" in step.cause
    assert fake.up(spec=spec | edit, allowDataLoss=True, **entry).report()["state"] == "ready"
    assert fake.has_data() != loses


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0)])
def test_a_replica_that_comes_or_goes_in_the_same_edit_does_not_count(before, after):
    fake = FakeValkey().without_a_cluster()
    fake.up(spec={"shards": 1, "replicas": before})
    assert fake.up(spec={"shards": 1, "replicas": after} | NEWER).step.reason == "DataLoss"


def test_the_preview_of_an_edit_names_the_restart():
    fake, spec = FakeValkey().without_a_cluster(), {"shards": 1, "replicas": 1}
    fake.up(spec=spec)
    fake.want(spec=spec | NEWER)
    assert "for spec.image, the operator restarts" in [fake.step()[-1] for _ in range(2)][-1].preview


def test_a_volume_that_nothing_is_saved_to_is_no_persistence():
    assert FakeValkey(replicas=0, **VOLUME, **NO_SAVE).up().step.reason == "DataLoss"


@pytest.mark.parametrize(
    ("secret", "entry", "reason"),
    [
        (None, {}, "DisruptionNotAllowed"),
        ("cache-tls", PLAINTEXT, "DisruptionNotAllowed"),
        ("cache-tls", {"issuer": "second"}, "RootChange"),
    ],
)
def test_nodes_that_save_need_a_window_and_no_consent_to_data_loss(secret, entry, reason):
    fake = FakeValkey(secret=secret, **VOLUME, **LOGGED)
    step = fake.up(**entry).step
    assert (step.reason, "allowDisruption" in step.fix, "allowDataLoss" in step.fix) == (reason, True, False)
    assert (fake.up(**entry, allowDisruption=True).report()["state"], fake.has_data()) == ("ready", True)
    assert FakeValkey(secret=secret).up(**entry, allowDisruption=True).step.reason in ("DataLoss", "RootChange")


def test_adding_an_entry_restarts_nothing_and_reloading_comes_with_the_next_restart():
    fake = FakeValkey(image=RELOADING)
    assert (fake.up(OWN).step.reason, fake.starts) == ("Serving", 0)
    fake.put_secret("cache-tls", fake.leaf())
    assert (fake.up(OWN).details["reloads"], fake.starts, fake.has_data()) == (True, 2, True)
    assert dig(FakeValkey(image=RELOADING).up(OWN, reload=True).details, "reloads")
    assert fake.cluster["spec"]["config"] == {RELOAD: "5"}


@pytest.mark.parametrize("image", [OLDER, RELOADING])
@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"dnsNames": ["other.example.com"]}, "cache.example.com"),
        ({"certificates": OWN}, "cache.example.com"),
        ({"certificates": {"server": {"certManager": {"issuer": "ca", "privateKey": {"size": 521}}}}}, "ECDSA 521"),
    ],
)
def test_valkey_keeps_the_names_and_the_key_that_clients_can_use(image, edit, words):
    fake, entry = FakeValkey(image=image), {"certificates": ISSUED, "dnsNames": ["cache.example.com"]}
    fake.up(**entry)
    report = fake.up(**entry | edit).report()
    assert (report["reason"], words in report["message"], fake.acts) == ("DisruptionNotAllowed", True, [])
    assert report["TLSConfigured"]["status"] == "True"
    assert fake.up(**entry | edit, allowDisruption=True).step.reason == "Serving"


def test_a_deleted_secret_does_not_hide_the_names_that_the_nodes_serve():
    fake = FakeValkey(image=RELOADING)
    fake.up(dnsNames=["cache.example.com"])
    del fake.objects["Secret", "prod", "valkey-cache-server"]
    assert (fake.up().step.reason, fake.acts) == ("DisruptionNotAllowed", [])


@pytest.mark.parametrize(
    ("start", "entry", "harmless", "edit"),
    [
        (
            plaintext_temporal,
            {"extraDnsNames": ["a.example.com"]},
            {"extraDnsNames": ["*.example.com"]},
            {"extraDnsNames": ["b.test"]},
        ),
        (
            plaintext_multigres,
            {"certCommonName": "a.example.com"},
            {"certCommonName": "db.a.example.com"},
            {"certCommonName": "b.test"},
        ),
    ],
)
def test_a_name_that_clients_verify_goes_only_with_consent(start, entry, harmless, edit):
    fake = start(**entry)
    fake.up()
    step = fake.up(**edit).step
    assert (step.reason, "a.example.com" in step.cause, fake.acts) == ("DisruptionNotAllowed", True, [])
    fake.begin(**harmless)
    assert "may restart its pods" in fake.step().preview
    assert fake.up(**edit, allowDisruption="for-the-name").step.reason == "MtlsOn"


def test_valkeys_field_is_migrated_although_another_field_has_moved():
    fake, spec = FakeValkey(1).without_a_cluster(), {"shards": 1, "replicas": 1, "nodeSelector": {"pool": "cache"}}
    [version] = fake.objects["CustomResourceDefinition", "", "valkeyclusters.valkey.io"]["spec"]["versions"]
    fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    fields["nodeSelector"] = {"type": "object", "additionalProperties": {"type": "string"}}
    assert fake.up(spec=spec).step.reason == "Serving"
    fake.fill()
    fake.run_operator(None)
    fake.install(3)
    assert fake.up(spec=spec).step.reason == "FieldNotSupported"
    fake.run_operator(3)
    fake.operate(times=4)
    assert (fake.has_data(), all(node.secret for node in fake.nodes.values())) == (True, True)
