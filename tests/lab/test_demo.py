"""`certshift demo` succeeds only when the product did."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

from certshift_lab.demos import gateway
from certshift_lab.pulumi_cli import Project

CERTSHIFT = Path(sys.executable).with_name("certshift")


def test_the_demo_fails_no_request_where_the_control_does():
    demo = subprocess.run([CERTSHIFT, "demo"], capture_output=True, text=True, timeout=1800)
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert re.search(r"^remove-first: [1-9][\d,]* of [\d,]+ requests failed$", demo.stdout, re.MULTILINE)
    assert re.search(r"^certshift: +0 of [1-9][\d,]+ requests failed$", demo.stdout, re.MULTILINE)


def test_a_program_that_moves_nothing_does_not_pass(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(gateway, "Project", functools.partial(Project, program="pass"))
    assert gateway.run(lab, tmp_path) == ["not on a ListenerSet: grafana, jupyter, keycloak, wiki"]


def test_a_fault_makes_the_exit_code_1(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['pulumi'] = None")
    env = os.environ | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path.parent)}
    demo = subprocess.run([CERTSHIFT, "demo"], capture_output=True, text=True, timeout=1800, env=env)
    assert demo.returncode == 1, demo.stdout + demo.stderr
    assert "FAILED: pulumi up ended with code" in demo.stdout
    assert Path(demo.stderr.rpartition("kept in ")[2].strip(), "envoy-gateway.log").exists()
