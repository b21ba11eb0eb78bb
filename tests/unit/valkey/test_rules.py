import pytest
from hypothesis import given
from hypothesis import strategies as st

from certshift.valkey import rules
from certshift.valkey.kinds import LAYOUTS, NEWEST, layout_for

NAMED = {"secretName": "tls"}
GEN1 = {"tls": {"certificate": NAMED}}
GEN2 = {"networking": {"tls": {"certificate": NAMED}}}
GEN3 = {"networking": {"tls": {"certificates": {"server": NAMED}}}}


def manifest(spec, kind="ValkeyCluster"):
    return {"apiVersion": "valkey.io/v1alpha1", "kind": kind, "metadata": {"name": "cache"}, "spec": spec}


def all_faults(written, generation=NEWEST):
    old = rules.old_field_paths(written, generation)
    return old + rules.empty_secret_names(written) + rules.operator_owned_config(written)


def found(faults):
    return [(fault.reason, fault.field) for fault in faults]


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.parametrize("generation", [1, 2, 3])
def test_each_generation_accepts_its_own_field(kind, generation):
    written = manifest(layout_for(kind, generation).patch({"server": "tls"})["spec"], kind)
    assert all_faults(written, generation) == []


@pytest.mark.parametrize(
    ("spec", "kind", "generation", "reason", "field", "words"),
    [
        (GEN1, "ValkeyCluster", 3, "OldFieldPath", "spec.tls", "plaintext"),
        (GEN1, "ValkeyCluster", 2, "OldFieldPath", "spec.tls", "spec.networking.tls.certificate.secretName"),
        (GEN2, "ValkeyCluster", 3, "OldFieldPath", "spec.networking.tls.certificate", "refused"),
        (GEN3, "ValkeyCluster", 1, "FieldNotInstalled", "spec.networking.tls", "spec.tls.certificate.secretName"),
        (GEN1, "ValkeyNode", 3, "OldFieldPath", "spec.tls.certificate", "spec.tls.certificates.server.secretName"),
    ],
)
def test_a_field_of_another_generation_is_one_fault(spec, kind, generation, reason, field, words):
    faults = all_faults(manifest(spec, kind), generation)
    assert found(faults) == [(reason, field)]
    assert words in str(faults[0])


@pytest.mark.parametrize(
    ("tls", "field"),
    [
        ({}, "certificates.server"),
        ({"certificate": {}}, "certificate"),
        ({"certificates": {"server": {"secretName": " "}}}, "certificates.server"),
        ({"certificates": {"outbound": NAMED}}, "certificates.server"),
        ({"certificates": {"server": NAMED, "serverCA": {"secretName": ""}}}, "certificates.serverCA"),
    ],
)
def test_an_empty_secret_name_is_one_fault(tls, field):
    faults = rules.empty_secret_names(manifest({"networking": {"tls": tls}}))
    assert found(faults) == [("EmptySecretName", f"spec.networking.tls.{field}.secretName")]


def test_only_the_keys_that_the_operator_sets_are_refused():
    config = {"TLS-Auth-Clients": "yes", "port": "6380", "tls-protocols": "TLSv1.3", "tls-auto-reload-interval": "5"}
    faults = rules.operator_owned_config(manifest({"config": config}))
    assert [fault.path[-1] for fault in faults] == ["TLS-Auth-Clients", "port"]
    assert "optional" in faults[0].cause


def test_other_kinds_and_unknown_values_give_no_fault():
    assert all_faults(manifest(GEN1) | {"apiVersion": "example.com/v1"}) == []
    assert all_faults(manifest({"networking": {"tls": {"certificates": object()}}, "config": object()})) == []


KEYS = st.sampled_from(["tls", "networking", "certificate", "certificates", "server", "secretName", "config", "port"])


@given(st.recursive(st.none() | st.text(max_size=2) | st.integers(), lambda inner: st.dictionaries(KEYS, inner)))
def test_any_spec_is_judged_without_an_error_or_a_repeat(spec):
    for kind in LAYOUTS:
        faults = all_faults(manifest(spec, kind))
        assert len(set(faults)) == len(faults)
