"""The model that the property test relies on gives the answers and the status that the real Envoy Gateway gives."""

from contextlib import suppress
from random import Random

import pytest

from tests.support import naive_orders
from tests.support.envoy_model import Connections, look_up
from tests.support.fake_cluster import DRAIN
from tests.support.layouts import WILDCARD, Layout, every_order, random_layout
from tests.support.mirror import Mirror, ask_on, version_of
from tests.support.naive_orders import ByHand
from tests.support.runs import Killed
from tests.support.traffic import asks_of, hosts_of

pytestmark = pytest.mark.both_gateways
SEEDS = (0, 7, 10, 21, 116)


def check(mirror, layout, model):
    mirror.show(model)
    return mirror.compare(model, hosts_of(layout), asks_of(layout))


def test_at_each_step_of_every_order_and_on_random_gateways(site):
    mirror, version, replies = Mirror(site), version_of(site.lab), set()
    layout = every_order(version, site.unique)
    stack = layout.stack(version)
    models = [stack.cluster.model()]
    stack.cluster.on_configure = lambda: models.append(stack.cluster.envoy)
    stack.up()
    routed = [{key: obj["spec"] for key, obj in model.objects.items() if "spec" in obj} for model in models]
    steps = [model for index, model in enumerate(models) if routed[index] not in routed[:index]]
    assert len(steps) > 5
    for model in steps:
        replies.update(check(mirror, layout, model))

    for seed in SEEDS:
        layout = random_layout(Random(seed), site.unique)
        stack = layout.stack(version)
        with suppress(Killed):
            stack.up(die_after=4 * len(stack.apps) + 1)
        replies.update(check(mirror, layout, stack.cluster.model()))
    assert {reply.status for reply in replies} == {200, 301, 403, 404, None}


def test_in_the_states_that_do_harm(site):
    mirror, layout = Mirror(site), Layout(site.unique)
    layout.allow_listeners("All")
    layout.shared_listener(WILDCARD)
    orders = {
        layout.app("conflict"): "copy_secret both_parents make_set",
        layout.app("secretless"): "both_parents make_set",
        layout.app("detached"): "copy_secret make_set remove_listener",
        (unguarded := layout.app("unguarded")): "copy_secret drop_hostnames both_parents make_set",
        layout.app("left", on="https"): naive_orders.PLAIN_FROM_SHARED,
    }
    layout.deny_listener("tls-unguarded")
    cluster = layout.stack(version_of(site.lab)).cluster
    hosts, connections = [app.hostname for app in layout.apps], Connections(DRAIN)
    check(mirror, layout, cluster.model())
    connections.follow(cluster.model(), hosts, cluster.now)
    kept = {host: (mirror.connect(host), cluster.model().chain(443, host).id) for host in hosts[-2:]}
    for app, order in orders.items():
        ByHand(layout, cluster, app).do(order)
    check(mirror, layout, cluster.model())
    ByHand(layout, cluster, unguarded).do("remove_listener")
    connections.follow(cluster.model(), hosts, cluster.now)
    check(mirror, layout, cluster.model())
    assert cluster.model().request(443, unguarded.hostname, unguarded.hostname).status == 200

    tables = {(host, listener): table for host, listener, table in connections.tables()}
    modelled = [look_up(tables[host, listener], host, "/").status for host, (_, listener) in kept.items()]
    assert [ask_on(connection, host).status for host, (connection, _) in kept.items()] == modelled == [403, 404]
    for connection, _ in kept.values():
        connection.close()
