"""Operators' objects in `certshift patch`, `certshift export` and `certshift:release`."""

import json
from dataclasses import replace
from functools import partial

import pytest
import yaml

from certshift.engine.release import release
from certshift.export.manifests import export
from certshift.files.writing import dump
from certshift.patch.run import patch_repository
from certshift.planning import Commit, Done, World
from certshift.planning.secrets import HIDDEN
from certshift.planning.targets import merged
from tests.support.fake_edges import FakeEdges, Rounds
from tests.support.fake_pki import FakePki
from tests.support.snapshot import Snapshot
from tests.support.subjects import MARKS, plaintext_multigres, plaintext_temporal, set_spec, valkey_on_its_own_secret

SUBJECTS = [plaintext_temporal, plaintext_multigres, valkey_on_its_own_secret]


def written(fake, folder):
    live, file = fake.cluster, folder / "cluster.yaml"
    head = {"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": {"name": live["metadata"]["name"]}}
    file.write_text("# Ours.\n" + dump(head | {"spec": live["spec"]}))
    return file


@pytest.mark.parametrize("subject", SUBJECTS)
def test_patch_puts_the_tls_fields_in_the_file(subject, tmp_path):
    fake = subject(MARKS["Flux"])
    file, decision = written(fake, tmp_path), fake.up()
    assert isinstance(decision.step, Commit)
    assert patch_repository(tmp_path, [decision]).edited
    assert patch_repository(tmp_path, [decision]).present
    set_spec(fake, yaml.safe_load(file.read_text())["spec"])
    assert (fake.up().report()["state"], file.read_text()[:8]) == ("ready", "# Ours.\n")


def test_patch_never_writes_the_placeholder_of_a_secret(tmp_path):
    fake = plaintext_temporal(MARKS["Flux"])
    file, decision = written(fake, tmp_path), fake.up()
    before, change = file.read_text(), replace(decision.step.changes[0], changes={"spec": {"password": HIDDEN}})
    assert patch_repository(tmp_path, [replace(decision, step=replace(decision.step, changes=[change]))]).by_hand
    assert file.read_text() == before


def parts_of(subject):
    fake = subject()
    fake.up()
    return (fake, fake.kube.objects, fake.kube.now) if hasattr(fake, "kube") else (fake, fake.objects, fake.now)


def released(fake, objects, now, intents, staying=()):
    edges = FakeEdges(lambda: Snapshot(objects.values()), fake._write, None, lambda: now)
    rounds = Rounds([partial(release, intents)], edges, staying)
    for _ in range(3):
        steps = [decision.step for decision in rounds.next()]
    return steps


@pytest.mark.parametrize("subject", [*SUBJECTS, FakePki])
def test_all_that_was_made_is_exported_and_released_as_it_is(subject):
    fake, objects, now = parts_of(subject)
    ours = {key for key, obj in objects.items() if "certshift.io/stack" in (obj["metadata"].get("labels") or {})}
    files = export(World(Snapshot(objects.values()), now, intents=fake.intents)).files
    found = {(each["kind"], each["metadata"]["name"]) for text in files.values() for each in yaml.safe_load_all(text)}
    notes = {key for key in ours if key[2].startswith("certshift.")}
    assert found == {(key[0], key[2]) for key in ours - notes if key[0] != "Secret"}
    assert b"certshift.io/" not in b"".join(files.values())

    def contents():
        bare = {key: merged(obj, {"metadata": None, "spec": {"secretTemplate": None}}) for key, obj in objects.items()}
        return {key: each for key, each in bare.items() if key not in notes}

    before = contents()
    assert all(isinstance(step, Done) for step in released(fake, objects, now, fake.intents))
    assert contents() == before
    # The real cert-manager takes a label off a Secret once the Certificate's template has lost it.
    issued = {
        ("Secret", key[1], obj["spec"]["secretName"])
        for key, obj in before.items()
        if key[0] == "Certificate" and key in ours
    }
    assert {key for key, obj in objects.items() if "certshift.io/stack" in json.dumps(obj)} <= issued


def test_temporal_s_staging_objects_go_with_a_release():
    def staged():
        return [key for key in fake.kube.objects if key[2].startswith("certshift.")]

    fake = plaintext_temporal()
    fake.up(rounds=3)
    assert {key[0] for key in staged()} >= {"Certificate", "Issuer", "Secret"}
    assert not export(World(Snapshot(fake.kube.objects.values()), fake.kube.now, intents=fake.intents)).files
    assert isinstance(released(fake, fake.kube.objects, fake.kube.now, fake.intents)[0], Done)
    assert not staged()


def test_a_private_ca_is_not_released_from_under_its_users():
    fake, objects, now = parts_of(FakePki)
    issuer, cluster = fake.intents
    assert [step.reason for step in released(fake, objects, now, [issuer], [cluster])] == ["StillUsed"]
