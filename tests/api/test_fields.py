"""Each field that the installed CRDs give a Gateway, a listener or a route has a fate in a move."""

import json

import pytest

from certshift.gateway.checks import fields
from certshift.gateway.spec.kinds import GATEWAY, GRPC_ROUTE, HTTP_ROUTE, LISTENER_SET
from certshift.kube.schema import schema_of
from certshift_lab import programs


def spec_of(kind, version):
    crds = json.loads(programs.path("envoy-gateway-crds", version).read_text())
    return schema_of(next(each for each in crds if each["metadata"]["name"] == kind.resource), kind)["properties"][
        "spec"
    ]


def without_a_fate(schema, fates, path=""):
    for key, below in schema.get("items", schema)["properties"].items():
        if key not in fates:
            yield path + key
        elif not isinstance(fates[key], fields.Fate):
            yield from without_a_fate(below, fates[key], f"{path}{key}.")


def paths_in(schema, path=""):
    for key, below in schema.get("items", schema).get("properties", {}).items():
        yield path + key
        yield from paths_in(below, f"{path}{key}.")


@pytest.mark.parametrize("version", ["1.8.3", "1.9.1"])
def test_every_field_is_carried_irrelevant_or_holds(version):
    gateway = spec_of(GATEWAY, version)
    listener = gateway["properties"]["listeners"]
    assert list(without_a_fate(gateway, fields.GATEWAY)) == []
    assert list(without_a_fate(listener, fields.LISTENER)) == []
    for kind in (HTTP_ROUTE, GRPC_ROUTE):
        assert list(without_a_fate(spec_of(kind, version), fields.ROUTE)) == []
    assert set(paths_in(listener)) <= set(paths_in(spec_of(LISTENER_SET, version)["properties"]["listeners"]))


def test_the_walk_finds_a_field_with_no_fate():
    listener = spec_of(GATEWAY, "1.9.1")["properties"]["listeners"]
    assert list(without_a_fate(listener, fields.LISTENER | {"tls": {"mode": fields.Fate.CARRIED}})) == [
        "tls.certificateRefs",
        "tls.options",
    ]
