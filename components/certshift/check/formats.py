"""A check's outcome as text, JSON or SARIF."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from certshift.check.outcome import OWN_RULES, Outcome, Problem
from certshift.files.mistakes import counted, printable
from certshift.rules.catalog import RULES

_SEVERITIES = {"mandatory": "error", "advisory": "warning"}


def as_text(outcome: Outcome) -> str:
    problems = outcome.problems
    lines = [
        printable(f"{each.place or '-'}: {_SEVERITIES[each.level]}: {each.message} [{each.rule}]") for each in problems
    ]
    errors = sum(each.level == "mandatory" for each in problems)
    found = _counts(error=errors, warning=len(problems) - errors) or "No findings"
    judged = _counts(**{"stack file": outcome.stacks, "manifest": outcome.manifests})
    built = f", with {counted(outcome.kustomizations, 'kustomization')} built" if outcome.kustomizations else ""
    lines.append(f"{found} in {judged}{built}." if judged else f"{found}.")
    for heading, names in (
        ("Built {} without the charts, plugins, and remote or encrypted files that they name", outcome.built_in_part),
        ("Could not build {} without a chart or a remote base, so judged only what the files say", outcome.not_built),
    ):
        lines += _listed(heading.format(counted(len(names), "kustomization")), names)
    skipped = f"Skipped {counted(len(outcome.skipped), 'file')}, as neither a stack file nor manifests"
    return "\n".join(lines + _listed(skipped, outcome.skipped))


def _listed(heading: str, names: list[str]) -> list[str]:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return [printable(f"{heading}: {', '.join(names[:5])}{more}")] if names else []


def _counts(**counts: int) -> str:
    return " and ".join(counted(count, noun) for noun, count in counts.items() if count)


def as_json(outcome: Outcome) -> str:
    findings = [
        {
            "file": each.place.file,
            "line": each.place.line or None,
            "rule": each.rule,
            "level": each.level,
            "path": each.path,
            "message": each.message,
        }
        for each in outcome.problems
    ]
    checked = {"stacks": outcome.stacks, "manifests": outcome.manifests, "kustomizations": outcome.kustomizations}
    passed_over = {"skipped": outcome.skipped, "builtInPart": outcome.built_in_part, "notBuilt": outcome.not_built}
    return json.dumps({"findings": findings, "checked": checked, **passed_over}, indent=2)


def as_sarif(outcome: Outcome) -> str:
    summaries = {name: rule.summary for name, rule in RULES.items()} | OWN_RULES
    driver = {
        "name": "certshift",
        "version": version("certshift"),
        "rules": [{"id": name, "shortDescription": {"text": summary}} for name, summary in summaries.items()],
    }
    run = {"tool": {"driver": driver}, "results": [_result(each, list(summaries)) for each in outcome.problems]}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _result(problem: Problem, rules: list[str]) -> dict[str, Any]:
    path = Path(problem.place.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": problem.place.line or 1}}
    # SARIF reads single braces as placeholders.
    return {
        "ruleId": problem.rule,
        "ruleIndex": rules.index(problem.rule),
        "level": _SEVERITIES[problem.level],
        "message": {"text": problem.message.replace("{", "{{").replace("}", "}}")},
        "locations": [{"physicalLocation": location}],
    }
