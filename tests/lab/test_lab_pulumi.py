"""The scratch project drives the real CLI."""

from pathlib import Path

import pytest

from certshift_lab.errors import LabError
from certshift_lab.pulumi_cli import Project
from certshift_lab.waiting import until
from tests.support.clis import OLDEST, on_current_cli

ECHO = """
import pulumi
pulumi.export("apps", pulumi.Config().require_object("apps"))
"""

STUCK = """
import os, time, pulumi.dynamic

class Stuck(pulumi.dynamic.ResourceProvider):
    def create(self, props):
        print(f"stuck as {os.getpid()}.", flush=True)
        time.sleep(600)

class Step(pulumi.dynamic.Resource):
    pass

Step(Stuck(), "stuck", {})
"""

CONFIG_MAP = """
import pulumi_kubernetes as kubernetes
kubernetes.core.v1.ConfigMap("note", metadata={"namespace": "default", "name": "from-pulumi"}, data={"a": "b"})
"""


@pytest.mark.parametrize("project", [OLDEST, on_current_cli()], indirect=True)
def test_config_goes_in_and_outputs_come_out(project):
    project.write_program(ECHO)
    with pytest.raises(LabError, match="certshift:apps"):
        project.up()
    project.configure({"apps": {"shop": {"port": 443}}})
    project.up()
    assert project.outputs() == {"apps": {"shop": {"port": 443}}}
    project.refresh()
    project.destroy()
    assert not project.state()["deployment"].get("resources")


def test_a_kill_reaches_the_provider(project):
    project.write_program(STUCK)
    run = project.start("up")
    run.wait_for_output("stuck as ")
    provider = run.output.partition("stuck as ")[2].partition(".")[0]
    assert b"dynamic" in Path(f"/proc/{provider}/cmdline").read_bytes()
    assert run.kill().code == -9
    until(lambda: not Path(f"/proc/{provider}").exists(), "the provider to be reaped")
    project.cancel()


def test_the_kubernetes_plugin_writes_to_the_lab(lab, tmp_path):
    with Project(lab, tmp_path, CONFIG_MAP, kubernetes_plugin=True) as project:
        project.up()
        assert lab.kube.get("v1", "ConfigMap", "default", "from-pulumi")["data"] == {"a": "b"}
        project.destroy()
