"""The fake cluster's first scenarios on the real Envoy Gateway. `CERTSHIFT_SEEDS="3 17"` plays only those."""

import os
from functools import partial

from tests.support.envoy_model import key_of
from tests.support.messy.clusters import controller
from tests.support.messy.in_lab import play_in_lab
from tests.support.messy.scenario import play_all, summary
from tests.support.rbac import least_kubeconfig

SEEDS = [int(each) for each in os.environ.get("CERTSHIFT_SEEDS", "").split()] or range(50)
SIDE_BY_SIDE = 6


def test_no_request_fails_and_no_report_is_untrue(lab):
    # Made once, before the processes that share it.
    least_kubeconfig(lab.kubeconfig, frozenset({"issuers", "gateways", "apps"}))
    (deployment,) = lab.kube.apply(controller(lab.envoy_gateway_version))
    try:
        tally, faults = play_all(partial(play_in_lab, lab.kubeconfig.parent), SEEDS, SIDE_BY_SIDE)
    finally:
        lab.kube.delete(deployment["apiVersion"], *key_of(deployment))
    print(f"\nOn Envoy Gateway {lab.envoy_gateway_version}: {summary(tally)}", *faults.values(), sep="\n")
    assert not list(faults)
    assert tally["moved"] >= 0.9 * tally["movable"]
