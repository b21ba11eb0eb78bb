"""Objects that people wrote or edited: with optional fields left out, or named like an entry's own."""

from dataclasses import replace

import pytest

from certshift.certs.clients import Face
from certshift.engine.subjects import rotation_steps, subjects_of
from certshift.export.manifests import export
from certshift.planning import World
from certshift.planning.targets import merged
from certshift.status.causes import Issuance
from certshift.valkey.safety import client_hold
from certshift.valkey.view import observe
from certshift_lab.manifests import CERTIFICATE, DEPLOYMENT, manifest
from certshift_lab.stand_ins.valkey import tls_fields
from tests.support.fake_pki import FakePki
from tests.support.fake_valkey import FakeValkey
from tests.support.snapshot import Snapshot
from tests.support.subjects import plaintext_temporal

SERVER = ("Certificate", "prod", "orders-server-tls")


def edit(objects, place, changes):
    objects[place] = merged(objects[place], changes)


def world_of(objects, now, intents):
    return World(Snapshot(objects.values()), now, intents=intents, rotation_steps=rotation_steps(intents))


def last_step(world):
    return [each for subject in subjects_of(world.intents) for each in subject.converge(world)][-1].step


@pytest.fixture
def pki():
    fake = FakePki()
    fake.up()
    return fake


@pytest.mark.parametrize(("left_out", "reason"), [("group", "WritingCertificate"), ("kind", "DisruptionNotAllowed")])
def test_a_clusters_issuer_is_read_with_cert_managers_defaults(pki, left_out, reason):
    edit(pki.objects, SERVER, {"spec": {"issuerRef": {left_out: None}}})
    assert last_step(world_of(pki.objects, pki.now, pki.intents)).reason == reason


def test_valkey_keeps_a_certificate_whose_issuer_has_no_group():
    fake = FakeValkey()
    secrets = fake.up().details["secrets"]
    edit(fake.objects, ("Certificate", "prod", secrets["server"]), {"spec": {"issuerRef": {"group": None}}})
    fake.up()
    assert {name for kind, _, name in fake.objects if kind == "Certificate"} == {secrets["server"]}


@pytest.mark.parametrize(
    "holds",
    [
        lambda world: "is from an unknown issuer" in last_step(world).cause,
        lambda world: Issuance(world).certificate_of("prod", "orders-operator-client-tls"),
        lambda world: b"orders-server-tls" in export(world).files["clusters/orders.yaml"],
    ],
    ids=["up", "status", "export"],
)
def test_a_certificate_may_have_no_spec(pki, holds):
    """Its CRD allows that, and only cert-manager's webhook refuses it."""
    edit(pki.objects, SERVER, {"spec": None})
    assert holds(world_of(pki.objects, pki.now, pki.intents))


def _neighbours_frontend():
    owner = {"kind": "TemporalCluster", "name": "flow-internal", "uid": "other", "controller": True}
    spec = {"template": {"spec": {}}}
    return manifest(*DEPLOYMENT, "prod", "flow-internal-frontend", metadata={"ownerReferences": [owner]}, spec=spec)


def _like_a_clients():
    issuer = {"name": "flow-frontend-intermediate-ca-issuer"}
    return manifest(*CERTIFICATE, "prod", "app", spec={"secretName": "flow-app-mtls-certificate", "issuerRef": issuer})


@pytest.mark.parametrize(
    ("obj", "waits"),
    [
        (_neighbours_frontend(), False),
        (_like_a_clients(), False),
        (manifest(*CERTIFICATE, "prod", "flow-frontend-certificate"), True),
    ],
    ids=["a neighbour's Deployment", "a Certificate like a client's", "its own Certificate with no spec"],
)
def test_temporal_waits_only_for_what_its_operator_writes(obj, waits):
    fake = plaintext_temporal(probe={"statusOnly": True})
    fake.up()
    objects = fake.kube.objects | {(obj["kind"], "prod", obj["metadata"]["name"]): obj}
    world = replace(world_of(objects, fake.kube.now, fake.intents), memory=fake.memory)
    assert last_step(world).reason == ("OperatorPending" if waits else "MtlsOn")


@pytest.mark.parametrize("name", ["cache-tls", "valkey-cache-tls", "valkey-cache-2-server"])
def test_valkey_leaves_no_certificate_behind_for_a_secret_that_is_not_its_copy(name):
    fake = FakeValkey()
    fake.up()
    fake.put_secret(name, fake.leaf())
    fake.patch({"spec": tls_fields(3, name)})
    fake.operate(times=3)
    assert fake.take_out().step.reason == "Released"
    assert [place for place in fake.objects if place[0] == "Certificate"] == []


def test_valkey_learns_no_names_from_a_certificate_with_no_spec():
    fake = FakeValkey()
    name = fake.up().details["secrets"]["server"]
    edit(fake.objects, ("Certificate", "prod", name), {"spec": None})
    fake.patch({"metadata": {"annotations": None}})
    del fake.objects["Secret", "prod", name]
    seen = observe(fake.intents[-1], world_of(fake.objects, fake.now, fake.intents))
    assert client_hold(seen, Face([], ("RSA", 2048))) is None


def test_valkey_on_a_copy_keeps_the_certificate_even_if_the_copy_has_lost_its_labels():
    fake = FakeValkey()
    fake.up()
    fake.renew()
    edit(fake.objects, ("Secret", "prod", fake.up().details["secrets"]["server"]), {"metadata": {"labels": None}})
    assert fake.take_out().step.reason == "Released"
    assert ("Certificate", "prod", "valkey-cache-server") in fake.objects
