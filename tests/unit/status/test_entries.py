"""From the planners' decisions and the subjects' inventories to the report."""

import pytest

from certshift.cli.status import status, thresholds_of
from certshift.cluster import planner as clusters
from certshift.engine.subjects import rotation_steps
from certshift.errors import InputError
from certshift.etcd import planner as etcd
from certshift.pki import subject as issuers
from certshift.planning import World
from certshift.planning.inventory import Sighting
from certshift.status.gather import assess, inventory
from certshift.status.report import Thresholds
from tests.support.etcd import PAUSED, FakeCluster, reuse_one_key
from tests.support.fake_pki import FakePki
from tests.support.snapshot import Snapshot
from tests.support.statuses import verdicts


def entries(world, *planners):
    decisions, items = [each for planner in planners for each in planner(world)], inventory(world)
    for probe in (probe for item in items for probe in getattr(item, "servers", ())):
        world.memory.results[probe] = [Sighting("pod", fault="on a fake cluster")]
    return assess("test", decisions, items, Thresholds(), world).entries


def pki_entries(pki):
    world = World(
        Snapshot(pki.objects.values()),
        pki.now,
        intents=pki.intents,
        memory=pki.memory,
        rotation_steps=rotation_steps(pki.intents),
    )
    return entries(world, issuers.converge, clusters.converge)


def test_a_private_ca_before_it_is_made_at_rest_and_in_a_rotation():
    pki = FakePki()
    ca, _ = pki_entries(pki)
    assert (ca.state, ca.certificates, verdicts(ca)) == ("pending", (), [("warning", "Pending")])
    assert ca.message.startswith("Next `pulumi up`: ")

    pki.settle()
    ca, cluster = pki_entries(pki)
    assert (ca.state, ca.severity, ca.activities, cluster.severity) == ("ready", "ok", (), "ok")
    assert {each.role: len(each.chain) for each in (*ca.certificates, *cluster.certificates)} == {
        "root": 1,
        "intermediate": 2,
        "server": 3,
        "client": 3,
    }

    pki.want(generation=2)
    for _ in range(30):
        pki.step()
    ca, _ = pki_entries(pki)
    assert [(each.kind, each.message.rpartition(": ")[2]) for each in ca.activities] == [("rotation", "phase widen")]
    assert {each.role for each in ca.certificates} == {"root", "intermediate", "old root", "old intermediate"}


@pytest.fixture
def edge(monkeypatch):
    reuse_one_key(monkeypatch)
    cluster = FakeCluster()
    cluster.up()
    return cluster


def test_an_etcd_client_certificate_is_followed_to_its_ca(edge):
    world = edge.world()
    [asking] = etcd.converge(world)
    world.memory.results.update({probe: [edge.answer] for probe in asking.step.probes})
    [entry] = entries(world, etcd.converge)
    assert (entry.state, entry.severity) == ("ready", "ok")
    assert [(each.role, len(each.chain)) for each in entry.certificates] == [("client", 2), ("CA", 1)]


def test_a_control_plane_that_the_stack_left_paused_is_critical(edge):
    edge.roll_etcd("replacing")
    edge.up()
    [entry] = entries(edge.world(), etcd.converge)
    assert {each.kind for each in entry.activities} == {"rotation", "pause"}
    assert verdicts(entry)[0] == ("critical", "Paused") and "kubectl" in entry.findings[0].fix


def test_another_s_pause_is_a_warning(edge):
    edge.annotations[PAUSED] = "true"
    [entry] = entries(edge.world(), etcd.converge)
    assert verdicts(entry)[0] == ("warning", "Paused") and "not by certshift" in entry.findings[0].cause


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((None, None), (0.25, 0.1)),
        (("50%", "0.2"), (0.5, 0.2)),
        (("5%", None), (0.05, 0.05)),
        ((None, "40%"), (0.4, 0.4)),
    ],
)
def test_a_threshold_that_is_given_moves_the_other_s_default_out_of_its_way(given, expected):
    found = thresholds_of(*given)
    assert (found.warning, found.critical) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [(("30d", None), "such as 25%"), ((None, "25"), "such as 25%"), (("nan", None), "'nan'"), (("5%", "9%"), "above")],
)
def test_wrong_thresholds(given, message):
    with pytest.raises(InputError, match=message):
        thresholds_of(*given)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("apiVersion: v1\nkind: Secret\n", "has no `certshift:` key"),
        ("config: {certshift:timeout: 1m, kubernetes:context: {secure: x}}", "is encrypted.*give --context"),
    ],
)
def test_a_file_that_names_no_stack_or_hides_its_cluster_is_never_reported_as_sound(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        status(tmp_path / "a.yaml")
