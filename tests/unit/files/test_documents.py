import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.files import documents
from certshift.files.documents import read_documents
from certshift.files.mistakes import UnreadableError
from certshift.files.scalars import kubernetes_scalar
from certshift.files.text import read_bytes


def read(text, *arguments):
    return [each.data for each in read_documents(text.encode() if isinstance(text, str) else text, "f", *arguments)]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends_change_nothing(encoding, newline):
    text = "# note\na:\n  - é\n  - b: |\n      x\n      y\n".replace("\n", newline)
    [document] = read_documents(text.encode(encoding), "f")
    assert document.data == {"a": ["é", {"b": "x\ny\n"}]}
    assert [document.place(path).line for path in [(), ("a", 0), ("a", 1, "b"), ("a", 1, "absent")]] == [2, 3, 4, 4]


def test_files_joined_with_their_marks_and_empty_documents():
    assert read("\ufeffa: 1\n---\n\ufeffb: 2\n---\n# nothing\n---\n") == [{"a": 1}, {"b": 2}]


def test_a_merged_key_yields_to_the_mapping_s_own_and_keeps_its_line():
    [document] = read_documents(b"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n", "f")
    assert document.data["c"] == {"x": 3, "y": 1, "z": 2}
    assert [document.place(("c", key)).line for key in "xyz"] == [4, 1, 2]
    assert document.mistakes == []


def test_an_anchor_can_be_defined_again():
    assert read("[&a 1, *a, &a 2, *a]") == [[1, 1, 2, 2]]


def test_plain_values_are_read_as_go_reads_them():
    text = "[no, 2026-01-02, 1:30, 443, '443', 0443, 1.10, 1e3, ~, !!str 1, TRUE, {on: 1, 2: 2}]"
    keys = {"on": 1, "2": 2}
    assert read(text) == [["no", "2026-01-02", "1:30", 443, "443", "0443", "1.10", "1e3", None, "1", True, keys]]
    assert read(text, kubernetes_scalar) == [
        [False, "2026-01-02", "1:30", 443, "443", 291, 1.1, 1e3, None, "1", True, keys]
    ]


def test_every_repeated_key_is_named():
    [document] = read_documents(b'a:\n- b: 1\n  "b": 2\nc: {"d": 1,\n "d": 2}\n', "f")
    assert [str(mistake) for mistake in document.mistakes] == [
        "f:3: a[0].b: this key is repeated (first on line 2); keep one of them",
        "f:5: c.d: this key is repeated (first on line 4); keep one of them",
    ]


def test_json_that_libyaml_refuses():
    first, second = read_documents(b'\t{"a": "\\ud83d\\ude00 \\\\ud83d"}\n\n{\n"b": 1}', "f")
    assert (first.data, second.data) == ({"a": "\N{GRINNING FACE} \\ud83d"}, {"b": 1})
    assert second.place(("b",)).line == 4


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a:\n\tb: hunter2", "f:2: .*spaces, not tabs"),
        ("a: 1\nhost: *.hunter2.test", "f:2: .*quote a value that begins with"),
        ("a: 'hunter2\nb: 1\n", "f:3: .*begins on line 1"),
        ("a: {{ .hunter2 }}", "f:1: .*render it first"),
        ("a:\n  b:\xa0hunter2\n  c: 1", "f:3: .*not no-break spaces"),
        ('// hunter2\n{"a": 1}', "f:2: .*a comment begins with #"),
        ("a: &a [*a]", "f:1: no anchor &a ends"),
        ("a: !!python/name:os.getcwd ''", "f:1: the tag"),
        ("<<: hunter2", "f:1: << takes a mapping"),
        (b"a: 1\nb: hunter2\xe9", "f:2: is not UTF-8"),
        (b"a: 1\nb: hunter2\x01", "f:2: holds a control character"),
        pytest.param("[" * 1_000_000, "f:1: .*limit of 100 levels", id="deep"),
        pytest.param(TOWER, "f:100: .*limit of 100 levels", id="deep through aliases"),
        pytest.param(BOMB, "aliases expand to more than the limit", id="many values"),
        pytest.param(f"a: &a {'x' * 100_000}\nb: [{'*a,' * 1000}]", "f:2: aliases expand", id="long text"),
    ],
)
def test_a_refusal_names_the_line_and_quotes_no_value(content, message):
    with pytest.raises(UnreadableError, match=message) as refusal:
        read(content)
    assert "hunter2" not in str(refusal.value)


def test_limits_on_size(tmp_path, monkeypatch):
    (tmp_path / "big").write_bytes(b"#" * (2**20 + 1))
    with pytest.raises(UnreadableError, match="big: is larger than the limit of 1 MiB"):
        read_bytes(tmp_path / "big", "big", 2**20)
    monkeypatch.setattr(documents, "MAX_VALUES", 10)
    with pytest.raises(UnreadableError, match="limit of 10 values"):
        read("- 1\n" * 10)


TEXT = st.text(max_size=10) | st.sampled_from(["<<", "null", "010", "true", "*a", "no"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(DATA, st.sampled_from([None, 2, "\t"]))
def test_json_and_yaml_come_back_as_they_were_written(data, indent):
    assert read(json.dumps([data], indent=indent)) == [[data]]
    assert read(yaml.safe_dump([data, data], default_style='"')) == [[data, data]]


PIECES = [*"{}[],:-?|>#'\"\n\t\\ a1", "\n  ", ": ", "- ", "&a ", "*a", "<<: ", "---\n", "!!int ", "! ", "0x", "\ufeff"]


@settings(max_examples=500)
@given(st.binary(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_input_gives_plain_data_or_one_line_of_refusal(content):
    try:
        data = read(content)
    except UnreadableError as refusal:
        assert str(refusal).startswith("f") and "\n" not in str(refusal)
    else:
        assert json.loads(json.dumps(data)) == data
