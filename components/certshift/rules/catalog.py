"""Every rule, and the settings that give each its level and options."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from certshift.files.documents import Document, read_documents
from certshift.files.explain import describe_value, explain, unknown_key
from certshift.files.mistakes import FileError, KeyPath, Mistake, nearest
from certshift.files.text import MIB, read_bytes, shown
from certshift.rules import attachments, issuance, issuers, keys, lifetimes, listeners, operators, routes
from certshift.rules.manifest import Bundle
from certshift.rules.rule import Finding, Level, Rule

RULES = {
    rule.name: rule
    for module in (keys, lifetimes, issuance, issuers, listeners, attachments, routes, operators)
    for rule in vars(module).values()
    if isinstance(rule, Rule)
}
LEVEL_KEY = "enforcementLevel"
MAX_SETTINGS_BYTES = MIB


def judge(bundle: Bundle, rules: Iterable[Rule]) -> Iterator[Finding]:
    return (Finding(rule, fault) for rule in rules if rule.level != "disabled" for fault in rule.faults(bundle))


def read_settings(path: Path) -> list[Rule]:
    """From a file that `pulumi --policy-pack-config` takes. Raises one FileError with every mistake."""
    documents = read_documents(read_bytes(path, shown(path), MAX_SETTINGS_BYTES), shown(path)) or [Document({})]
    document = documents[0]
    if len(documents) > 1 or not isinstance(document.data, dict):
        raise FileError(Mistake(document.place(), (), "policy settings are one mapping, from rule names to settings"))
    settings, problems = settings_of(document.data)
    if mistakes := document.mistakes + [Mistake(document.place(where), where, what) for where, what in problems]:
        raise FileError(*mistakes)
    return settings


def settings_of(config: Mapping[str, Any]) -> tuple[list[Rule], list[tuple[KeyPath, str]]]:
    problems: list[tuple[KeyPath, str]] = []
    names = ["all", *RULES]
    given: dict[str, tuple[Any, dict[str, Any]]] = {}
    for name, value in config.items():
        options = dict(value) if isinstance(value, dict) else {LEVEL_KEY: value}
        level = options.pop(LEVEL_KEY, None)
        level = "mandatory" if level == "remediate" else level
        if name not in names:
            problems.append(((name,), unknown_key(nearest(name, names), names)))
        elif level is not None and level not in get_args(Level):
            cause = f"the level must be mandatory, advisory or disabled, not {describe_value(level)}"
            problems.append(((name,), cause))
        elif name == "all" and options:
            problems.append(((name,), f"only {LEVEL_KEY} can be set for all rules"))
        else:
            given[name] = level, options
    settings = []
    for name, rule in RULES.items():
        level, options = given.get(name, (None, {}))
        chosen, wrong = with_options(rule, options)
        settings.append(replace(chosen, level=level or given.get("all", (None,))[0] or rule.level))
        problems += wrong
    return settings, problems


def with_options(rule: Rule, given: Mapping[str, Any]) -> tuple[Rule, list[tuple[KeyPath, str]]]:
    """The defaults, if there are mistakes."""
    try:
        return replace(rule, options=rule.options.model_validate(dict(given))), []
    except ValidationError as error:
        return rule, [((rule.name, *path), message) for path, message in explain(error, type(rule.options))]
