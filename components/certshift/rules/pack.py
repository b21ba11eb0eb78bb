"""The rules as a Pulumi policy pack."""

from collections.abc import Callable
from typing import Any

import pulumi_policy as policy
from pulumi_policy import deserialize

from certshift.files.mistakes import dotted
from certshift.rules.catalog import RULES, with_options
from certshift.rules.manifest import Bundle, Encrypted
from certshift.rules.resources import manifests_of
from certshift.rules.rule import Rule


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
            _Validator(rule),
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


class _Validator:
    def __init__(self, rule: Rule) -> None:
        self.rule, self.configured = rule, False

    def __call__(self, args: Any, report: Callable[..., None]) -> None:
        if not self.configured:
            self.configured = True
            self.rule, problems = with_options(self.rule, args.get_config())
            # Pulumi lets a misspelt setting pass, which would quietly leave the default in force.
            for path, message in problems:
                report(f"The policy settings have a mistake: {dotted(path)}: {message}")
        resources = args.resources if self.rule.related else [args]
        bundle = Bundle(found for each in resources for found in manifests_of(each.resource_type, each.urn, each.props))
        for fault in self.rule.faults(bundle):
            urn, entry = fault.manifest.origin
            report(f"{entry}: {fault.message}" if entry else fault.message, urn)
