"""Every field of Envoy Gateway's policies, by the installed CRDs, is carried into a copy or holds the app by name."""

import json

import pytest

from certshift.gateway.controllers.envoy.policies import EnvoyPolicies
from certshift.gateway.controllers.envoy.port import SOCKET_SETTINGS
from certshift.gateway.guards.spec import looks_like_reference
from certshift.gateway.observe.policy_kinds import TARGET_KEYS
from certshift.kube.kinds import Kind
from certshift.kube.objects import nest
from certshift_lab import manifests, programs
from tests.support.fake_cluster import policy_crd
from tests.support.layouts import Layout
from tests.support.policies import ENVOY, target

KINDS = ("SecurityPolicy", "ClientTrafficPolicy", "BackendTrafficPolicy", "EnvoyExtensionPolicy")
KNOWN_FIELDS = {
    "SecurityPolicy": "apiKeyAuth authorization basicAuth cors csrf extAuth jwt mergeType oidc",
    "ClientTrafficPolicy": "clientIPDetection connection enableProxyProtocol grpc headers healthCheck http1 http2 "
    "http3 path proxyProtocol scheme tcpKeepalive timeout tls",
    "BackendTrafficPolicy": "admissionControl bandwidthLimit circuitBreaker compression compressor connection dns "
    "faultInjection healthCheck http2 httpUpgrade loadBalancer mergeType proxyProtocol rateLimit requestBuffer "
    "responseOverride retry routingType tcpKeepalive telemetry timeout useClientProtocol",
    "EnvoyExtensionPolicy": "dynamicModule extProc lua mergeType wasm",
}
"""Before adding one, find out whether it acts on the whole port, or shares a count between the policy's targets."""
RULES = EnvoyPolicies()


@pytest.fixture(scope="module", params=["1.8.3", "1.9.1"])
def crds(request):
    found = json.loads(programs.path("envoy-gateway-crds", request.param).read_text())
    return {each["spec"]["names"]["kind"]: each for each in found if ENVOY.startswith(each["spec"]["group"])}


def read(crd):
    names, (version,) = crd["spec"]["names"], crd["spec"]["versions"]
    fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    return Kind(ENVOY, names["kind"], names["plural"]), {key: fields[key] for key in fields.keys() - set(TARGET_KEYS)}


def walk(fields, above=""):
    for key, schema in fields.items():
        schema = schema.get("items", schema)
        yield above + key, schema
        yield from walk(schema.get("properties", {}), f"{above}{key}.")


def test_no_kind_of_policy_is_unknown(crds):
    assert {kind for kind in crds if kind.endswith("Policy")} == {*KINDS, "EnvoyPatchPolicy"}


@pytest.mark.parametrize("name", KINDS)
def test_each_field_is_a_listed_reference_or_means_the_same_in_any_namespace(crds, name):
    kind, fields = read(crds[name])
    assert fields.keys() <= set(KNOWN_FIELDS[name].split())
    references = RULES.references(kind)
    for path, schema in walk(fields):
        keys = schema.get("properties", {})
        assert RULES.is_free_form(kind, path) == bool(schema.get("x-kubernetes-preserve-unknown-fields")), path
        assert looks_like_reference(path, keys, known_kind=True) == (path in references), path
        if path in references:
            assert references[path] == (keys["kind"].get("default", ""), "namespace" not in keys), path


def test_the_socket_settings_are_fields(crds):
    paths = {path for path, _ in walk(read(crds["ClientTrafficPolicy"])[1])}
    assert {each.split(".")[0] for each in SOCKET_SETTINGS} <= paths
    assert set(SOCKET_SETTINGS) <= paths or "ListenerSet" not in json.dumps(crds["ClientTrafficPolicy"])


def copied(kind, spec):
    """The copy that preview would make, with what it needs, or the hold."""
    layout = Layout()
    layout.app("shop")
    layout.add(policy_crd(kind.plural, "1.9.1"))
    layout.add(manifests.manifest("v1", "ConfigMap", "gateway", "it", data={"key": "value"}))
    layout.add(
        manifests.manifest(ENVOY, kind.name, "gateway", "guard", spec=spec | {"targetRefs": [target("tls-shop")]})
    )
    stack = layout.stack()
    stack.kinds = [*stack.kinds, kind]
    report = stack.up()["shop"]
    made = {key[0]: obj for key, obj in stack.cluster.objects.items() if key[1] == "shop" or key[0] == "ReferenceGrant"}
    return made, report["message"]


@pytest.mark.parametrize("crds", ["1.9.1"], indirect=True)
@pytest.mark.parametrize("name", KINDS)
def test_each_reference_of_a_copy_leads_where_the_originals_does(crds, name):
    kind, _ = read(crds[name])
    for path, reference in RULES.references(kind).items():
        keys = path.split(".")
        made, message = copied(kind, nest(keys, {"kind": reference.kind or "Secret", "name": "it"}))
        if reference.local:
            assert f"its {path} it cannot be reached from namespace shop" in message
            made, _ = copied(kind, nest(keys, {"kind": "ConfigMap", "name": "it"}))
            assert made["ConfigMap"]["data"] == {"key": "value"}
            wanted = {"kind": "ConfigMap", "name": made["ConfigMap"]["metadata"]["name"]}
        else:
            assert made["ReferenceGrant"]["spec"]["to"] == [{"group": "", "kind": reference.kind, "name": "it"}]
            wanted = {"kind": reference.kind, "name": "it", "namespace": "gateway"}
        assert made[name]["spec"][keys[0]] == nest(keys[1:], wanted)


def test_a_field_of_a_later_release_is_carried_unless_it_may_be_a_reference():
    kind = Kind(ENVOY, "EnvoyExtensionPolicy", "envoyextensionpolicies")
    spec = {"later": {"name": "it", "depth": 2}, "wasm": [{"config": {"kind": "Mine", "name": "it"}}]}
    assert spec.items() <= copied(kind, spec)[0][kind.name]["spec"].items()
    assert "its later.keyRef may mean something else" in copied(kind, {"later": {"keyRef": {"name": "it"}}})[1]
