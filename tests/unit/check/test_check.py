import io
import json
import os
import sys

import pytest
import yaml

from certshift import cli
from certshift_lab import programs
from tests.support.manifests import certificate, gateway, listener, listener_set, obj, route

WEAK = """\
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: weak, namespace: app}
spec:
  privateKey:
    size: 1024
"""
STACK = """\
config:
  certshift:include: [apps/*.yaml]
  certshift:issuers:
    le: {existing: {name: le}}
  certshift:gateways:
    public: {namespace: edge, name: shared}
"""
APPS = """\
apps:
  web:
    gateway: public
    namespace: web
    hostname: web.example.com
    certificate:
      certManager:
        issuer: le
        duration: 300d
"""


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def check(*arguments, files=(), stdin=b""):
        for name, content in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        monkeypatch.setattr(sys, "argv", ["certshift", "check", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code, "".join(capsys.readouterr())

    return check


def brief(result):
    code, output = result
    return code, [(each["file"], each["line"], each["rule"]) for each in json.loads(output)["findings"]]


def test_text_gives_the_file_the_line_the_field_and_the_fix(check):
    assert check(
        "a.yaml", files={"a.yaml": f"{yaml.safe_dump(gateway(), default_flow_style=True, width=9999)}---\n{WEAK}"}
    ) == (
        1,
        "a.yaml:8: error: Certificate app/weak: spec.privateKey.size: an RSA key of 1024 bits is too weak. "
        "Fix: use at least 2048 bits. [weak-key]\n1 error in 2 manifests.\n",
    )


def test_sound_files_pass(check):
    assert check("a.json", files={"a.json": certificate()}) == (0, "No findings in 1 manifest.\n")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda each: each,
        lambda each: [each],
        lambda each: {"apiVersion": "v1", "kind": "List", "items": [{"kind": "List", "items": [each]}]},
        lambda each: {"apiVersion": each.pop("apiVersion"), "kind": each.pop("kind") + "List", "items": [each]},
    ],
)
def test_lists_and_json_on_standard_input(check, wrap):
    text = json.dumps(wrap(yaml.safe_load(WEAK)), indent="\t")
    line = next(number for number, written in enumerate(text.splitlines(), 1) if "1024" in written)
    assert brief(check("-", "--output", "json", stdin=text.encode("utf-16"))) == (1, [("<stdin>", line, "weak-key")])


def test_manifests_of_several_files_are_judged_together(check):
    files = {"k/a.json": gateway(listener()), "k/b.json": listener_set(listener()), "k/values.yaml": "a: 1"}
    assert check("k/b.json", files=files)[0] == 0
    code, output = check("k", "k/a.json")
    assert code == 1 and output.count("[listener-conflict]") == 1 and output.endswith("manifests: k/values.yaml\n")


def test_sarif(check):
    code, output = check("-o", "sarif", "a b.yaml", files={"a b.yaml": WEAK})
    [run] = json.loads(output)["runs"]
    [result] = run["results"]
    assert (code, json.loads(output)["version"], result["level"]) == (1, "2.1.0", "error")
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "weak-key"
    place = {"artifactLocation": {"uri": "a%20b.yaml"}, "region": {"startLine": 6}}
    assert result["locations"] == [{"physicalLocation": place}]


@pytest.mark.parametrize("typo", [("cert-manager.io", "Cert-Manager.io"), ("Certificate", "certificate")])
def test_an_object_whose_type_is_misspelt_does_not_pass(check, typo):
    code, output = check("a.yaml", files={"a.yaml": WEAK.replace(*typo)})
    assert code == 1 and "is not of the form" in output


def test_advisory_findings_fail_only_when_strict(check):
    arguments = "a.yaml", "--policy-config", "p.json"
    code, output = check(*arguments, files={"a.yaml": WEAK, "p.json": {"weak-key": "advisory"}})
    assert code == 0 and "a.yaml:6: warning:" in output
    assert check(*arguments, "--strict")[0] == 1


def test_an_unreadable_file_hides_no_other_finding(check):
    files = {"a.yaml": "a: [", "b.yaml": WEAK + "kind: Issuer\n---\nkind: Secret\nmetadata: {}\n"}
    assert brief(check("a.yaml", "b.yaml", "c.yaml", "-o", "json", files=files)) == (
        2,
        [
            ("a.yaml", 2, "unreadable"),
            ("b.yaml", 6, "weak-key"),
            ("b.yaml", 7, "manifest"),
            ("b.yaml", 9, "manifest"),
            ("c.yaml", None, "unreadable"),
        ],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs files"),
        (["-"], "no stack file and no Kubernetes object in <stdin>"),
        (["--ouput", "json", "a.yaml"], "unknown option --ouput"),
        (["a.yaml", "--policy-config", "p.json"], "p.json:2: weak-keys: unknown key; did you mean 'weak-key'?"),
    ],
)
def test_wrong_usage(check, arguments, message):
    code, output = check(*arguments, files={"a.yaml": WEAK, "p.json": {"weak-keys": "disabled"}})
    assert code == 2 and message in output


