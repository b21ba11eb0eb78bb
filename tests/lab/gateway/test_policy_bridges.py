"""One guard replaces another on the real Envoy, under clients that keep their connections open."""

import pytest

from certshift_lab import manifests
from certshift_lab.manifests import HTTP_ROUTE, SECRET, SECURITY_POLICY
from tests.lab.gateway.test_curtain import open_connection, status_on
from tests.lab.gateway.test_policies import listener_policy
from tests.support.ingresses import sha
from tests.support.policies import target
from tests.support.scene import Scene, all_in
from tests.unit.gateway.test_policy_bridges import LIST, LOGIN, SELECTING, policy


def add_users(site, namespace):
    users = {".htpasswd": f"ann:{sha('right').decode()}"}
    site.kube.apply(manifests.manifest(*SECRET, namespace, "users", stringData=users))


def test_control_an_open_connection_passes_both_guards_of_a_plain_edit(site):
    (app,) = site.add_apps("shop")
    add_users(site, site.namespace)
    listener_policy(site, "SecurityPolicy", app, **LIST)
    site.wait_until_served(app, status=403)
    with open_connection(site, app.hostname, 403) as connection:
        listener_policy(site, "SecurityPolicy", app, **LOGIN)
        site.wait_until_served(app, status=401)
        assert status_on(connection) == 200


@pytest.mark.drain("2s")
def test_no_request_passes_while_one_guard_replaces_another(site):
    first = {"to-login": LIST, "to-list": LOGIN, "selected": LOGIN, "handed": LOGIN}
    apps = {app.name: app for app in site.add_apps(*first, "inherited")}
    handed = apps["handed"]

    def wait_for(specs):
        for name, app in apps.items():
            site.wait_until_served(app, status=403 if specs.get(name) == LIST else 401)

    def edit(specs):
        for name, spec in specs.items():
            listener_policy(site, "SecurityPolicy", apps[name], **spec)

    for namespace in (site.namespace, handed.namespace):
        add_users(site, namespace)
    edit(first)
    site.kube.apply(policy(site.namespace, "wide", target(), LOGIN))
    wait_for(first)
    scene = Scene(site, apps.values())
    all_in(scene.up(), "onListenerSet")

    labels = scene.listener_set(apps["selected"])["metadata"]["labels"]
    selecting = {"targetSelectors": [SELECTING["targetSelectors"][0] | {"matchLabels": labels}]}
    then = {"to-login": LOGIN, "to-list": LIST, "selected": LOGIN | selecting, "inherited": LIST}
    with site.load(*apps.values()) as load:
        edit(then)
        site.kube.apply(policy(handed.namespace, "own", target(None, "ListenerSet", handed.hostname), LOGIN))
        scene.apps["handed"]["ownPolicyKinds"] = ["SecurityPolicy"]
        all_in(scene.up(), "onListenerSet")
        wait_for(then)
    assert {(each.host, each.cause) for each in load.timeline if each.status not in (401, 403)} == set()
    for name, app in apps.items():
        left = [len(site.kube.list(*kind, app.namespace)) for kind in (SECURITY_POLICY, HTTP_ROUTE)]
        assert left == [0 if name == "selected" else 1, 1], name
    scene.assert_at_rest()
