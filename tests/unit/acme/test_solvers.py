import pytest

from certshift.acme.solvers import PARENT_KIND, PARENT_NAME, PARENT_NAMESPACE, pick_solver, solver_parents

SOLVERS = {
    "any": {"http01": {}},
    "label": {"http01": {}, "selector": {"matchLabels": {"a": "1"}}},
    "labels": {"http01": {}, "selector": {"matchLabels": {"a": "1", "b": "2"}}},
    "zone": {"dns01": {}, "selector": {"dnsZones": ["Example.com."]}},
    "same zone": {"dns01": {}, "selector": {"dnsZones": ["example.com"]}},
    "subzone": {"dns01": {}, "selector": {"dnsZones": ["other.test", "eu.example.com"]}},
    "name": {"http01": {}, "selector": {"dnsNames": ["a.eu.example.com", "*.eu.example.com"]}},
}


@pytest.mark.parametrize(
    ("name", "labels", "picked"),
    [
        ("notexample.com", {}, "any"),
        ("x.test", {"a": "1"}, "label"),
        ("x.test", {"a": "1", "b": "2"}, "labels"),
        ("example.com", {"a": "1", "b": "2"}, "zone"),
        ("b.eu.example.com", {}, "subzone"),
        ("a.eu.example.com", {}, "name"),
        ("*.eu.example.com", {}, "subzone"),
        ("*.x.test", {}, None),
    ],
)
def test_the_solver_is_picked_as_cert_manager_picks_it(name, labels, picked):
    issuer = {"spec": {"acme": {"solvers": list(SOLVERS.values())}}}
    assert pick_solver(issuer, name, labels) is SOLVERS.get(picked)


def test_annotations_add_a_parent_and_replace_only_the_same_one():
    refs = [{"name": "shared", "namespace": "edge", "sectionName": "http"}, {"name": "other"}]
    solver, notes = {"http01": {"gatewayHTTPRoute": {"parentRefs": refs}}}, {PARENT_KIND: "Gateway"}
    assert solver_parents(solver, {}, "shop") == refs
    assert solver_parents(solver, notes, "shop") == []
    notes[PARENT_NAME] = "shared"
    added = {"kind": "Gateway", "name": "shared", "namespace": "shop"}
    assert solver_parents(solver, notes, "shop") == [*refs, added]
    assert solver_parents(solver, notes | {PARENT_NAMESPACE: "edge"}, "shop") == [
        refs[1],
        added | {"namespace": "edge"},
    ]
