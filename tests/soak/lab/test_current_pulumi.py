"""The lab's Pulumi tests on the current CLI, and on both CLIs those that CI has no time for."""

import json

import pytest

from certshift_lab.manifests import LISTENER_SET
from tests.lab.conftest import LeastPrivilegedProject
from tests.lab.gateway.test_components import *  # noqa: F403
from tests.lab.gateway.test_output import *  # noqa: F403
from tests.lab.gateway.test_pulumi import *  # noqa: F403
from tests.support.clis import CURRENT, OLDEST
from tests.support.programs import Program, refusal
from tests.support.release import run_by_release
from tests.support.scene import Scene

both_clis = pytest.mark.parametrize("project", [OLDEST, CURRENT], indirect=True)


@pytest.fixture
def project(lab, tmp_path, request):
    with LeastPrivilegedProject(
        lab, tmp_path / "project", version=getattr(request, "param", CURRENT), echo=print
    ) as it:
        yield it


@both_clis
def test_targets_unknowns_and_a_change_of_rollout(site, project):
    apps = site.add_apps("shop", "blog")
    program = Program(site, project, apps)
    with site.load(*apps) as load:
        program("app('shop')").up()
        program("app('shop')\napp('blog')")
        for more in ((), ("--target-dependents",)):
            assert "**certshift:**" in refusal(project.up("--target", program.urn("blog"), *more, check=False))
        assert program.moved() == {"shop"}
        project.up("--target", "**certshift:**")
        assert program.moved() == {"shop", "blog"}

        start = "issuer, gateway = make_issuer(), make_gateway(rollout=certshift.Rollout('edge'))"
        body = "app('shop')\napp('blog', {'probe': {'path': issuer.state.apply(lambda _: '/')}})"
        preview = program(body, start).preview().output
        assert "apps.blog: has a value that is not known yet" in preview and "will move" not in preview
        sets = [each["metadata"]["uid"] for each in site.kube.list(*LISTENER_SET)]
        project.up()
        assert [each["metadata"]["uid"] for each in site.kube.list(*LISTENER_SET)] == sets

        project.destroy("--target", program.urn("blog"), "--target-dependents")
        assert program.moved() == {"shop"}
        project.destroy()
        assert program.moved() == set()
    assert load.failed == 0, load


@both_clis
def test_secret_config_stays_a_secret_also_once_it_has_been_stored_in_the_clear(site, project):
    marker = "marker7f3a"
    scene = Scene(site, site.add_apps("shop", "blog"))
    scene.apps["shop"]["probe"] = {"path": f"/?token={marker}"}
    project.configure(scene.config)
    project.up()
    project.run("config", "set", "--secret", "--path", "certshift:apps.shop.probe.path", f"/?token={marker}")
    project.up()
    project.refresh("--expect-no-changes")
    outputs = json.loads(project.run("stack", "output", "--json").output)["apps"]
    assert (outputs["shop"], outputs["blog"]["state"]) == ("[secret]", "onListenerSet")
    assert marker not in project.run("stack", "export").output
    project.run("config", "rm", "--path", "certshift:apps.shop")
    for _ in range(2):
        assert marker not in project.up("--diff").output + project.run("stack", "export").output


@both_clis
def test_components_that_the_release_deployed_preview_no_move(site, project, tmp_path):
    program = Program(site, project, site.add_apps("shop", "blog"))
    with run_by_release(program("app('shop')\napp('blog')"), tmp_path / "release"):
        project.up()
    assert "will move" not in project.preview().output
    project.up()
    project.preview("--expect-no-changes")
    assert program.moved() == {"shop", "blog"}
    program("app('shop')").up()
    assert program.moved() == {"shop"}
