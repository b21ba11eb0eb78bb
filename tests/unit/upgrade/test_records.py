"""The records that releases wrote on users' clusters. Every later release must read these very texts."""

import json
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest
from pydantic import BaseModel

import certshift
from certshift.errors import ClusterError
from certshift.planning.records import Record
from tests.support.release import without_additions

KINDS = "move route gateway private-ca files-since loaded applied-spec temporal-ca valkey-tls etcd"
STORED = [
    pytest.param(key, texts, id=f"{path.parent.name}-{key.partition('/')[2]}")
    for path in sorted(Path(__file__).parent.glob("stored/*/records.json"))
    for key, texts in json.loads(path.read_text()).items()
]


@pytest.fixture(scope="module")
def read():
    """Finds a record's class by its key, wherever the class lives."""
    for module in pkgutil.walk_packages(certshift.__path__, "certshift."):
        import_module(module.name)
    classes = {each.annotation: each for each in Record.__subclasses__() if each.__module__.startswith("certshift.")}

    def read(key, text):
        metadata = {"namespace": "prod", "name": "one", "annotations": {key: text}}
        return classes[key].read({"kind": "Thing", "metadata": metadata})

    return read


def unknown_fields(value):
    if isinstance(value, BaseModel):
        return [*(value.model_extra or ()), *unknown_fields(vars(value))]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [name for each in inner for name in unknown_fields(each)]


def with_unknown_fields(value, stored):
    """The stored JSON, with one more field in the record and in each model within it."""
    if isinstance(value, BaseModel):
        names = {field.alias: name for name, field in type(value).model_fields.items()}
        known = {key: with_unknown_fields(getattr(value, names[key]), each) for key, each in stored.items()}
        return known | {"laterField": {"of": [type(value).__name__, None]}}
    if isinstance(value, dict):
        return {key: with_unknown_fields(value[key], each) for key, each in stored.items()}
    return list(map(with_unknown_fields, value, stored)) if isinstance(value, list | tuple) else stored


def test_every_kind_of_record_has_a_stored_text():
    assert {each.values[0] for each in STORED} >= {f"certshift.io/{kind}" for kind in KINDS.split()}


@pytest.mark.parametrize(("key", "texts"), STORED)
def test_every_field_is_understood_and_written_back(read, key, texts):
    for text in texts:
        record, stored = read(key, text), json.loads(text)
        assert unknown_fields(record) == []
        assert without_additions(json.loads(record.annotations()[key]), stored) == stored


@pytest.mark.parametrize(("key", "texts"), STORED)
def test_a_newer_or_damaged_record_is_an_error_that_names_the_object(read, key, texts):
    for unreadable in (json.dumps(json.loads(texts[0]) | {"version": 99}), texts[0][:-1]):
        with pytest.raises(ClusterError, match=f"{key} on Thing prod/one was edited, or written by a newer"):
            read(key, unreadable)


@pytest.mark.parametrize(("key", "texts"), STORED)
def test_a_later_releases_fields_mean_nothing_and_are_written_back(read, key, texts):
    for text in texts:
        plain = read(key, text)
        later = with_unknown_fields(plain, json.loads(plain.annotations()[key]))
        record, obj = read(key, json.dumps(later)), {"metadata": {"annotations": {key: json.dumps(later)}}}
        assert record == plain
        assert json.loads(record.annotations()[key]) == later
        assert json.loads(plain.annotations(obj)[key]) == later
