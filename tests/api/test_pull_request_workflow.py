"""The scheduled workflow's script, with real git and shell functions for gh and pulumi."""

import os
import subprocess

import yaml

from tests.api.test_deploy import DEPLOY, actionlint

WORKFLOW = DEPLOY / "github/certshift-pull-request.yaml"
STAND_INS = """
pulumi() { return "$UP"; }
gh() { if [ "$2" = list ]; then echo "$OPEN"; else echo "gh $2"; fi; }
"""
PATCH = '#!/bin/sh\n[ -z "$EDIT" ] || echo "$EDIT" > "$4/route.yaml"\necho \'# Step $(for) `shop`\'\n'


def test_it_passes_actionlint():
    result = actionlint(WORKFLOW)
    assert result.returncode == 0, result.stdout


def test_it_opens_updates_and_closes_one_pull_request_and_still_reports_a_failed_run(tmp_path):
    env = {"PATH": os.defpath, "HOME": str(tmp_path), "RUNNER_TEMP": str(tmp_path), "KUBECONFIG_TEXT": "a"}
    env |= {"STACK": "prod", "MANIFESTS": "fleet", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    work = tmp_path / "work"
    (work / ".venv/bin").mkdir(parents=True)
    (work / ".venv/bin/certshift").write_text(PATCH)
    (work / ".venv/bin/certshift").chmod(0o755)

    def shell(script, **more):
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=work, env=env | more, capture_output=True)
        return done.returncode, done.stdout.decode().strip()

    def run(edit, number="", up="0"):
        script = yaml.safe_load(WORKFLOW.read_text())["jobs"]["next-step"]["steps"][-1]["run"]
        return shell(f"git reset -q --hard first\n{STAND_INS}{script}", EDIT=edit, OPEN=number, UP=up)

    def branch(form):
        return shell(f"git -C ../origin log -1 --format={form} certshift/prod")[1]

    shell(
        "git init -q --bare ../origin; git init -q; git remote add origin ../origin;"
        "mkdir fleet; echo 0 > fleet/route.yaml;"
        "git add fleet; git -c user.name=a -c user.email=a@lab.test commit -qm first; git tag first"
    )
    assert run("") == (0, "")
    env["GIT_COMMITTER_DATE"] = "2020-01-01T00:00:00Z"
    assert run("1") == (0, "gh create")
    assert branch("%s") == "prod: Step $(for) `shop`"
    pushed, env["GIT_COMMITTER_DATE"] = branch("%H"), "2021-01-01T00:00:00Z"
    assert (run("1", "7"), branch("%H")) == ((0, "gh edit"), pushed)
    assert run("2", "7", up="3") == (3, "gh edit")
    assert branch("%H") != pushed
    assert run("", "7") == (0, "gh close")
