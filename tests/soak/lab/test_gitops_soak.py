"""There and back under the stand-in for Argo CD, and a release through the real `pulumi`."""

import json
from dataclasses import replace

import pytest
import yaml

from certshift_lab.gitops.argo_cd_stand_in import ArgoCdStandIn
from certshift_lab.gitops.repository import Repository
from certshift_lab.manifests import CERTIFICATE, HTTP_ROUTE, LISTENER_SET
from certshift_lab.seed import stack_config
from tests.support.commit_lab import Fleet, shared_app


@pytest.mark.drain("2s")
def test_a_drain_is_a_commit_under_argo_cd_and_apps_go_back_by_commit(site, tmp_path):
    (app,), shared = site.add_apps("app"), shared_app(site)
    www = replace(shared, name="www", hostname="www.shared.lab.test")
    site.kube.patch(
        *HTTP_ROUTE, shared.namespace, shared.route, {"spec": {"hostnames": [shared.hostname, www.hostname]}}
    )
    site.wait_until_served(www)
    repository = Repository(site, tmp_path / "fleet")
    fleet, argo_cd = Fleet(repository, [app, shared, www]), ArgoCdStandIn(repository, gap=0.5)
    before = {file: file.read_text() for file in repository.files() if file.name != "gateway.yaml"}
    with site.load(app, shared, www) as load:
        assert fleet.converge(argo_cd, "onListenerSet") == 3
        fleet.scene.attach("gateway")
        assert fleet.converge(argo_cd, "onGateway") == 3
    assert load.failed == 0, load
    assert {file: yaml.safe_load(file.read_text()) for file in before} == {
        file: yaml.safe_load(text) for file, text in before.items()
    }


def test_pulumi_leaves_released_apps_alone_from_then_on(site, project):
    kept, other = apps = site.add_apps("kept", "other")
    project.configure(stack_config(site, apps))
    project.up()
    with site.load(*apps) as load:
        project.configure(stack_config(site, [other]) | {"release": ["apps.kept"]})
        project.up()
        # Only the file knows of the second release, and no longer of the first.
        project.configure(stack_config(site, [other]) | {"release": ["apps.other"]})
        project.destroy()
    assert load.failed == 0, load
    left = [obj for app in apps for kind in (LISTENER_SET, CERTIFICATE) for obj in site.kube.list(*kind, app.namespace)]
    assert len(left) == 4
    assert "certshift.io/" not in json.dumps([site.gateway()["metadata"].get("annotations"), left])
    assert kept.listener not in site.listeners()
