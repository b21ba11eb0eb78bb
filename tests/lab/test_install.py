"""From a wheel or a git URL, outside the checkout, to a moved app. Dependencies come from the lab's wheelhouse."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from certshift_lab import programs, seed
from certshift_lab.pulumi_cli import pulumi_environment
from tests.support.clis import OLDEST, on_current_cli

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(env, *command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_of_the_source(folder):
    for name in ("components", "lab"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel(env, source):
    run(env, UV, "build", "--wheel", "--python", sys.executable, source)
    return next((source / "dist").glob("*.whl"))


def git_url(env, source):
    for step in (["init"], ["add", "."], ["commit", "--message", "certshift"]):
        run(env, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize(("version", "package"), [(OLDEST, wheel), on_current_cli(git_url)])
def test_a_new_project_moves_an_app(lab, site, tmp_path, package, version):
    wheels, home = programs.path("wheelhouse"), tmp_path / "my tls"
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = [{json.dumps(str(wheels))}]\n")
    env = pulumi_environment(tmp_path / "pulumi", lab.kubeconfig, version) | {
        # Nothing of the checkout's environment may be found.
        "PATH": os.pathsep.join([str(programs.path("pulumi", version).parent), os.defpath]),
        "PYTHONPATH": "",
        "PYTHONDONTWRITEBYTECODE": "",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
        "PIP_NO_COMPILE": "0",  # pip's way of saying --no-compile.
        "UV_CONFIG_FILE": str(tmp_path / "uv.toml"),
        "UV_CACHE_DIR": str(tmp_path / "uv"),
        "GIT_CONFIG_GLOBAL": os.devnull,
    }
    source = copy_of_the_source(tmp_path / "source")
    run(env, UV, "venv", "--python", sys.executable, tmp_path / "outer")
    run(env, UV, "pip", "install", "--python", tmp_path / "outer", package(env, source))
    run(env, tmp_path / "outer/bin/certshift", "init", home)
    for gone in (source, tmp_path / "outer"):
        shutil.rmtree(gone)

    [installed] = home.glob(".venv/lib/*/site-packages/certshift")
    assert (installed / "py.typed").exists() and not (installed.parent / "pyroute2").exists()
    no_lab = subprocess.run([home / ".venv/bin/certshift", "demo"], env=env, capture_output=True, text=True)
    assert no_lab.returncode == 2 and "certshift[lab]" in no_lab.stderr, no_lab.stderr
    [app] = site.add_apps("shop")
    config = {f"certshift:{key}": value for key, value in seed.stack_config(site, [app]).items()}
    (home / "stacks/Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": config}))
    assert "No findings in 1 stack file" in run(env, home / ".venv/bin/certshift", "check", "stacks", cwd=home)
    run(env, "pulumi", "stack", "init", "dev", cwd=home)
    with site.load(app) as load:
        output = run(env, "pulumi", "up", "--yes", "--skip-preview", "--policy-pack", "policies", cwd=home)
    assert "certshift@v" in output and load.failed == 0, load
    report = json.loads(run(env, "pulumi", "stack", "output", "--json", cwd=home))["apps"]["shop"]
    assert (report["state"], report["probed"]) == ("onListenerSet", True)
    assert app.listener not in site.listeners()
