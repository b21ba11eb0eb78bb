"""A Valkey entry that leaves the stack."""

import pytest

from certshift_lab.stand_ins.valkey import tls_fields
from tests.support.paper_valkey import ISSUED, OWN, PaperValkey


def secrets(paper):
    return {name for kind, namespace, name in paper.objects if (kind, namespace) == ("Secret", "prod")}


def on_a_copy(certificates):
    paper = PaperValkey()
    paper.up(certificates)
    paper.put_secret("cache-tls", paper.leaf())
    paper.renew()
    copy = paper.up(certificates).details["secrets"]["server"]
    assert paper.objects["Secret", "prod", copy]["immutable"]
    return paper, copy


def test_tls_stays_on_and_its_certificate_goes_on_being_renewed():
    paper = PaperValkey()
    paper.up()
    before = paper.cluster["spec"], paper.starts
    assert paper.take_out().step.reason == "Released"
    assert (paper.cluster["spec"], paper.starts) == before
    assert "certshift.io/stack" not in paper.objects["Certificate", "prod", "valkey-cache-server"]["metadata"]["labels"]
    assert paper.cluster["metadata"]["annotations"] == {}


@pytest.mark.parametrize(("certificates", "home"), [(OWN, "cache-tls"), (ISSUED, "valkey-cache-server")])
def test_nodes_go_back_from_a_copy_to_the_secret_that_is_renewed(certificates, home):
    paper, copy = on_a_copy(certificates)
    assert paper.take_out().step.reason == "Released"
    assert paper.cluster["spec"]["networking"] == tls_fields(3, home)["networking"]
    assert ({node.secret for node in paper.nodes.values()}, paper.has_data()) == ({home}, True)
    assert copy not in secrets(paper)


@pytest.mark.parametrize(
    "obstacle",
    [
        lambda paper: paper.put_secret("cache-tls", paper.leaf("second")),
        lambda paper: paper.objects.pop(("Secret", "prod", "cache-tls")),
        lambda paper: paper.cluster["spec"].update(replicas=0),
        lambda paper: paper.run_operator(None),
    ],
    ids=["another root", "no source", "no replica", "operator stopped"],
)
def test_a_copy_stays_where_going_back_could_lose_the_data_and_the_run_says_so(obstacle):
    paper, copy = on_a_copy(OWN)
    obstacle(paper)
    starts = paper.starts
    assert f"Nothing renews Secret prod/{copy}" in paper.take_out().step.message
    assert (paper.starts, copy in secrets(paper), paper.has_data()) == (starts, True, True)
