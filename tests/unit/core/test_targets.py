"""An operator's object that is made from a `spec`, where the spec and the TLS fields share a block."""

from datetime import UTC, datetime

from certshift.kube.kinds import CRD, Kind
from certshift.kube.writes import manifest
from certshift.planning import Entry, World
from certshift.planning.targets import Target, merged
from tests.support.snapshot import Snapshot

KIND = Kind("example.com/v1", "Database", "databases")
TLS = {"security": {"tls": True}}


def target(**security):
    return Target(Entry("clusters", "orders"), KIND, "prod", "orders", {"security": security})


def world(*objects):
    return World(Snapshot(objects), datetime.now(UTC))


def test_a_change_beside_a_tls_field_is_written():
    [made] = target(audit=False, realm="old").write(TLS, "Switching", "", world()).writes
    [patch] = target(audit=True).write(TLS, "Switching", "", world(made.obj)).writes
    changed = merged(made.obj, patch.changes)
    assert changed["spec"] == {"security": {"audit": True, "tls": True}}
    assert target(audit=True).write(TLS, "Switching", "", world(changed)) is None


def test_an_unknown_field_beside_a_tls_field_is_named():
    schema = {"properties": {"spec": {"properties": {"security": {"properties": {"tls": {}}}}}}}
    crd = manifest(CRD, None, KIND.resource, spec={"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]})
    assert "has no spec.security.audit" in target(audit=True).refusal(TLS, world(crd)).message
