"""What a release offered stays: adding passes, and removing or changing fails.

To break a line of surface.txt on purpose, delete that line and give the upgrade step in CHANGELOG.md.
"""

import json
import runpy
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pulumi_policy
import pytest

from tests.support.release import ROOT
from tools import surface

RELEASES = [pytest.param(path, id=path.parent.name) for path in sorted(Path(__file__).parent.glob("stored/*/*.txt"))]
ON_OBJECTS = [
    *(f"certshift.io/{key}" for key in ("stack", "app", "drain", "twin-of", "cluster", "client-of", "tls-files")),
    *(f"certshift.io/{key}" for key in ("alias-of", "restarted-for", "restart-among", "temporal-staging", "valkey")),
    "certshift-resolver",
]


@pytest.fixture(scope="module")
def today():
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        return surface.facts() | {f"reason {text}" for text in surface.literals()}


@pytest.mark.parametrize("path", RELEASES)
def test_every_name_argument_key_flag_policy_gauge_and_reason_is_still_there(path, today):
    offered = {fact for fact in path.read_text().splitlines() if not fact.endswith(surface.REQUIRED)}
    assert sorted(offered - today) == []


@pytest.mark.parametrize("path", RELEASES)
def test_nothing_more_is_required_of_a_user(path, today):
    released = set(path.read_text().splitlines())
    required = (fact.removesuffix(surface.REQUIRED) for fact in today - released if fact.endswith(surface.REQUIRED))
    assert sorted(place for place in required if place.rpartition(" ")[0] in released) == []


def test_the_labels_and_annotations_on_users_objects_keep_their_spelling():
    assert sorted(set(ON_OBJECTS) - surface.literals()) == []


def test_the_policy_pack_that_init_wrote_still_starts(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(pulumi_policy, "PolicyPack", lambda name, *_, **__: started.append(name))
    monkeypatch.setattr(pulumi_policy.policy, "deserialize_properties", None)  # The pack replaces it.
    (tmp_path / "pack.py").write_text("from certshift.rules.pack import serve\n\nserve()\n")
    runpy.run_path(str(tmp_path / "pack.py"))
    assert started == ["certshift"]


def test_the_installed_script_gives_the_same_json_keys_and_exit_code(tmp_path):
    assert entry_points(group="console_scripts")["certshift"].value == "certshift.cli:main"
    (tmp_path / "Pulumi.dev.yaml").write_text("config:\n  certshift:misspelt: 1\n")
    command = [Path(sys.executable).with_name("certshift"), "check", "Pulumi.dev.yaml", "-o", "json"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True)
    found = json.loads(checked.stdout)
    assert checked.returncode == 1
    assert found.keys() >= {"findings", "checked", "skipped"}
    assert found["checked"].keys() >= {"stacks", "manifests"}
    assert found["findings"][0].keys() >= {"file", "line", "rule", "level", "path", "message"}
