import json
import subprocess
from pathlib import Path

import pytest

from certshift.check.run import check_files
from certshift.cli.init import init
from certshift.errors import CertshiftError, InputError
from certshift.rules.catalog import read_settings
from certshift.scaffold import environment
from certshift.scaffold.environment import origin_of, recorded_origin
from certshift.stack.file import find_project, read_stack

ROOT = Path(__file__).parents[3]


def test_a_new_project_is_sound_and_has_the_checkout_s_program_and_pack(tmp_path):
    home = tmp_path / "new/Team TLS"
    init(home, install=False)
    assert find_project(home).name == "Team-TLS"
    for name in ("__main__.py", "policies/__main__.py", "policies/PulumiPolicy.yaml"):
        assert (home / name).read_text() == (ROOT / name).read_text()
    outcome = check_files([str(home / "stacks")], read_settings(home / "stacks/policy.prod.json"))
    assert (outcome.stacks, outcome.problems, outcome.skipped) == (1, [], [])


def test_the_example_in_the_stack_file_is_right(tmp_path):
    init(tmp_path, install=False)
    stack_file = tmp_path / "stacks/Pulumi.dev.yaml"
    stack_file.write_text(stack_file.read_text().replace("  # ", "  "))
    assert list(read_stack(stack_file).model.apps) == ["grafana"]


def test_a_second_run_keeps_what_was_edited(tmp_path, capsys):
    init(tmp_path, install=False)
    (tmp_path / "stacks/Pulumi.dev.yaml").write_text("mine")
    (tmp_path / "__main__.py").unlink()
    init(tmp_path, install=False)
    assert (tmp_path / "stacks/Pulumi.dev.yaml").read_text() == "mine" and (tmp_path / "__main__.py").exists()
    assert "Kept your stacks/Pulumi.dev.yaml" in capsys.readouterr().out


def test_nothing_is_written_into_another_project(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: other")
    with pytest.raises(InputError, match=r"already has its own Pulumi\.yaml"):
        init(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["Pulumi.yaml"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a b"}, "project's name"),
        ({"source": "gone.whl"}, "does not exist"),
        ({"source": "a\n-e b"}, "--from"),
    ],
)
def test_wrong_usage_writes_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        init(tmp_path / "new", **options)
    assert not (tmp_path / "new").exists()


def test_a_file_in_the_way(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        init(tmp_path / "file/new")


def test_the_project_pins_what_is_running(tmp_path):
    git = {
        "url": "https://git.test/a.git",
        "vcs_info": {"vcs": "git", "commit_id": "abc", "requested_revision": "main"},
    }
    assert recorded_origin(json.dumps(git), "1").requirement == "certshift @ git+https://git.test/a.git@abc"
    assert recorded_origin(None, "1.2").requirement == "certshift==1.2"
    assert origin_of("git+https://git.test/a.git@v1").requirement == "certshift @ git+https://git.test/a.git@v1"
    wheel = tmp_path / "a b/certshift-1-py3-none-any.whl"
    wheel.parent.mkdir()
    wheel.touch()
    origin = recorded_origin(json.dumps({"url": wheel.as_uri(), "archive_info": {}}), "1")
    assert (origin.requirement, origin.archive) == (f"./vendor/{wheel.name}", wheel)


def test_an_environment_that_has_certshift_is_left_alone(tmp_path, capsys):
    (tmp_path / ".venv").symlink_to(ROOT / ".venv")
    assert environment.is_installed(tmp_path)
    init(tmp_path)
    assert "Installing" not in capsys.readouterr().out


def test_a_failed_install_says_why_and_how_to_go_on(tmp_path, monkeypatch):
    def refuse(command, **options):
        raise subprocess.CalledProcessError(1, command, "", "no space left")

    monkeypatch.setattr(subprocess, "run", refuse)
    with pytest.raises(CertshiftError, match=r"(?s)the project is written.*no space left.*again"):
        init(tmp_path)
