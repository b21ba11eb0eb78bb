"""The other tests bind the shipped roles cluster-wide. Users bind the ones that write to single namespaces."""

import pytest

from certshift.errors import ClusterError
from tests.support import rbac, runs
from tests.support.scene import Scene, all_in


def test_roles_bound_in_the_namespaces_concerned_are_enough_and_needed(site):
    mine, theirs = site.add_apps("mine", "theirs")
    user = site.unique("team")
    kubeconfig = rbac.grant(site.lab, user, {"issuers", "gateways", "apps"}, [site.namespace, mine.namespace])
    scene = Scene(site, [mine, theirs])
    start = scene.snapshot()
    with pytest.raises(ClusterError, match=f"lacks the permission to .* secrets in namespace {theirs.namespace}"):
        runs.preview(kubeconfig, scene.config)
    del scene.apps["theirs"]
    with site.load(mine) as load:
        all_in(runs.up(kubeconfig, scene.config)["apps"], "onListenerSet")
        runs.destroy(kubeconfig, scene.config)
    assert load.failed == 0, load
    assert scene.snapshot() == start
