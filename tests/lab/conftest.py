import os
from pathlib import Path

import pytest

from certshift_lab import namespace
from certshift_lab.kept import ATTACHED_VARIABLE
from certshift_lab.lab import DEFAULT_ENVOY_GATEWAY, Lab, running
from certshift_lab.pulumi_cli import Project
from certshift_lab.site import Site
from certshift_lab.testing import VERSION_VARIABLE
from tests.support.rbac import least_kubeconfig, sections_in


class LeastPrivilegedProject(Project):
    """Runs with only the roles of the sections that its stack file has had."""

    def __init__(self, lab, *arguments, **options):
        super().__init__(lab, *arguments, **options)
        self._admin, self._sections = lab.kubeconfig, frozenset()

    def configure(self, config):
        super().configure(config)
        if added := sections_in(config) - self._sections:
            self._sections |= added
            self.env["KUBECONFIG"] = str(least_kubeconfig(self._admin, self._sections))


@pytest.fixture(scope="session", autouse=True)
def private_network():
    if not namespace.is_inside():
        pytest.fail("run lab tests with `python -m certshift_lab.testing` or in `certshift lab run`", pytrace=False)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    if kept := os.environ.get(ATTACHED_VARIABLE):
        os.environ.pop("SSL_CERT_FILE", None)  # As in a fresh lab, the system's roots do not include the lab's CA.
        yield Lab(Path(kept))
        return
    with running(tmp_path_factory.mktemp("lab"), os.environ.get(VERSION_VARIABLE, DEFAULT_ENVOY_GATEWAY)) as lab:
        yield lab


@pytest.fixture
def site(lab, request):
    drain = request.node.get_closest_marker("drain")
    with Site(lab, drain=drain.args[0] if drain else None) as site:
        yield site


@pytest.fixture
def project(lab, tmp_path, request):
    """Parametrize it indirectly with a version to choose the CLI."""
    version = getattr(request, "param", None)
    with LeastPrivilegedProject(lab, tmp_path / "project", version=version, echo=print) as project:
        yield project
