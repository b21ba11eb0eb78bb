"""The pack's policies, fed through the SDK's own decoding and proxies."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from pulumi_policy import deserialize, proxy

from certshift.errors import InputError
from certshift.rules import pack
from certshift.rules.resources import LEDGER
from certshift.stack.load import build_stack
from tests.support.manifests import certificate, gateway, key_pem, listener, listener_set, secret, valkey

CERTIFICATE = "kubernetes:cert-manager.io/v1:Certificate"
SET = "kubernetes:gateway.networking.k8s.io/v1:ListenerSet"
UNKNOWN = proxy.UNKNOWN_STRING_VALUE


def with_defaults(policy, given):
    """As the engine fills them in from the schema."""
    return {key: each["default"] for key, each in policy.config_schema.properties.items()} | given


def violations(*resources, stack="dev", config=None):
    found = []
    seen = [
        SimpleNamespace(
            resource_type=kind,
            urn=f"urn:pulumi:{stack}::p::{kind}::r{index}",
            props=proxy.unknown_checking_proxy(pack.keeping_secret_marks(props)),
        )
        for index, (kind, props) in enumerate(resources)
    ]
    for policy in pack.policies():

        def report(message, urn="", name=policy.name):
            found.append((name, urn.rpartition("::")[2], message))

        whole = type(policy).__name__.startswith("Stack")
        for args in [SimpleNamespace(resources=seen)] if whole else seen:
            args.get_config = lambda policy=policy: with_defaults(policy, (config or {}).get(policy.name, {}))
            policy.validate(args, report)
    return found


def names(*resources, **options):
    return [violation[:2] for violation in violations(*resources, **options)]


def encrypted(value):
    return {deserialize.SPECIAL_SIG_KEY: deserialize.SPECIAL_SECRET_SIG, "value": value}


def test_an_unknown_value_hides_only_itself():
    assert names(
        (CERTIFICATE, certificate("a") | {"spec": proxy.UNKNOWN_OBJECT_VALUE}),
        (CERTIFICATE, certificate("b", dnsNames=[UNKNOWN], duration=UNKNOWN, privateKey={"size": 1024.0})),
        (SET, listener_set(listener(host=UNKNOWN), name="a")),
        (SET, listener_set(listener(port=443.0), name="b")),
        (SET, listener_set(listener(port=443.0, secret=UNKNOWN), name="c")),
    ) == [("weak-key", "r1"), ("listener-conflict", "r4")]


def test_patches_and_lists_are_judged():
    patch = {"metadata": {"name": "a"}, "spec": {"isCA": True, "commonName": "a", "privateKey": {"size": 1024}}}
    assert names((f"{CERTIFICATE}Patch", patch)) == [("weak-key", "r0")]
    assert names((f"{CERTIFICATE}List", {"items": [patch]})) == [("weak-key", "r0"), ("ca-key-changes", "r0")]


def test_a_key_is_a_finding_in_any_resource_unless_it_is_a_secret():
    key = key_pem()
    stored = secret("a", {"tls.key": key})
    assert names(
        ("kubernetes:core/v1:Secret", stored | {"data": encrypted(stored["data"])}),
        ("kubernetes:helm.sh/v3:Release", {"values": {"key": encrypted(key.decode())}}),
        ("kubernetes:helm.sh/v3:Release", {"values": {"key": key.decode()}}),
        ("aws:ssm/parameter:Parameter", {"value": key.decode()}),
    ) == [("plain-private-key", "r2"), ("plain-private-key", "r3")]


def test_the_stack_s_name_can_make_it_production():
    cache = ("kubernetes:valkey.io/v1alpha1:ValkeyCluster", valkey(secret=None))
    assert (names(cache), names(cache, stack="prod")) == ([], [("mtls-off-in-production", "r0")])


def test_a_ledger_s_finding_names_the_entry():
    ledger = {"manifests": {"apps.web": json.dumps([certificate(duration="87600h")]), "apps.late": UNKNOWN}}
    [(rule, _, message)] = violations((LEDGER, ledger))
    assert rule == "lifetime-bounds" and message.startswith("apps.web: Certificate app/web: spec.duration: ")
    assert violations((LEDGER, {"manifests": UNKNOWN})) == []


def test_a_misspelt_setting_is_reported_once():
    two = [("kubernetes:gateway.networking.k8s.io/v1:Gateway", gateway())] * 2
    [(rule, _, message)] = violations(*two, config={"weak-key": {"minRsaBit": 4096}})
    assert rule == "weak-key" and "did you mean 'minRsaBits'" in message


def test_a_stack_file_cannot_break_an_enforced_rule():
    twice = [listener("a", secret="a"), listener("b", secret="b")]
    values = {"gateways": {"g": {"namespace": "a", "name": "g", "create": {"className": "eg", "listeners": twice}}}}
    with pytest.raises(InputError, match=r"^gateways\.g: Gateway a/g: spec\.listeners\[1\].*\[listener-conflict\]$"):
        build_stack(values, Path())