PROJECT = {
    "Pulumi.yaml": "name: certshift\nruntime: python\n",
    "stacks/Pulumi.dev.yaml": STACK,
    "stacks/Pulumi.prod.yaml": STACK,
    "stacks/policy.prod.json": {"lifetime-bounds": {"maxDuration": "100d"}},
    "apps/web.yaml": APPS,
}


def test_each_stack_is_judged_alone_and_by_its_own_settings(check):
    assert check("stacks/Pulumi.dev.yaml", files=PROJECT) == (0, "No findings in 1 stack file.\n")
    assert brief(check(".", "-o", "json")) == (1, [("apps/web.yaml", 9, "lifetime-bounds")])


def test_settings_cannot_switch_off_what_up_would_refuse(check):
    files = PROJECT | {"apps/web.yaml": APPS.replace("300d", "30m"), "off.json": {"all": "disabled"}}
    code, output = check("stacks/Pulumi.dev.yaml", "--policy-config", "off.json", files=files)
    assert code == 1 and "1h or more" in output and "1 error" in output


def test_a_stack_s_mistakes_and_findings_come_together(check):
    files = PROJECT | {"stacks/Pulumi.prod.yaml": STACK + "  certshift:onhold: fail\n"}
    assert brief(check("stacks/Pulumi.prod.yaml", "-o", "json", files=files)) == (
        1,
        [("apps/web.yaml", 9, "lifetime-bounds"), ("stacks/Pulumi.prod.yaml", 7, "stack-file")],
    )


def test_a_blank_include_is_an_error_unless_it_has_a_comment(check):
    code, output = check("stacks/Pulumi.dev.yaml", files=PROJECT | {"apps/lost.yaml": "", "apps/new.yaml": "# None"})
    assert code == 1 and output.startswith("apps/lost.yaml: error: this include is blank") and "new.yaml" not in output


@pytest.mark.parametrize(
    ("size", "code", "words"),
    [(127, 0, "No findings"), (128, 0, "under certshift:include"), (8192, 2, "limit of 8 MiB")],
)
def test_a_stack_file_that_is_too_big(check, size, code, words):
    result = check("Pulumi.a.yaml", files={"Pulumi.a.yaml": f"config:\n  other:key: {'x' * 1024 * size}\n"})
    assert result[0] == code and words in result[1]


def test_an_include_alone_may_refer_to_its_stack(check):
    assert check("a.yaml", files={"a.yaml": APPS})[0] == 0
    misspelt = {"a.yaml": APPS.replace("hostname", "host")}
    assert brief(check("a.yaml", "-o", "json", files=misspelt)) == (1, [("a.yaml", 5, "stack-file")])


def test_a_file_s_text_cannot_reach_the_terminal_as_escapes(check):
    code, output = check("a.yaml", files={"a.yaml": WEAK.replace("weak,", '"a\\e[2J\\n::error::b",')})
    assert code == 1 and "\x1b" not in output and len(output.splitlines()) == 2


def test_sarif_doubles_braces(check):
    output = check("-o", "sarif", "a.yaml", files={"a.yaml": WEAK.replace("weak,", "'{0}',")})[1]
    assert "app/{{0}}" in json.loads(output)["runs"][0]["results"][0]["message"]["text"]


OTHERS_FILES = {
    "values.yaml": "gateways:\n  inbound: {name: a, namespace: b}\n",
    "mesh.yaml": "gateways:\n  inbound: {replicaCount: 2}\n",
    "helmfile.yaml": "host: {{ .Environment.Name }}.example.com\n",
    "chart/Chart.yaml": "apiVersion: v2\nname: shop\n",
    "chart/templates/a.yaml": "{{- if .Values.a }}\napiVersion: v1\nkind: ConfigMap\n{{- end }}\n",
    "ansible/a.yaml": "apiVersion: v1\nkind: Secret\n{% if a %}\ndata: {}\n{% endif %}\n",
    "home.yaml": "code: !secret porch\n",
    "tsconfig.json": '{\n  // A comment: here\n  "a": 1\n}',
    "a.sops.yaml": "apiVersion: ENC[AES256_GCM,data:a]\nkind: ENC[AES256_GCM,data:b]\nmetadata: {}\n",
}


def test_files_of_other_programs_are_skipped_and_counted_unless_they_are_named(check):
    code, output = check(".", files=OTHERS_FILES | {"weak.yaml": WEAK})
    assert code == 1 and "1 error in 1 manifest" in output and f"Skipped {len(OTHERS_FILES)} files" in output
    assert check(".", "home.yaml")[0] == 2


@pytest.mark.parametrize(
    "files", [{"a.yaml": WEAK + " size: ["}, {"Pulumi.a.yaml": "config: ["}, {"a.yaml": WEAK + "a: !b c"}]
)
def test_a_broken_manifest_or_stack_file_in_a_folder_is_not_skipped(check, files):
    assert check(".", files=files | {"b.json": certificate()})[0] == 2


def test_an_include_is_known_in_a_folder(check):
    assert brief(check(".", "-o", "json", files={"a.yaml": APPS.replace("hostname", "host")})) == (
        1,
        [("a.yaml", 5, "stack-file")],
    )


