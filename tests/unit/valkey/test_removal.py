"""A Valkey entry that leaves the stack."""

import pytest

from certshift_lab.stand_ins.valkey import tls_fields
from tests.support.fake_valkey import ISSUED, OWN, FakeValkey


def secrets(fake):
    return {name for kind, namespace, name in fake.objects if (kind, namespace) == ("Secret", "prod")}


def on_a_copy(certificates):
    fake = FakeValkey()
    fake.up(certificates)
    fake.put_secret("cache-tls", fake.leaf())
    fake.renew()
    copy = fake.up(certificates).details["secrets"]["server"]
    assert fake.objects["Secret", "prod", copy]["immutable"]
    return fake, copy


def test_tls_stays_on_and_its_certificate_goes_on_being_renewed():
    fake = FakeValkey()
    fake.up()
    before = fake.cluster["spec"], fake.starts
    assert fake.take_out().step.reason == "Released"
    assert (fake.cluster["spec"], fake.starts) == before
    assert "certshift.io/stack" not in fake.objects["Certificate", "prod", "valkey-cache-server"]["metadata"]["labels"]
    assert fake.cluster["metadata"]["annotations"] == {}


@pytest.mark.parametrize(("certificates", "home"), [(OWN, "cache-tls"), (ISSUED, "valkey-cache-server")])
def test_nodes_go_back_from_a_copy_to_the_secret_that_is_renewed(certificates, home):
    fake, copy = on_a_copy(certificates)
    assert fake.take_out().step.reason == "Released"
    assert fake.cluster["spec"]["networking"] == tls_fields(3, home)["networking"]
    assert ({node.secret for node in fake.nodes.values()}, fake.has_data()) == ({home}, True)
    assert copy not in secrets(fake)


@pytest.mark.parametrize(
    "obstacle",
    [
        lambda fake: fake.put_secret("cache-tls", fake.leaf("second")),
        lambda fake: fake.objects.pop(("Secret", "prod", "cache-tls")),
        lambda fake: fake.cluster["spec"].update(replicas=0),
        lambda fake: fake.run_operator(None),
    ],
    ids=["another root", "no source", "no replica", "operator stopped"],
)
def test_a_copy_stays_where_going_back_could_lose_the_data_and_the_run_says_so(obstacle):
    fake, copy = on_a_copy(OWN)
    obstacle(fake)
    starts = fake.starts
    assert f"Nothing renews Secret prod/{copy}" in fake.take_out().step.message
    assert (fake.starts, copy in secrets(fake), fake.has_data()) == (starts, True, True)


@pytest.mark.parametrize(("user", "stays"), [("cache", False), ("cache-2", True), ("cache-0-0", True)])
def test_a_secret_of_a_cluster_that_is_gone_stays_for_the_pods_of_another(user, stays):
    fake = FakeValkey()
    fake.up()
    pod = fake.objects["Pod", "prod", "valkey-cache-0-0-0"]
    labels = pod["metadata"]["labels"] | {"valkey.io/cluster": user}
    fake.without_a_cluster().put("v1", "Pod", "prod", f"valkey-{user}-0-0-0", {"labels": labels}, spec=pod["spec"])
    assert fake.take_out().step.reason == "Removed"
    assert [(kind, "prod", "valkey-cache-server") in fake.objects for kind in ("Secret", "Certificate")] == [stays] * 2
