"""The rules as a Pulumi policy pack."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import pulumi_policy as policy
from pulumi_policy import deserialize

from certshift.files.mistakes import dotted
from certshift.rules.catalog import RULES, options_of
from certshift.rules.manifest import Bundle, Encrypted, Manifest
from certshift.rules.resources import manifests_of
from certshift.rules.rule import Finding, Rule

Report = Callable[..., None]


def serve() -> None:
    """Run the pack. This never returns."""
    # The SDK drops the mark from a secret input, so a key that is encrypted would look like one that is not.
    policy.policy.deserialize_properties = keeping_secret_marks  # type: ignore[attr-defined]
    policy.PolicyPack("certshift", policies())


def policies() -> list[Any]:
    """A rule that compares objects needs the whole stack. The others run before each resource is written."""
    return [
        (policy.StackValidationPolicy if rule.related else policy.ResourceValidationPolicy)(
            rule.name,
            rule.summary,
            partial(_validate_stack if rule.related else _validate_resource, rule),
            enforcement_level=policy.EnforcementLevel(rule.level),
            config_schema=policy.PolicyConfigSchema(rule.options.model_json_schema()["properties"]),
        )
        for rule in RULES.values()
    ]


def keeping_secret_marks(props: dict[str, Any], proxy_secrets: bool = False) -> Any:
    return deserialize.deserialize_properties(props if proxy_secrets else _marked(props, False), proxy_secrets)


def _marked(value: Any, secret: bool) -> Any:
    if isinstance(value, dict):
        secret = secret or value.get(deserialize.SPECIAL_SIG_KEY) == deserialize.SPECIAL_SECRET_SIG
        return {key: _marked(item, secret) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item, secret) for item in value]
    return Encrypted(value) if secret and isinstance(value, str) else value


def _validate_resource(rule: Rule, args: Any, report: Report) -> None:
    _validate(rule, manifests_of(args.resource_type, args.urn, args.props), args.get_config(), report)


def _validate_stack(rule: Rule, args: Any, report: Report) -> None:
    manifests = (found for each in args.resources for found in manifests_of(each.resource_type, each.urn, each.props))
    _validate(rule, manifests, args.get_config(), report)


def _validate(rule: Rule, manifests: Iterable[Manifest], config: dict[str, Any], report: Report) -> None:
    bundle = Bundle(manifests)
    options = _options(rule, config, report)
    for fault in rule.faults(bundle, options):
        urn, entry = fault.manifest.origin
        message = Finding(rule, rule.level, fault).message
        report(f"{entry}: {message}" if entry else message, urn)


_reported: set[str] = set()


def _options(rule: Rule, config: dict[str, Any], report: Report) -> Any:
    """Pulumi lets a misspelt setting pass, which would quietly leave the default in force."""
    options, problems = options_of(rule, config)
    for path, message in problems if rule.name not in _reported else ():
        report(f"The policy settings have a mistake: {dotted(path)}: {message}")
    _reported.add(rule.name)
    return options
