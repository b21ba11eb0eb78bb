"""What the lab's commands do before any program starts."""

import subprocess
import sys
from pathlib import Path

import pytest

from certshift_lab import processes
from certshift_lab.errors import LabError
from certshift_lab.kept import ATTACHED_VARIABLE, FOLDER_VARIABLE, KeptLab
from certshift_lab.waiting import until


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.delenv(ATTACHED_VARIABLE, raising=False)


def certshift(*arguments, prelude="pass"):
    program = f"import sys; {prelude}; from certshift.cli import main; main()"
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "nothing"], "no demo named 'nothing'; choose from"),
        (["demo", "--envoy-gateway", "2"], "no envoy-gateway 2; it has 1.9.1 and 1.8.3"),
        (["lab", "up", "--envoy-gateway", "2"], "no envoy-gateway 2"),
        (["lab", "run"], "needs a command"),
        (["lab", "run", "--", "true"], "Start one with `certshift lab up`"),
    ],
)
def test_wrong_usage_is_explained(arguments, message):
    result = certshift(*arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_missing_extra_is_named():
    result = certshift("demo", prelude="sys.modules['rattler'] = None")
    assert (result.returncode, "pip install 'certshift[lab]'" in result.stderr) == (2, True)


def test_down_spares_a_folder_that_is_not_a_lab():
    lab = KeptLab()
    lab.files.mkdir()
    (lab.files / "thesis.txt").write_text("mine")
    with pytest.raises(LabError, match="not a lab's"):
        lab.down()
    assert (lab.files / "thesis.txt").exists()


def test_down_spares_a_process_that_inherited_the_id():
    lab = KeptLab()
    lab.files.mkdir()
    (lab.files / "envoy-gateway-version").touch()
    with processes.spawn(["cat"], stdin=subprocess.PIPE) as stranger:
        (lab.files / "process").write_text(f"{stranger.pid} 1 an-earlier-boot")
        assert lab.down() is False
    assert stranger.returncode == 0


def test_a_child_dies_with_a_killed_parent():
    program = "from certshift_lab.processes import spawn; spawn(['sh', '-c', 'echo $$; exec sleep 600']).wait()"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        child = Path(f"/proc/{int(parent.stdout.readline())}/cmdline")
        assert child.exists()
        parent.kill()

    def gone():
        try:
            return not child.read_bytes()
        except OSError:
            return True

    until(gone, "the child to die")
