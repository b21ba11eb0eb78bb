"""What a reviewer reads."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.scene import Scene, all_in


def test_ten_apps_and_one_edit_take_few_lines(site, project):
    scene = Scene(site, site.add_apps(*(f"app-{number}" for number in range(10))))
    project.configure(scene.config)

    def certshift(*arguments):
        command = [Path(sys.executable).with_name("certshift"), *arguments, "--output", "json", project.stack_file]
        done = subprocess.run(command, env=project.env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return [each for each in json.loads(done.stdout)["entries"] if each["section"] == "apps"]

    start = scene.snapshot()
    assert [each["summary"].split()[:2] for each in certshift("plan")] == [["Will", "move"]] * 10
    assert scene.snapshot() == start
    moving = project.up().output
    all_in(project.outputs()["apps"], "onListenerSet")
    project.run("stack", "rename", "renamed")
    project.stack_file = project.directory / "Pulumi.renamed.yaml"
    assert {each["state"] for each in certshift("status")} == {"onListenerSet"}
    assert [" back to " in each["summary"] for each in certshift("plan", "--destroy")] == [True] * 10
    scene.apps["app-3"]["probe"] = {"path": "/healthz"}
    scene.apps["app-3"]["certificate"]["certManager"]["duration"] = "30d"
    project.configure(scene.config)
    edit = project.preview("--diff").output
    assert "app-9.lab.test  onListenerSet  real connection  none" in moving and "waiting: " in moving
    assert "/healthz" in edit and "app-4" not in edit
    assert len(moving.splitlines()) < 150
    assert len(edit.splitlines()) < 80
