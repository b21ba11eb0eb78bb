"""The Gateway and apps of the demo, and the stack file that moves them. `seed FOLDER` puts them in a kept lab."""

import sys
from collections.abc import Iterable
from pathlib import Path

from certshift_lab.lab import Lab
from certshift_lab.manifests import ISSUER
from certshift_lab.pulumi_cli import Project
from certshift_lab.site import LabApp, Site

APP_NAMES = ("grafana", "jupyter", "keycloak", "wiki")


def demo_site(lab: Lab) -> Site:
    """It looks as if a person had applied it, so certshift has no controller to warn of."""
    return Site(lab, unique=False, manager="kubectl")


def stack_config(site: Site, apps: Iterable[LabApp]) -> dict[str, object]:
    """The stack file that moves these apps to ListenerSets."""
    probe = {"caFile": str(site.lab.ca_file)}
    return {
        "issuers": {"lab": {"existing": {"kind": "ClusterIssuer", "name": ISSUER}}},
        "gateways": {"public": {"namespace": site.namespace, "name": site.name, "probe": probe}},
        "apps": {
            app.name: {
                "gateway": "public",
                "namespace": app.namespace,
                "hostname": app.hostname,
                "certificate": {"certManager": {"issuer": "lab"}},
            }
            for app in apps
        },
    }


def main(folder: Path) -> None:
    lab = Lab(folder)
    site = demo_site(lab)
    apps = site.add_apps(*APP_NAMES)
    Project(lab, folder / "project", pulumi_folder=folder / "pulumi").configure(stack_config(site, apps))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
