"""An edit of a running `clusters` entry is judged by what it does to the clients."""

import pytest

from certshift.certs.material import dns_names
from certshift.cluster.model import ClusterIntent, ClusterSpec
from certshift.pki.sources import IssuerRef
from tests.support.fake_pki import FakePki


@pytest.fixture
def fake():
    fake = FakePki()
    fake.up()
    fake.watched = True
    return fake


@pytest.mark.parametrize("side", ["server", "client"])
@pytest.mark.parametrize("key", [{"algorithm": "Ed25519"}, {"size": 521}])
def test_a_key_that_grpc_cannot_use_is_refused(side, key):
    spec = ClusterSpec.model_validate({"namespace": "prod", side: {"privateKey": key}})
    with pytest.raises(ValueError, match=rf"{side}\.privateKey: gRPC cannot use"):
        ClusterIntent.of("orders", spec, lambda _: IssuerRef(name="internal"))


def test_an_ed25519_ca_is_set_up_and_rotated_to(fake):
    key = {"privateKey": {"algorithm": "Ed25519"}}
    assert [each.step.reason for each in fake.up(generation=2, root=key, intermediate=key)] == ["Ready", "Ready"]


def test_a_name_goes_only_with_consent(fake):
    fake.entry["server"] = {"name": "db.prod.svc"}
    hold = fake.up()[1].step
    assert (hold.reason, "orders.prod.svc" in hold.cause, fake.acts) == ("DisruptionNotAllowed", True, [])
    fake.entry["server"]["dnsNames"] = ["*.prod.svc"]
    assert fake.up()[1].step.reason == "Ready"
    fake.entry["server"] = {"name": "db.prod.svc"}
    assert fake.up()[1].step.reason == "DisruptionNotAllowed"
    fake.entry["allowDisruption"] = True
    assert (fake.up()[1].step.reason, dns_names(fake.loaded["server", "leaf"][0])) == ("Ready", ("db.prod.svc",))


@pytest.mark.parametrize(("side", "words"), [("server", "a server still presents it"), ("client", "may still be in")])
def test_a_former_secret_is_named_and_goes_through_a_rotation(fake, side, words):
    former = fake.up()[1].details[f"{side}Secret"]
    fake.entry[side] = {"secretName": "new"}
    (warning,) = fake.up()[1].warnings
    assert (former in warning, words in warning) == (True, True)
    assert fake.up(generation=2)[0].step.reason == "Ready"
    for kind in ("Certificate", "Secret"):
        del fake.objects[kind, "prod", former]
    assert former not in " ".join(fake.up(generation=2)[1].warnings)


def test_a_new_secret_name_hides_no_other_change(fake):
    fake.entry["server"] = {"name": "db.prod.svc", "secretName": "s2"}
    assert (fake.up()[1].step.reason, fake.acts) == ("DisruptionNotAllowed", [])
    entry = fake.entry | {"issuer": "other", "server": {"secretName": "s2"}, "client": {"secretName": "c2"}}
    fake.begin({"issuers": {"internal": {"privateCA": {}}, "other": {"privateCA": {}}}, "clusters": {"orders": entry}})
    assert fake.settle()[-1].step.reason == "DisruptionNotAllowed"
