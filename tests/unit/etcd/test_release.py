"""`certshift export` and `certshift:release`, for etcd."""

import json
from dataclasses import replace
from functools import partial

import pytest
import yaml

from certshift.engine.release import release
from certshift.export.manifests import export
from certshift.kube.writes import Delete
from certshift.planning.records import owned_labels
from certshift.stack.load import resolve_stack
from tests.support.etcd import CLIENT, PAUSED, FakeCluster, merged
from tests.support.fake_edges import FakeEdges, Rounds
from tests.support.snapshot import Snapshot


def released(objects, now, intents, apply):
    rounds = Rounds(
        [partial(release, intents)], FakeEdges(lambda: Snapshot(objects.values()), apply, None, lambda: now), []
    )
    return [rounds.next()[0].step for _ in range(2)][-1]


def test_a_renewed_cluster_loses_its_record_and_nothing_else():
    cluster = FakeCluster(30)
    cluster.up()
    secret, spec = cluster[CLIENT]["data"], cluster["plane"]["spec"]
    assert "certshift.io/" in json.dumps(cluster.objects)
    assert not export(cluster.world()).files
    assert released(cluster.objects, cluster.now, cluster.world().intents, cluster.apply).state == "released"
    assert "certshift.io/" not in json.dumps(cluster.objects)
    assert (cluster[CLIENT]["data"], cluster["plane"]["spec"]) == (secret, spec)


@pytest.mark.parametrize("phase", ["replacing", "steady"])
def test_a_control_plane_that_certshift_has_paused_is_not_released(phase):
    cluster = FakeCluster(etcdadm={"infrastructureTemplate": "two"})
    cluster.up()
    cluster.report(phase)
    cluster.writes.clear()
    assert released(cluster.objects, cluster.now, cluster.world().intents, cluster.apply).reason == "Unfinished"
    assert (cluster.writes, PAUSED in cluster.annotations) == ([], True)


def test_the_certificate_is_exported_and_stays_and_its_trial_goes(tmp_path):
    def apply(write):
        key = write.kind.name, write.obj["metadata"]["name"]
        if isinstance(write, Delete):
            del objects[key]
        else:
            objects[key] = merged(objects[key], write.changes)
        return True

    cluster, entry = FakeCluster(), {"namespace": "clusters", "certificate": {"certManager": {"issuer": "ca"}}}
    config = {"etcd": {"edge": entry}, "issuers": {"ca": {"existing": {"name": "ca"}}}}
    intent = next(each for each in resolve_stack(config, tmp_path).intents if each.section == "etcd")
    objects = {(obj["kind"], name): obj for name, obj in cluster.objects.items() if name != "etcd"}
    world = replace(cluster.world(), intents=[intent])
    made = merged({}, intent.certificate_manifest(owned_labels(world.stack)))
    trial = merged(made, {"metadata": {"name": intent.trial}, "spec": {"secretName": intent.trial}})
    kept = {*objects, ("Certificate", CLIENT)}
    objects |= {("Certificate", CLIENT): made, ("Certificate", intent.trial): trial}
    objects["Secret", intent.trial] = cluster[CLIENT] | {"metadata": trial["metadata"]}
    files = export(replace(world, cluster=Snapshot(objects.values()))).files
    (found,) = yaml.safe_load_all(files["etcd/edge.yaml"])
    assert found["spec"]["secretTemplate"] == {"labels": {"cluster.x-k8s.io/cluster-name": "edge"}}
    assert released(objects, cluster.now, [intent], apply).state == "released"
    assert (objects.keys(), objects["Certificate", CLIENT]["spec"]) == (kept, found["spec"])
    assert "certshift.io/" not in json.dumps(list(objects.values()))
