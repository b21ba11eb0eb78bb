import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from certshift import cli
from certshift_lab import programs
from certshift_lab.waiting import until

DEPLOY = Path(__file__).parents[2] / "deploy"
WORKFLOW = DEPLOY / "github/certshift.yaml"


def actionlint(path):
    return subprocess.run([programs.path("actionlint"), "-no-color", path], capture_output=True, text=True)


def test_the_workflow_passes_actionlint(tmp_path):
    result = actionlint(WORKFLOW)
    assert result.returncode == 0, result.stdout
    (tmp_path / "spoilt.yaml").write_text(WORKFLOW.read_text().replace("matrix.stack", "matrix.stak"))
    assert "stak" in actionlint(tmp_path / "spoilt.yaml").stdout


def test_one_schedule_deploys_and_the_other_reports():
    workflow = yaml.safe_load(WORKFLOW.read_text())
    deploying, reporting = (each["cron"] for each in workflow[True]["schedule"])  # YAML reads `on` as true.
    jobs = workflow["jobs"]
    assert deploying != reporting
    assert jobs["check"]["if"] == f"github.event.schedule != '{reporting}'"
    assert jobs["status"]["if"] == f"github.event.schedule == '{reporting}'"
    assert (jobs["pulumi"]["needs"], "schedule" in jobs["pulumi"]["if"]) == ("check", False)


def test_the_workflow_uses_commands_that_exist():
    assert set(re.findall(r"bin/certshift (\w+)", WORKFLOW.read_text())) == {"check", "plan", "status"} <= set(cli.app)


def test_the_workflow_deploys_only_when_told_and_with_the_stack_s_settings(tmp_path):
    step = yaml.safe_load(WORKFLOW.read_text())["jobs"]["pulumi"]["steps"][-1]

    def run(stack, deploy):
        env = {"PATH": os.defpath, "RUNNER_TEMP": str(tmp_path), "KUBECONFIG_TEXT": "a: $b", "STACK": stack}
        script = 'pulumi() { echo "$@"; }\n' + step["run"]
        return subprocess.check_output(
            ["bash", "-e", "-c", script], cwd=DEPLOY.parent, env=env | {"DEPLOY": deploy}
        ).decode()

    assert run("staging", "false") == "preview --stack staging --non-interactive --policy-pack policies\n"
    assert re.fullmatch(
        r"up --yes --stack prod .* --policy-pack-config stacks/policy\.prod\.json\n", run("prod", "true")
    )
    kubeconfig = tmp_path / "kubeconfig"
    assert (kubeconfig.read_text(), kubeconfig.stat().st_mode & 0o777) == ("a: $b\n", 0o600)


def test_the_operator_s_service_account_may_review_tokens(api_server):
    *objects, stack = yaml.safe_load_all((DEPLOY / "operator/stack.yaml").read_text())
    api_server.kube.apply(*objects)
    user = f"system:serviceaccount:{stack['metadata']['namespace']}:{stack['spec']['serviceAccountName']}"
    asked = {"group": "authentication.k8s.io", "resource": "tokenreviews", "verb": "create"}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}}
    review["spec"] = {"user": user, "resourceAttributes": asked}
    until(lambda: api_server.kube.create(review)["status"]["allowed"], "the binding to take effect")
    assert (DEPLOY.parent / f"stacks/Pulumi.{stack['spec']['stack']}.yaml").exists()


@pytest.mark.parametrize(("code", "posted"), [(0, True), (1, True), (2, False)])
def test_the_workflow_posts_a_plan_that_has_holds_and_cuts_a_long_one(tmp_path, code, posted):
    *_, plan, comment = yaml.safe_load(WORKFLOW.read_text())["jobs"]["plan"]["steps"]
    for name, text in (
        (".venv/bin/certshift", f'#!/bin/sh\necho "$@"; seq 20000; exit {code}'),
        (".base/stacks/Pulumi.prod.yaml", ""),
    ):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o700)
    env = {"PATH": os.defpath, "RUNNER_TEMP": str(tmp_path), "KUBECONFIG_TEXT": "a", "STACK": "prod"}
    script = f'gh() {{ cat "$5"; }}\n{plan["run"]}\n{comment["run"]}'
    done = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=tmp_path,
        env=env | {"GITHUB_STEP_SUMMARY": "all"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode == 0, "--base .base/stacks/Pulumi.prod.yaml" in done.stdout) == (posted, posted)
    assert len(done.stdout) < 65536 and done.stdout.endswith("has the rest.\n") == posted
