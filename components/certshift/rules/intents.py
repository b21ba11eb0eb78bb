"""Judging certshift's own entries, by the manifests that they ask for."""

from collections.abc import Iterable
from dataclasses import replace

from certshift.planning import Intent
from certshift.rules.catalog import RULES, judge
from certshift.rules.manifest import Bundle, Manifest
from certshift.rules.rule import Finding


def bundle_of(intents: Iterable[Intent], stack: str = "") -> Bundle:
    """Each manifest's origin is its entry. Of entries that clash, which is a mistake already, the first counts."""
    distinct: dict[tuple[str, str], Intent] = {}
    for intent in intents:
        distinct.setdefault((intent.section, intent.claim), intent)
    return Bundle(
        Manifest(obj, intent.entry, managed=True, stack=stack)
        for intent in distinct.values()
        for obj in intent.manifests()
    )


def enforced_findings(bundle: Bundle) -> list[Finding]:
    rules = (replace(rule, options=rule.enforced_options) for rule in RULES.values() if rule.enforced)
    return list(judge(bundle, rules))


def broken_rules(intents: Iterable[Intent]) -> list[str]:
    """One sentence for each breach of a rule that is never a matter of taste."""
    findings = enforced_findings(bundle_of(intents))
    return [f"{fault.manifest.origin}: {fault.message} [{rule.name}]" for rule, fault in findings]
