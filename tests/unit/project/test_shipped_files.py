"""The stacks, the schema, the help and the pages that describe the rules."""

import json
import re
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from certshift import cli
from certshift.check.run import check_files
from certshift.files import documents, kustomize
from certshift.files.text import MIB
from certshift.rules.catalog import MAX_SETTINGS_BYTES, RULES, read_settings, settings_of
from certshift.stack import merge
from certshift.stack.schema import include_schema, stack_schema
from certshift.status.prometheus import GAUGES

ROOT = Path(__file__).parents[3]


def test_our_stacks_and_manifests_pass():
    outcome = check_files([str(ROOT / "stacks"), str(ROOT / "deploy/operator")])
    assert (outcome.stacks, outcome.problems) == (3, []) and outcome.manifests


def test_prod_s_settings_refuse_what_staging_accepts(tmp_path):
    stack = yaml.safe_load((ROOT / "stacks/Pulumi.staging.yaml").read_text())
    issued = {"issuer": "letsencrypt", "duration": "380d", "privateKey": {"algorithm": "RSA"}}
    app = {"gateway": "public", "namespace": "a", "hostname": "a.test", "certificate": {"certManager": issued}}
    stack["config"] |= {"certshift:apps": {"a": app}, "certshift:valkey": {"c": {"namespace": "a", "tls": False}}}
    (tmp_path / "loose.json").write_text(json.dumps(stack))
    files = [str(tmp_path / "loose.json")]
    assert check_files(files, project=ROOT).problems == []
    found = check_files(files, read_settings(ROOT / "stacks/policy.prod.json"), ROOT).problems
    assert {each.rule for each in found} == {
        "weak-key",
        "lifetime-bounds",
        "domain-not-allowed",
        "mtls-off-in-production",
    }


@pytest.mark.parametrize(("schema", "pattern"), [(stack_schema, "Pulumi.*.yaml"), (include_schema, "apps/*/*.yaml")])
def test_the_schema_accepts_our_files(schema, pattern):
    Draft202012Validator.check_schema(schema())
    paths = list((ROOT / "stacks").glob(pattern))
    assert paths
    for path in paths:
        Draft202012Validator(schema()).validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("config", "valid"),
    [
        ({"certshift:apps": None, "certshift:waveSize": "2", "certshift:include": "a", "aws:region": "x"}, True),
        ({"certshift:aps": {}}, False),
        ({"certshift:onHold": "never"}, False),
        ({"certshift:gateways": {"g": {"namespace": "a"}}}, False),
        ({"certshift:gateways": {"g": {"namespace": "a", "name": "b", "prob": {}}}}, False),
    ],
)
def test_the_schema_marks_mistakes_and_not_loose_forms(config, valid):
    assert Draft202012Validator(stack_schema()).is_valid({"config": config}) == valid


def commands(app=cli.app, above=()):
    for name in app:
        if not name.startswith("-"):
            yield from commands(app[name], (*above, name)) if app[name].default_command is None else [(*above, name)]


def test_every_command_s_help_explains_it_and_each_of_its_options(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "500")
    for words in commands():
        monkeypatch.setattr(sys, "argv", ["certshift", *words, "--help"])
        with pytest.raises(SystemExit) as end:
            cli.main()
        command = cli.app[words[0]] if len(words) == 1 else cli.app[words[0]][words[1]]
        summary = command.default_command.__doc__.splitlines()[0]
        assert end.value.code == 0 and summary.split()[-1].strip("`.") in capsys.readouterr().out, words
        arguments = command.assemble_argument_collection(parse_docstring=True)
        assert [each.name for each in arguments if each.show and not each.parameter.help] == [], words


def test_the_page_of_rules_is_true():
    page = (ROOT / "docs/policies.md").read_text().partition("\n### On public")[0]
    rows = dict(re.findall(r"^\| `([a-z-]+)` (\|.*)$", page, re.MULTILINE))
    assert list(rows) == list(RULES)
    for name, rule in RULES.items():
        marks, _, settings = (cell.strip() for cell in rows[name].split("|")[1:4])
        assert marks == " ".join(["C"] * rule.enforced + ["S"] * rule.related), name
        options = rule.options.model_json_schema()["properties"]
        shown = {key: json.loads(default) for key, default in re.findall(r"`(\w+)`: `(.*?)`", settings)}
        assert shown == {key: each["default"] for key, each in options.items() if key != "exempt"}, name
        assert rule.level == "mandatory"
    [example] = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    assert settings_of(json.loads(example))[1] == []


def test_the_page_of_limits_is_true():
    page = (ROOT / "docs/files.md").read_text().partition("## Limits")[2]
    shown = [int(number.replace(",", "")) for number in re.findall(r"\| ([\d,]+)[ A-Za-z]* \|$", page, re.MULTILINE)]
    sizes = [merge.MAX_FILE_BYTES // MIB, kustomize.MAX_FILE_BYTES // MIB, MAX_SETTINGS_BYTES // MIB]
    counts = [documents.MAX_DEPTH, documents.MAX_ALIASED_VALUES, documents.MAX_VALUES]
    assert shown == [*sizes, *counts, merge.MAX_ENTRIES, merge.MAX_INCLUDED_FILES]


def test_the_page_of_gauges_is_true():
    page = (ROOT / "docs/status.md").read_text().partition("| Gauge |")[2]
    assert re.findall(r"^\| `(\w+)`", page, re.MULTILINE) == list(GAUGES)
