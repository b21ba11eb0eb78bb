"""A run dies after each single write, and the next one finishes or undoes it."""

import itertools

import pytest

from certshift_lab.manifests import HTTP_ROUTE
from tests.support.runs import Killed
from tests.support.scene import Scene, all_in

pytestmark = pytest.mark.both_gateways


def dies(action, writes):
    try:
        action(die_after=writes)
    except Killed:
        return True
    return False


@pytest.fixture(params=["hostnames set aside", "admitted at the switch"])
def app(site, request):
    (app,) = site.add_apps("app")
    if request.param == "admitted at the switch":
        site.kube.patch(*HTTP_ROUTE, app.namespace, app.route, {"spec": {"parentRefs": [site.parent_ref()]}})
        site.wait_until_served(app, port=80)
    return app


def test_a_run_that_dies_after_every_write_still_gets_there_and_back(site, app):
    scene = Scene(site, [app])
    start = scene.snapshot()
    with site.load(app) as load:
        forward = sum(1 for _ in itertools.takewhile(lambda _: dies(scene.up, 1), range(30)))
        all_in(scene.reports["apps"], "onListenerSet")
        back = sum(1 for _ in itertools.takewhile(lambda _: dies(scene.destroy, 1), range(30)))
    assert load.failed == 0, load
    assert min(forward, back) >= 6
    assert scene.snapshot() == start


@pytest.mark.soak
def test_destroy_undoes_a_move_that_died_after_any_write(site, app):
    scene = Scene(site, [app])
    start = scene.snapshot()
    with site.load(app) as load:
        for writes in range(1, 30):
            died = dies(scene.up, writes)
            scene.destroy()
            assert scene.snapshot() == start, f"after {writes} writes"
            if not died:
                break
    assert load.failed == 0, load
    assert 6 < writes < 29


@pytest.mark.soak
def test_up_undoes_a_return_that_died_after_any_write(site, app):
    scene = Scene(site, [app])
    scene.up()
    moved = scene.snapshot()
    with site.load(app) as load:
        for writes in range(1, 30):
            died = dies(scene.destroy, writes)
            all_in(scene.up(), "onListenerSet")
            assert (scene.route(app)["spec"], site.gateway()["spec"]) == (
                moved["HTTPRoute", app.namespace, app.route][0],
                moved["gateway"][0],
            )
            if not died:
                break
    assert load.failed == 0, load
    assert 6 < writes < 29
