"""One object edited in the text of a file, in every style that people write."""

import json
from random import Random

import pytest
import yaml

from certshift.files.documents import read_documents
from certshift.files.writing import dump
from certshift.gateway.spec.kinds import HTTP_ROUTE
from certshift.kube.objects import merge_patch
from certshift.kube.writes import Patch
from certshift.patch.edits import CannotEditError
from certshift.patch.files import File

OLD, NEW = {"name": "shared", "sectionName": "old"}, {"kind": "ListenerSet", "name": "shop"}
HOST = {"name": "host", "value": "(?i)shop"}


def edited(content, before, after, line=1, path=()):
    file = File(content if isinstance(content, bytes) else content.encode())
    file.edit(line, path, Patch(HTTP_ROUTE, before, merge_patch(before, after)))
    return file.content if isinstance(content, bytes) else file.content.decode()


def spec(**fields):
    return {"spec": fields}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "spec:\n  parentRefs: [{name: shared, sectionName: old}]  # why\n",
            "spec:\n  parentRefs: [{kind: ListenerSet, name: shop}]  # why\n",
        ),
        (
            "spec:\n    parentRefs:\n    -   name: shared\n        sectionName: old\n    # next\n    x: 1",
            "spec:\n    parentRefs:\n    - kind: ListenerSet\n      name: shop\n    # next\n    x: 1",
        ),
        (
            "spec:\n  parentRefs:\n    - {name: shared, sectionName: old}",
            "spec:\n  parentRefs:\n    - {kind: ListenerSet, name: shop}",
        ),
        (
            "spec:\n  parentRefs:\n    - # a - b\n      name: shared\n      sectionName: old\n",
            "spec:\n  parentRefs:\n    - kind: ListenerSet\n      name: shop\n",
        ),
    ],
)
def test_an_item_takes_the_style_of_its_list(before, after):
    assert edited(before, spec(parentRefs=[OLD]), spec(parentRefs=[NEW])) == after


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_keeps_its_encoding_its_line_ends_and_its_other_documents(encoding, newline):
    text = "# café\na:   1\n--- # ours\nspec:\n  parentRefs:\n  - name: shared\n    sectionName: old\n{}---\nb: [ 2 ]\n"
    before, after = (
        text.format(more).replace("\n", newline).encode(encoding)
        for more in ("", "  - kind: ListenerSet\n    name: shop\n")
    )
    assert edited(before, spec(parentRefs=[OLD]), spec(parentRefs=[OLD, NEW]), line=4) == after


def test_what_the_api_server_fills_in_is_not_written_and_a_host_match_leaves_no_trace():
    text = "metadata:\n  name: a\nspec:\n  rules:\n    - backendRefs: []\n"
    everything = {"path": {"type": "PathPrefix", "value": "/"}}
    plain = {"metadata": {"annotations": {"other": "1"}}} | spec(rules=[{"backendRefs": [], "matches": [everything]}])
    fenced = {"metadata": {"annotations": {"other": "1", "ours": "{}"}}} | spec(
        rules=[{"backendRefs": [], "matches": [everything | {"headers": [HOST]}]}]
    )
    during = edited(text, plain, fenced)
    assert "PathPrefix" not in during and "other" not in during
    assert edited(during, fenced, plain) == text


def test_an_item_of_a_list_of_objects_is_edited():
    text = "kind: List\nitems:\n- spec: {parentRefs: [{name: shared, sectionName: old}]}\n"
    assert "ListenerSet" in edited(text, spec(parentRefs=[OLD]), spec(parentRefs=[NEW]), path=("items", 0))


@pytest.mark.parametrize("written", ["hostnames: [other]", "hostnames: [a]\n  parentRefs: [{name: elsewhere}]"])
def test_a_file_that_says_something_else_than_the_cluster_is_not_edited(written):
    with pytest.raises(CannotEditError, match="is not what the cluster has"):
        edited(f"spec:\n  {written}\n", spec(hostnames=["a"], parentRefs=[OLD]), spec(parentRefs=[OLD, NEW]))


@pytest.mark.parametrize(
    ("removed", "kept", "then"),
    [
        ("{name: a, tls: &tls {mode: &m x}}", "{name: b, tls: *tls}", "{name: b, tls: &tls {mode: x}}"),
        (
            "{name: a, tls: &tls {mode: &m x}}",
            "{name: b, m: *m, tls: *tls, k: *m}",
            "{name: b, m: &m x, tls: &tls {mode: x}, k: *m}",
        ),
        ("&all\n    name: a\n    port: 1", "<<: *all\n    name: b", "<<: &all {name: a, port: 1}\n    name: b"),
        ("<<: &all {port: 1}\n    name: a", "<<: *all\n    name: b", "<<: &all {port: 1}\n    name: b"),
    ],
)
def test_the_anchors_of_a_listener_that_goes_pass_to_the_next_that_uses_them(removed, kept, then):
    text = f"spec:\n  listeners:\n  - {removed}\n  - {kept}\n"
    before = yaml.safe_load(text)
    after = edited(text, before, spec(listeners=before["spec"]["listeners"][1:]))
    assert after == f"spec:\n  listeners:\n  - {then}\n"


def test_lines_are_counted_as_the_reader_counts_them():
    one = "---\nspec:\n  parentRefs: [{name: shared, sectionName: old}]\n"
    text = "# a\r\r\n" * 3 + one + one
    line = read_documents(text.encode(), "")[0].line
    assert edited(text, spec(parentRefs=[OLD]), spec(parentRefs=[NEW]), line).endswith("shop}]\n" + one)


def test_a_file_that_sops_has_encrypted_is_not_edited():
    with pytest.raises(CannotEditError, match="SOPS"):
        edited(dump(spec(parentRefs=[OLD]) | {"sops": {"mac": "x"}}), spec(parentRefs=[OLD]), spec(parentRefs=[NEW]))


STYLES = [
    dump,
    lambda obj: dump(obj, indent_lists=False),
    lambda obj: yaml.safe_dump(obj, indent=4, default_flow_style=None, width=30),
    lambda obj: yaml.safe_dump(obj, default_flow_style=True, width=40),
    lambda obj: dump(obj).replace("\n", "  # note\n").rstrip(),
    json.dumps,
    lambda obj: json.dumps(obj, indent="\t"),
    lambda obj: json.dumps(obj, indent=2),
]


def drawn(random):
    refs = [{"name": "shared", "sectionName": name} for name in "abcd" if random.random() < 0.5] or [NEW]
    match = {"path": {"value": "/"}} | ({"headers": [HOST]} if random.random() < 0.5 else {})
    hostnames = [name for name in ("a.test", "*.test", "1.5") if random.random() < 0.5]
    notes = {"annotations": {"ours": random.choice(['{"a": 1}', "it's # x", "yes"])}} if random.random() < 0.5 else {}
    fields = [("parentRefs", refs), ("rules", [{"matches": [match]}]), ("hostnames", hostnames)]
    fields += [("selector", {"only": random.choice([{"labels": {"a": "b"}}, {"terms": [{"in": ["a", "b"]}]}, {}])})]
    random.shuffle(fields)
    return {"metadata": {"name": "a"} | notes, "spec": {key: value for key, value in fields if value}}


@pytest.mark.parametrize("style", range(len(STYLES)))
def test_any_change_reads_back_in_any_style_and_a_second_edit_does_nothing(style):
    for seed in range(10):
        random = Random(seed)
        before, after = drawn(random), drawn(random)
        text = edited(STYLES[style](before), before, after)
        assert (json.loads if style >= 5 else yaml.safe_load)(text) == after, seed
        assert edited(text, before, after) == text, seed
