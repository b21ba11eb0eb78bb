"""Pulumi programs of components for a site, written a few lines at a time."""

import textwrap

from certshift_lab.manifests import ISSUER

_PRELUDE = """\
import pulumi
from pulumi import ResourceOptions

import certshift

NAMESPACES = {namespaces!r}
SOURCE = certshift.CertificateSource(cert_manager=certshift.CertManager())


def make_issuer(**more):
    return certshift.Issuer("lab", certshift.IssuerSpec(existing=certshift.ExistingIssuer(name={issuer!r})), **more)


def make_gateway(**more):
    probe = certshift.GatewayProbe(ca_file={ca_file!r})
    spec = certshift.GatewaySpec(namespace={namespace!r}, name="shared", probe=probe)
    return certshift.Gateway("public", spec, **more)


def app(name, fields={{}}, key=None, **options):
    fields = {{"namespace": NAMESPACES[name], "hostname": f"{{name}}.lab.test", "certificate": SOURCE}} | fields
    opts = ResourceOptions(**options)
    made = certshift.App(key or name, certshift.AppSpec(**fields), gateway=gateway, issuer=issuer, opts=opts)
    pulumi.export(key or name, made.state)
    return made


"""
USUAL = "issuer, gateway = make_issuer(), make_gateway()\n"


class Program:
    """Calling it replaces the project's program."""

    def __init__(self, site, project, apps):
        self.site, self.project, self.apps = site, project, apps
        project.env["KUBECONFIG"] = str(site.lab.kubeconfig)

    def __call__(self, body, start=USUAL):
        namespaces = {app.name: app.namespace for app in self.apps}
        site = self.site
        prelude = _PRELUDE.format(
            namespaces=namespaces, issuer=ISSUER, ca_file=str(site.lab.ca_file), namespace=site.namespace
        )
        self.project.write_program(prelude + textwrap.dedent(start) + "\n" + textwrap.dedent(body))
        return self.project

    def moved(self):
        listeners = self.site.listeners()
        return {app.name for app in self.apps if app.listener not in listeners}

    def urn(self, name):
        return f"urn:pulumi:{self.project.stack}::certshift::certshift:index:App::{name}"


def refusal(result):
    """The output of a run that failed in a sentence."""
    assert result.code != 0, result.output
    assert "Traceback" not in result.output, result.output
    return result.output
