"""The real `pulumi`, under load."""

import json

import pytest

from certshift_lab.manifests import LISTENER_SET
from certshift_lab.seed import stack_config
from certshift_lab.waiting import until
from tests.support.scene import Scene, all_in, outcomes


@pytest.mark.both_gateways
def test_forward_and_each_way_back(site, project):
    apps = site.add_apps("attach", "removed", "destroyed")
    scene = Scene(site, apps)
    start = scene.snapshot()
    project.configure(scene.config)
    with site.load(*apps) as load:
        preview = project.preview().output
        assert "apps.attach: will move attach.lab.test from listener tls-attach" in preview
        assert scene.snapshot() == start
        output = project.up().output
        assert "apps.attach: waiting: " in output
        assert "removed the listeners of attach, destroyed, removed in one write" in output
        outputs = project.outputs()
        all_in(outputs["apps"], "onListenerSet")
        assert outputs["gateways"]["public"]["state"] == outputs["issuers"]["lab"]["state"] == "ready"
        assert "PRIVATE KEY" not in json.dumps(project.state()) + output
        project.preview("--expect-no-changes")

        scene.apps["attach"]["attach"] = "gateway"
        del scene.apps["removed"]
        project.configure(scene.config)
        assert "apps.removed: will move removed.lab.test back to listener tls-removed" in project.up().output
        assert outcomes(project.outputs()["apps"]) == {"attach": "onGateway", "destroyed": "onListenerSet"}
        assert site.listeners() == ["http", "tls-bystander", "tls-attach", "tls-removed"]
        project.up("--expect-no-changes")
        project.destroy()
    assert load.failed == 0, load
    assert scene.snapshot() == start


@pytest.mark.parametrize("then", ["up", "destroy"])
def test_a_first_up_killed_after_the_switch_is_finished_by_the_next_command(site, project, then):
    apps = site.add_apps("app")
    scene = Scene(site, apps)
    start = scene.snapshot()
    project.configure(scene.config)
    with site.load(*apps) as load:
        run = project.start("up")
        run.wait_for_output("removed the listeners of")
        run.kill()
        project.cancel()
        getattr(project, then)()
    assert load.failed == 0, load
    if then == "up":
        all_in(project.outputs()["apps"], "onListenerSet")
    else:
        assert scene.snapshot() == start


def test_refresh_sees_a_listener_that_was_put_back_and_up_mends_it(site, project):
    (app,) = site.add_apps("app")
    project.configure(stack_config(site, [app]))
    project.up()
    site.add_listener(site.listener_for(app))
    site.wait_until_served(app, status=404)
    assert project.refresh("--expect-no-changes", check=False).code != 0
    project.up()
    assert app.listener not in site.listeners()
    assert site.request(app.hostname).body == app.body


def test_a_hold_warns_or_fails_as_the_stack_says(site, project):
    good, bad = site.add_apps("good", "bad")
    scene = Scene(site, [good])
    scene.add(bad, certificate={"secretName": "absent"})
    project.configure(scene.config | {"onHold": "fail"})
    failed = project.up(check=False)
    assert failed.code != 0
    assert "apps.bad is held (SecretMissing)" in failed.output
    assert "Traceback" not in failed.output
    assert outcomes(project.outputs()["apps"]) == {"good": "onListenerSet", "bad": "SecretMissing"}
    project.configure(scene.config)
    assert "apps.bad is held (SecretMissing)" in project.up().output


def test_ctrl_c_ends_a_wait(site, project, lab):
    (app,) = site.add_apps("app")
    scene = Scene(site)
    scene.add(app, certificate={"certManager": {"issuer": "lab", "privateKey": {"size": 384}}})
    project.configure(scene.config | {"timeout": "1h"})
    lab.stop("cert-manager")
    try:
        run = project.start("up")
        run.wait_for_output("is not issued yet")
        run.interrupt()
        until(lambda: not run.running, "pulumi to stop")
    finally:
        lab.start("cert-manager")
    assert "Stopped on request" in run.output
    project.up()
    all_in(project.outputs()["apps"], "onListenerSet")


def test_destroy_reads_allow_delete_from_the_file_that_it_is_given(site, project):
    (app,) = site.add_apps("app")
    scene = Scene(site, [app])
    scene.apps["app"] |= {"hostname": "new.lab.test", "service": {"name": "new"}}
    project.configure(scene.config | {"allowDelete": ["app"]})
    project.up()
    (project.directory / "allowing.yaml").write_text(project.stack_file.read_text())
    project.configure(scene.config)
    refused = project.destroy(check=False)
    assert refused.code != 0
    assert "apps.app cannot leave the stack (DeleteNotAllowed)" in refused.output
    assert "Traceback" not in refused.output
    assert site.kube.list(*LISTENER_SET, app.namespace)
    project.destroy("--config-file", "allowing.yaml")
    assert not site.kube.list(*LISTENER_SET, app.namespace)
