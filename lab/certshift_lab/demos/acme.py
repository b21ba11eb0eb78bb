"""Move live apps whose certificates come from ACME, then make each renew from its own namespace."""

from pathlib import Path

from certshift_lab.acme import site as acme_site
from certshift_lab.acme.site import Acme
from certshift_lab.errors import LabError
from certshift_lab.lab import Lab
from certshift_lab.manifests import CERTIFICATE
from certshift_lab.pulumi_cli import Project
from certshift_lab.pulumi_echo import PulumiEcho
from certshift_lab.seed import APP_NAMES, demo_site, stack_config
from certshift_lab.site import LabApp, Site
from certshift_lab.waiting import until

PROGRAMS = ("pulumi", *acme_site.PROGRAMS)
_RENEWAL_SECONDS = 120


def run(lab: Lab, folder: Path) -> list[str]:
    with demo_site(lab) as site, Acme(site, folder / "acme") as acme:
        # A parent with no namespace is the Gateway only for as long as the Certificate is beside it.
        issuer = acme.add_issuer("pebble", acme.http01, acme.http01_solver({"name": site.name, "sectionName": "http"}))
        print(f"\n1. Pebble issues a certificate for each of {', '.join(APP_NAMES)}, by HTTP-01 through the Gateway.")
        print("   The solver's parentRef has no namespace, so a plain copy of a Certificate could not renew.")
        apps = acme.add_apps(issuer, *APP_NAMES)
        serials, issued = {app: site.request(app.hostname).serial for app in apps}, acme.http01.orders
        with site.load(*apps) as load, Project(lab, folder / "project", echo=PulumiEcho()) as project:
            print("\n2. `pulumi up` rehearses each app's challenge, and moves the app.\n")
            project.configure(stack_config(site, apps) | {"issuers": {"lab": {"existing": {"name": issuer}}}})
            code = project.up("--suppress-outputs", check=False).code
            moved = acme.http01.orders
            print("\n3. Each app renews from its own namespace.")
            unrenewed = _renew(acme, serials)
        print(f"\norders spent by the move: {moved - issued}")
        print(f"orders spent by renewals: {acme.http01.orders - moved}")
    print(f"renewals served: {len(apps) - len(unrenewed)} of {len(apps)}")
    print(f"certshift: {load.failed:,} of {load.sent:,} requests failed")
    found = {
        f"pulumi up ended with code {code}": code,
        f"no renewal was served for {', '.join(unrenewed)}": unrenewed,
        f"{load.failed} requests failed": load.failed,
    }
    return [fault for fault, happened in found.items() if happened]


def _renew(acme: Acme, serials: dict[LabApp, int | None]) -> list[str]:
    """Returns the apps that do not get to serve a new certificate."""
    found = {app: acme.kube.list(*CERTIFICATE, app.namespace) for app in serials}
    for app, certificates in found.items():
        for certificate in certificates:
            acme.renew(app.namespace, certificate["metadata"]["name"])
    return [app.name for app, serial in serials.items() if not (found[app] and _is_renewed(acme.site, app, serial))]


def _is_renewed(site: Site, app: LabApp, old: int | None) -> bool:
    try:
        until(lambda: site.request(app.hostname).serial != old, "the renewal", timeout=_RENEWAL_SECONDS)
    except (LabError, OSError):
        return False
    print(f"   {app.hostname} serves its new certificate")
    return True
