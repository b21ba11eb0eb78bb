"""Stacks on several releases share objects. A run keeps what a later release has added to a record."""

import json

from certshift.kube.objects import annotations_of
from certshift.planning.targets import merged
from tests.support.fake_pki import FakePki
from tests.support.fake_valkey import CLUSTER, FakeValkey
from tests.support.layouts import Layout


def stored(obj, key):
    return json.loads(annotations_of(obj)[f"certshift.io/{key}"])


def adding(obj, key, **fields):
    text = json.dumps(merged(stored(obj, key), fields))
    return {"metadata": {"annotations": {f"certshift.io/{key}": text}}}


def test_a_gateways_record_outlasts_this_stack_for_the_sake_of_another():
    layout = Layout()
    layout.app("shop")
    stack = layout.stack()
    cluster = stack.cluster
    cluster.patch(cluster.gateway, {"metadata": {"annotations": {"certshift.io/gateway": '{"version":1,"later":1}'}}})
    assert stack.up()["shop"]["state"] == "onListenerSet"
    stack.destroy()
    assert stored(cluster.objects[cluster.gateway], "gateway")["later"] == 1


def test_a_private_ca_neither_rotates_for_them_nor_loses_them_in_a_rotation():
    fake = FakePki()
    fake.settle()
    [place] = [key for key, obj in fake.objects.items() if "certshift.io/private-ca" in annotations_of(obj)]
    fake.objects[place] = merged(fake.objects[place], adding(fake.objects[place], "private-ca", later=1, new={"x": 2}))
    fake.want()
    fake.settle()
    fake.acts.clear()
    fake.want()
    fake.settle()
    record = stored(fake.objects[place], "private-ca")
    assert (fake.acts, record["phase"], record["new"]["x"]) == ([], "stable", 2)
    fake.want(generation=2)
    fake.settle()
    record = stored(fake.objects[place], "private-ca")
    assert (record["new"], record["later"]) == ({"root": 2, "intermediate": 1}, 1)


def test_a_record_that_is_made_anew_for_each_write_keeps_them():
    fake = FakeValkey()
    fake.up({"server": {"secretName": "cache-tls"}})
    before = stored(fake.cluster, "valkey-tls")
    fake.patch(adding(fake.cluster, "valkey-tls", later=1))
    fake.up()
    after = stored(fake.objects[CLUSTER], "valkey-tls")
    assert (after["secrets"] != before["secrets"], after["later"]) == (True, 1)
