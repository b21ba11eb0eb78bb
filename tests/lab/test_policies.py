"""The policy pack under the real CLI."""

import json
from pathlib import Path

import pytest

from certshift_lab import seed
from certshift_lab.manifests import CERTIFICATE, LISTENER_SET, NAMESPACE
from certshift_lab.pulumi_cli import Project
from tests.support.clis import OLDEST, on_current_cli
from tests.support.manifests import key_pem

ROOT = Path(__file__).parents[2]
PACK = ("--policy-pack", str(ROOT / "policies"))
AS_A_USER = "--skip-preview=false"

PLAIN_RESOURCES = """
import pulumi, pulumi_kubernetes as k8s
from pulumi_kubernetes.apiextensions import CustomResource, CustomResourcePatch

config = pulumi.Config()
faults, key = config.require_object("faults"), open("key.pem").read()
home = k8s.core.v1.Namespace("home", metadata={"name": config.require("namespace")})
unknown = home.metadata.uid

def custom(name, api, kind, spec, make=CustomResource):
    make(name, api, kind, metadata={"name": name, "namespace": config.require("namespace")}, spec=spec,
         opts=pulumi.ResourceOptions(depends_on=home))

def certificate(name, host, size):
    spec = {"secretName": name, "dnsNames": [host], "issuerRef": {"name": "none"}, "privateKey": {"size": size}}
    custom(name, "cert-manager.io/v1", "Certificate", spec)

def listener_set(name, host):
    listener = {"name": "web", "protocol": "HTTP", "port": 80, "hostname": host}
    spec = {"parentRef": {"name": "none"}, "listeners": [listener]}
    custom(name, "gateway.networking.k8s.io/v1", "ListenerSet", spec)

certificate("late", unknown.apply("{}.lab.test".format), 1024 if "weak" in faults else 2048)
listener_set("unnamed", unknown.apply("{}.lab.test".format))
listener_set("first", "a.lab.test")
listener_set("second", "a.lab.test" if "conflict" in faults else "b.lab.test")
k8s.core.v1.Secret("encrypted", metadata={"namespace": home.metadata.name}, string_data={"key": key})
if "patch" in faults:
    custom("theirs", "cert-manager.io/v1", "Certificate", {"duration": "87600h", "isCA": False}, CustomResourcePatch)
if "key" in faults:
    k8s.core.v1.ConfigMap("clear", metadata={"namespace": "default"}, data={"key": key})
"""

COMPONENTS = """
import pulumi, pulumi.dynamic, certshift

class Late(pulumi.dynamic.ResourceProvider):
    def create(self, props):
        return pulumi.dynamic.CreateResult("late", {})

class Later(pulumi.dynamic.Resource):
    pass

late = Later(Late(), "late", {})
issuer = certshift.Issuer("ca", {"existing": {"name": "lab-ca"}})
gateway = certshift.Gateway("g", {"namespace": "nowhere", "name": "none"})
for name, host in {"known": "known.lab.test", "late": late.id.apply("{}.lab.test".format)}.items():
    spec = {"namespace": "nowhere", "hostname": host, "certificate": {"certManager": {"duration": "999d"}}}
    certshift.App(name, spec, gateway=gateway, issuer=issuer)
"""


@pytest.mark.parametrize(
    ("version", "fault", "words"),
    [
        (OLDEST, "weak", ["weak-key", "spec.privateKey.size: an RSA key of 1024 bits"]),
        on_current_cli("conflict", ["listener-conflict", "already claims a.lab.test on port 80"]),
        on_current_cli("patch", ["lifetime-bounds", "/theirs: spec.duration"]),
        (OLDEST, "key", ["plain-private-key", "ConfigMap default/clear"]),
    ],
)
def test_a_violation_beside_unknown_values_stops_up_before_any_write(lab, tmp_path, version, fault, words):
    key = key_pem().decode()
    with Project(lab, tmp_path, PLAIN_RESOURCES, version=version, kubernetes_plugin=True, echo=print) as project:
        (tmp_path / "key.pem").write_text(key)
        project.configure({"faults": [fault], "namespace": "policed"})
        result = project.up(AS_A_USER, *PACK, check=False)
    assert result.code != 0 and all(word in result.output for word in words)
    assert result.output.count("[mandatory]") == 1 and "[advisory]" not in result.output
    assert key.splitlines()[1] not in result.output
    assert lab.kube.get(*NAMESPACE, None, "policed") is None


def test_the_same_program_without_a_fault_is_deployed(lab, tmp_path):
    namespace = f"sound-{tmp_path.parent.name}".lower().replace("_", "-")
    with Project(lab, tmp_path, PLAIN_RESOURCES, kubernetes_plugin=True, echo=print) as project:
        (tmp_path / "key.pem").write_bytes(key_pem())
        project.configure({"faults": [], "namespace": namespace})
        try:
            project.up(*PACK)
            assert len(lab.kube.list(*LISTENER_SET, namespace)) == 3
        finally:
            lab.kube.delete(*NAMESPACE, None, namespace)


def test_settings_stop_a_stack_of_ours_even_with_no_preview(site, project, tmp_path):
    [app] = site.add_apps("shop")
    project.configure(seed.stack_config(site, [app]))
    settings = {"domain-not-allowed": {"domains": ["example.com"]}}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    before = site.gateway()["metadata"]["generation"]
    result = project.up(*PACK, "--policy-pack-config", str(tmp_path / "settings.json"), check=False)
    assert (
        result.code != 0 and "apps.shop: Certificate" in result.output and "shop.lab.test is outside" in result.output
    )
    assert site.gateway()["metadata"]["generation"] == before
    assert not site.kube.list(*CERTIFICATE, app.namespace) and not site.kube.list(*LISTENER_SET, app.namespace)


def test_an_unknown_component_does_not_hide_the_others_and_a_misspelt_setting_is_named(project, tmp_path):
    project.write_program(COMPONENTS)
    (tmp_path / "settings.json").write_text(json.dumps({"weak-key": {"minRsaBit": 4096}}))
    result = project.preview(*PACK, "--policy-pack-config", str(tmp_path / "settings.json"), check=False)
    assert "did you mean 'minRsaBits'" in result.output
    assert result.code != 0 and "apps.known: Certificate" in result.output and "lifetime-bounds" in result.output


def test_a_component_keeps_an_enforced_rule_with_no_pack(project):
    listener = {"protocol": "HTTP", "port": 80}
    create = {"className": "none", "listeners": [listener | {"name": "a"}, listener | {"name": "b"}]}
    spec = {"namespace": "default", "name": "twice", "create": create}
    project.write_program(f"import certshift\ncertshift.Gateway('g', {spec!r})\n")
    result = project.up(check=False)
    assert result.code != 0 and "[listener-conflict]" in result.output and "Traceback" not in result.output
