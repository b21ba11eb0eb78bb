"""Stack files as the real CLI hands them over: the project's own, and ones that people write."""

import shutil
from pathlib import Path

import pytest
import yaml

from certshift.engine.subjects import encode
from certshift.stack.file import read_stack
from certshift_lab import crds, seed
from certshift_lab.api_server import ApiServer
from certshift_lab.pulumi_cli import Project
from tests.support.clis import OLDEST, on_current_cli

ROOT = Path(__file__).parents[2]
PACK = ("--policy-pack", str(ROOT / "policies"))

PRINT_ENTRIES = """
import pathlib, pulumi
from certshift.engine.subjects import encode
from certshift.hooks.config import resolve_config
stack = resolve_config(pathlib.Path.cwd())
pulumi.export("read", [encode(stack.intents), stack.model.settings().model_dump_json()])
"""
LOOSE = """\
config:
  timeout: 1d
  certshift:onHold: Fail
  certshift:allowDelete: books
  certshift:waveSize: "2"
  certshift:valkey:
  certshift:issuers:
    le: {existing: {name: "2026-01-02"}}
  certshift:gateways:
    1: {namespace: no, name: shared, ignoreOtherWriters: yes, probe: }
  certshift:apps:
    books: &app
      gateway: 1
      namespace: on
      hostname: Bücher.Test.
      port: "8443"
      certificate: {certManager: {issuer: le, duration: 90d}}
    shop: {<<: *app, hostname: shop.test}
"""


def test_the_lab_stack_moves_the_lab_s_apps_under_the_pack_which_stops_a_bad_change(lab, project):
    project.env["SSL_CERT_FILE"] = str(lab.ca_file)  # As `certshift lab run` does.
    config = yaml.safe_load((ROOT / "stacks/Pulumi.lab.yaml").read_text())["config"]
    project.configure(config)
    with seed.demo_site(lab) as site:
        site.add_apps(*seed.APP_NAMES)
        assert "[advisory]" not in project.up(*PACK).output

        # A rule that compares objects sees a resource's outputs, which must be the new ones in an update too.
        for name in ("jupyter", "wiki"):
            config["certshift:apps"][name]["certificate"] = {"secretName": "wildcard", "namespace": "gateway"}
        project.configure(config)
        result = project.up("--skip-preview=false", *PACK, check=False)
        assert result.code != 0 and "shared-wildcard" in result.output and "Updating" not in result.output
    reports = project.outputs()["apps"]
    assert {name: (each["state"], each["probed"]) for name, each in reports.items()} == dict.fromkeys(
        seed.APP_NAMES, ("onListenerSet", True)
    )


def test_staging_and_prod_pass_the_pack(tmp_path):
    with ApiServer(tmp_path / "server") as server, Project(server, tmp_path / "project", echo=print) as project:
        server.install_gateway_crds()
        for folder in ("multigres", "temporal", "valkey/gen3", "cluster-api", "etcdadm"):
            crds.install(server.kube, folder)
        shutil.copytree(ROOT / "stacks", project.directory / "stacks")
        for name, flags in {"staging": [], "prod": ["--policy-pack-config", "stacks/policy.prod.json"]}.items():
            config = yaml.safe_load((ROOT / f"stacks/Pulumi.{name}.yaml").read_text())["config"]
            # The operator's Stack clears the context in the same way.
            project.configure(config | {"kubernetes:context": ""})
            output = project.preview(*PACK, *flags).output
            assert "certshift@v" in output and "[advisory]" not in output


@pytest.mark.parametrize(
    ("project", "encoding"), [(OLDEST, "utf-16"), on_current_cli("utf-8-sig")], indirect=["project"]
)
def test_pulumi_and_our_reader_agree_on_a_loose_file(project, encoding):
    salt = project.stack_file.read_text()
    project.stack_file.write_bytes((salt + LOOSE).replace("\n", "\r\n").encode(encoding))
    ours = read_stack(project.stack_file)
    project.write_program(PRINT_ENTRIES)
    project.up()
    assert project.outputs()["read"] == [encode(ours.intents), ours.model.settings().model_dump_json()]


def test_up_gives_every_mistake_with_its_line(project):
    salt = project.stack_file.read_text()
    wrong = LOOSE.replace("hostname: shop.test", "hostname: 'https://shop.test'").replace("onHold", "onHld")
    wrong = wrong.replace('"2026-01-02"', "2026-01-02").replace('"8443"', "0443")
    project.stack_file.write_text(wrong + "  certshfit:etcd: {a: 1}\n" + salt)
    result = project.preview(check=False)
    assert result.code != 0 and "Traceback" not in result.output
    assert "Pulumi.lab.yaml:3: onHld: unknown key; did you mean 'onHold'?" in result.output
    assert "Pulumi.lab.yaml:8: issuers.le.existing.name: Pulumi reads 2026-01-02 as a time" in result.output
    assert "Pulumi.lab.yaml:16: apps.books.port: Pulumi reads 0443 as the number 291" in result.output
    assert "Pulumi.lab.yaml:18: apps.shop.hostname: 'https://shop.test' is a URL" in result.output
    assert "Pulumi.lab.yaml:19: certshfit:etcd: unknown key" in result.output


def test_the_example_program_moves_an_app(lab, site, project):
    [app] = site.add_apps("wiki")
    project.env["SSL_CERT_FILE"] = str(lab.ca_file)
    project.write_program((ROOT / "examples/components/__main__.py").read_text())
    project.configure({"gatewayNamespace": site.namespace, "namespace": app.namespace})
    project.up()
    assert project.outputs() == {"state": "onListenerSet", "probed": True, "listenerSet": app.hostname}
    assert app.listener not in site.listeners() and site.answers(app.hostname)
