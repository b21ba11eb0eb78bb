"""`certshift lab` and `certshift demo` leave no process behind, however they end."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from certshift_lab.kept import ATTACHED_VARIABLE, FOLDER_VARIABLE
from certshift_lab.waiting import until

CERTSHIFT = Path(sys.executable).with_name("certshift")


def strays(folder):
    """Live processes that name the folder, or that are in a PID namespace below this one."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (process / "cmdline").read_bytes().replace(b"\0", b" ").decode()
            nested = (process / "ns/pid").readlink() != Path("/proc/self/ns/pid").readlink()
            if command and (nested or str(folder) in command):
                found.append(command)
    return found


@pytest.fixture
def env(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != ATTACHED_VARIABLE}
    env |= {FOLDER_VARIABLE: str(tmp_path), "TMPDIR": str(tmp_path)}
    yield env
    certshift(env, "lab", "down")


def certshift(env, *arguments):
    return subprocess.run([CERTSHIFT, *arguments], env=env, capture_output=True, text=True, timeout=1800)


def test_up_run_down(env, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    up = certshift(env, "lab", "up")
    assert up.returncode == 0, up.stderr
    assert "already up" in certshift(env, "lab", "up").stderr

    listing = certshift(env, "lab", "run", "--", "kubectl", "get", "httproutes", "-A", "-o", "name")
    assert "httproute.gateway.networking.k8s.io/grafana" in listing.stdout, listing.stderr
    assert certshift(env, "lab", "run", "--", "sh", "-c", "exit 7", "--help").returncode == 7
    missing = certshift(env, "lab", "run", "--", "no-such-program")
    assert (missing.returncode, "cannot run no-such-program" in missing.stderr) == (127, True)

    sleeper = subprocess.Popen([CERTSHIFT, "lab", "run", "--", "sleep", "600"], env=env)
    until(lambda: "sleep 600 " in strays(tmp_path), "the command to start")
    assert any("/bin/envoy " in command for command in strays(tmp_path))
    assert certshift(env, "lab", "down").stdout == "The lab is down.\n"
    assert strays(tmp_path) == []
    assert sleeper.wait(120) == 128 + signal.SIGKILL
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert "no lab is up" in certshift(env, "lab", "run", "--", "true").stderr


@pytest.mark.parametrize("arguments", [["lab", "up"], ["demo"]], ids=" ".join)
@pytest.mark.parametrize("ending", ["ctrl-c", "kill -9"])
def test_an_interrupted_start_leaves_nothing(env, tmp_path, arguments, ending):
    command = subprocess.Popen([CERTSHIFT, *arguments], env=env, process_group=0, stderr=subprocess.PIPE, text=True)
    until(lambda: any("/bin/kube-apiserver " in each for each in strays(tmp_path)), "the lab to start", timeout=1800)
    if ending == "ctrl-c":
        os.killpg(command.pid, signal.SIGINT)
        assert command.wait(120) == 130
        assert strays(tmp_path) == []
    else:
        command.kill()
        until(lambda: not strays(tmp_path), "every process to end")
    assert "Traceback" not in command.communicate(timeout=120)[1]
