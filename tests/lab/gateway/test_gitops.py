"""Moves by commit under real Flux and real Helm, and leaving the stack for Git."""

import json

import pytest

from certshift_lab.demos import gitops as demo
from certshift_lab.gitops.flux import Flux
from certshift_lab.gitops.helm import Helm
from certshift_lab.gitops.repository import Repository
from certshift_lab.manifests import CERTIFICATE, LISTENER_SET, SECRET
from tests.support.commit_lab import Fleet, shared_app
from tests.support.scene import all_in


def test_the_demo_fails_no_request_where_one_commit_does(lab, tmp_path):
    assert demo.run(lab, tmp_path) == []


@pytest.mark.drain("2s")
def test_flux_is_paused_for_a_drain_and_takes_over_what_is_released(site, tmp_path):
    (app,), shared = site.add_apps("app"), shared_app(site)
    repository = Repository(site, tmp_path / "fleet")
    fleet = Fleet(repository, [app, shared])
    with Flux(repository, "3s") as flux, site.load(app, shared) as load:
        assert fleet.converge(flux, "onListenerSet") == 3
        assert "ListenerDrained" in {each["reason"] for each in site.kube.list("v1", "Event", site.namespace)}
        served = [site.kube.list(*SECRET, each.namespace)[0]["data"] for each in (app, shared)]

        repository.certshift("export", fleet.stack_file(), "--out", repository.folder / "tls")
        repository.commit("Keep the ListenerSets in Git")
        flux.sync()
        fleet.scene.config |= {"release": ["apps.app", "apps.shared"], "apps": {}}
        fleet.scene.up()
        flux.sync()
    assert load.failed == 0, load
    assert served == [site.kube.list(*SECRET, each.namespace)[0]["data"] for each in (app, shared)]
    left = [obj for kind in (LISTENER_SET, CERTIFICATE, SECRET) for obj in site.kube.list(*kind, app.namespace)]
    assert "certshift.io/" not in json.dumps([site.gateway()["metadata"].get("annotations"), left])
    assert "certshift" not in {each["manager"] for obj in left for each in obj["metadata"]["managedFields"]}


def test_no_helm_upgrade_undoes_a_move(site, tmp_path):
    (app,) = site.add_apps("app")
    repository = Repository(site, tmp_path / "fleet")
    fleet, helm = Fleet(repository, [app]), Helm(repository)
    with site.load(app) as load:
        all_in(fleet.scene.up(), "awaitingCommit")
        helm.sync()
        assert fleet.converge(helm, "onListenerSet") == 3
        helm.sync()
    assert load.failed == 0, load
    assert app.listener not in site.listeners()