@pytest.fixture
def kubectl(monkeypatch):
    monkeypatch.setenv("PATH", str(programs.path("kubectl").parent))


def patched(kind, path, value):
    return [{"target": {"kind": kind}, "patch": json.dumps([{"op": "add", "path": path, "value": value}])}]


def test_each_overlay_is_built_and_judged_apart(check, kubectl):
    files = {
        "base/kustomization.yaml": {"resources": ["gateway.json", "certificates.yaml"]},
        "base/gateway.json": gateway(listener("other", "other.example.com")),
        "base/certificates.yaml": yaml.safe_dump(certificate("we")) + "---\n" + WEAK.replace("1024", "2048"),
        "east/kustomization.yaml": {"resources": ["../base", "set.json"]},
        "east/set.json": listener_set(listener(), name="east"),
        "west/kustomization.yaml": {"resources": ["../base", "set.json"]},
        "west/set.json": listener_set(listener(), name="west"),
    }
    assert check(".", files=files) == (0, "No findings in 8 manifests, with 2 kustomizations built.\n")
    patches = patched("Certificate", "/spec/privateKey", {"size": 1024})
    patches[0]["target"]["name"] = "weak"
    files = {"west/kustomization.yaml": {"resources": ["../base"], "namePrefix": "west-", "patches": patches}}
    code, output = check("west/kustomization.yaml", files=files)
    assert code == 1 and output.startswith("base/certificates.yaml:18: error: Certificate app/west-weak")
    assert "As built by west/kustomization.yaml" in output


def test_an_item_of_a_list_that_no_overlay_alters_is_not_said_to_be_built(check, kubectl):
    items = {"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(WEAK)]}
    code, output = check(".", files={"kustomization.yaml": {"resources": ["list.json"]}, "list.json": items})
    assert (code, "Certificate app/weak" in output, "As built by" in output) == (1, True, False)


def test_an_app_is_judged_as_flux_applies_it_and_against_the_repository_s_gateway(check, kubectl):
    def flux(**spec):
        return obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "app", path="./apps/web", **spec)

    files = {
        "edge/kustomization.yaml": {"resources": ["gateway.json"]},
        "edge/gateway.json": gateway(listener()),
        "apps/web/kustomization.yaml": {"resources": ["route.json"]},
        "apps/web/route.json": route(name="shared", namespace="edge", sectionName="old"),
        "apps/rename/kustomization.yaml": {
            "kind": "Component",
            "patches": patched("HTTPRoute", "/spec/parentRefs/0/sectionName", "web"),
        },
    }
    assert brief(check(".", "-o", "json", files=files)) == (1, [("apps/web/route.json", 13, "route-parent-missing")])
    assert "[route-not-attached]" in check(".", files={"flux/app.json": flux(components=["../rename"])})[1]
    assert check(".", files={"flux/app.json": flux(components=["../rename"], targetNamespace="edge")})[0] == 0


def test_what_needs_the_network_or_helm_is_left_out_and_named(check, kubectl):
    remote = ["https://127.0.0.1:1/a.yaml", "ssh://git@127.0.0.1:1/a.git//b?ref=v1"]
    spec = {"resources": [*remote, "a.yaml", "a.sops.yaml"], "helmCharts": [{"name": "a"}]}
    spec["secretGenerator"] = [{"name": "a", "envs": [".env"]}]
    plugin = "apiVersion: example.com/v1\nkind: Plugin\nmetadata: {name: a}\n"
    patcher = f"apiVersion: builtin\nkind: PatchTransformer\nmetadata: {{name: a}}\npath: {remote[0]}\n"
    spec |= {"openapi": {"path": remote[0]}, "transformers": [plugin, patcher]}
    files = {"kustomization.yaml": spec, "a.yaml": WEAK, "a.sops.yaml": OTHERS_FILES["a.sops.yaml"]}
    result = check(".", "-o", "json", files=files)
    assert brief(result) == (1, [("a.yaml", 6, "weak-key")])
    assert json.loads(result[1])["builtInPart"] == ["kustomization.yaml"]
    of_the_chart = [{"patch": json.dumps(obj("apps/v1", "Deployment", "a"))}]
    result = check(".", "-o", "json", files={"kustomization.yaml": spec | {"patches": of_the_chart}})
    assert brief(result) == (1, [("a.yaml", 6, "weak-key")])
    assert json.loads(result[1])["notBuilt"] == ["kustomization.yaml"]


@pytest.mark.parametrize(("resource", "words"), [("gone.yaml", "gone.yaml"), (".", "cycle")])
def test_a_kustomization_that_does_not_build(check, kubectl, resource, words):
    code, output = check(".", files={"kustomization.yaml": {"resources": ["a.yaml", resource]}, "a.yaml": WEAK})
    assert code == 2 and "Kustomize cannot build it" in output and words in output and "[weak-key]" in output


def test_without_kubectl(check, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    code, output = check(".", files={"kustomization.yaml": {"resources": ["a.yaml"]}, "a.yaml": WEAK})
    assert code == 2 and "takes kubectl on PATH" in output
