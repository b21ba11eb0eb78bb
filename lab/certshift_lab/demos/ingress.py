"""Move hosts from an Ingress controller to ListenerSets, and switch their clients over under load."""

import base64
import hashlib
import os
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

from certshift_lab import ingress, processes, timeline
from certshift_lab.lab import Lab
from certshift_lab.load import Load
from certshift_lab.manifests import CERTIFICATE, SECRET, manifest
from certshift_lab.pulumi_cli import Project
from certshift_lab.pulumi_echo import PulumiEcho
from certshift_lab.seed import demo_site
from certshift_lab.site import DOMAIN, Site
from certshift_lab.waiting import until

PROGRAMS = ("pulumi", "traefik")
PAUSE_SECONDS = 0.05
APPS = {
    "shop": ({}, 200),
    "office": ({"allowlist-source-range": "192.0.2.0/24"}, 403),
    "staff": ({"auth-type": "basic", "auth-secret": "users"}, 401),
}
"""Each one's annotations, and what a stranger gets."""
EXPECTED = {f"{name}.{DOMAIN}": status for name, (_, status) in APPS.items()}


def run(lab: Lab, folder: Path) -> list[str]:
    with (
        demo_site(lab) as site,
        ingress.traefik(lab) as old,
        Project(lab, folder, echo=PulumiEcho()) as project,
        ingress.records(folder) as point,
    ):
        _add_apps(site, old, point)
        print(f"\nTraefik stands in for ingress-nginx at {old}. The Gateway is at {site.address}.")
        print("office has an allow list and staff a password, so both must go on refusing these clients.")
        print("\n1. `certshift adopt --ingress-class nginx` writes the stack file:\n")
        _adopt(site, project)
        guarded = [host for host, status in EXPECTED.items() if status != 200]
        with (
            Load(old, EXPECTED, lab.ca_file, expect=EXPECTED, pause=PAUSE_SECONDS) as load,
            Load(site.address, guarded, lab.ca_file, pause=4 * PAUSE_SECONDS) as early,
        ):
            events: list[tuple[float, str]] = []

            def up(words: str, mark: str) -> dict[str, str]:
                print(f"\n{words}")
                events.append((load.now(), mark))
                project.up("--suppress-outputs")
                return {name: each["reason"] for name, each in project.outputs()["apps"].items()}

            reasons = [up("2. `pulumi up` builds the new side, and compares the two.", "up")]
            if reasons[0] != {"legacy": "NotConvertible"} | dict.fromkeys(APPS, "AwaitingDns"):
                return [f"the first `pulumi up` left the apps at {reasons[0]}"]
            for host in EXPECTED:
                point(host, site.address)
            load.switch_to(site.address)
            reasons.append(up("3. DNS changes, and the clients follow it.", "DNS"))
            for name in APPS:
                site.kube.delete(*ingress.INGRESS, name, name)
            reasons.append(up("4. The Ingresses are deleted.", "Ingresses deleted"))
            lost = [name for name in APPS if not site.kube.get(*CERTIFICATE, name, f"{name}-tls")]
            if not lost:
                print("\n5. cert-manager renews a Certificate that an Ingress owned, and the Gateway serves it.")
                events.append((load.now(), "renewal"))
                ingress.renew(site, "shop")
        print("\n6. `certshift export` writes the routes and policies, for Git:\n")
        _certshift(project, "export", str(project.stack_file), "--out", str(folder / "exported"))
    through = sum(each.host in guarded and each.status == 200 for each in (*load.timeline, *early.timeline))
    print(f"\nRequests over time ({timeline.LEGEND})\n\n{timeline.draw(load.timeline, events)}")
    print(f"\ncertshift: {load.failed:,} of {load.sent:,} requests failed, and {through} got past a guard")
    print(f"That counts {early.sent:,} more to the guarded hosts at the Gateway's address, from before it had them.")
    faults = {
        f"requests failed: {load!r}": load.failed,
        f"{through} requests got past a guard": through,
        f"the Certificates of {', '.join(lost)} went with their Ingresses": lost,
        f"the apps ended at {reasons[1:]}": [{each[name] for name in APPS} for each in reasons[1:]]
        != [{"IngressCanGo"}, {"OnListenerSet"}],
    }
    return [words for words, found in faults.items() if found]


def _add_apps(site: Site, old: str, point: Callable[[str, str], None]) -> None:
    users = b"ann:{SHA}" + base64.b64encode(hashlib.sha1(os.urandom(16)).digest())
    site.kube.apply(manifest(*SECRET, site.add_namespace("staff"), "users", stringData={"auth": users.decode()}))
    for name, (annotations, _) in (APPS | {"legacy": ({"limit-connections": "10"}, 200)}).items():
        ingress.add_app(site, name, name, {"/": name}, annotations)
        point(f"{name}.{DOMAIN}", old)
    for host, status in EXPECTED.items():
        until(lambda: ingress.status_of(site.lab, old, host) == status, f"Traefik to serve {host}")  # noqa: B023
    ingress.wait_for_addresses(site.lab)


def _adopt(site: Site, project: Project) -> None:
    arguments = ["--ingress-class", ingress.CLASS, "--gateway", f"{site.namespace}/{site.name}"]
    text = _certshift(project, "adopt", *arguments, f"--ca-file={site.lab.ca_file}")
    project.stack_file.write_text(project.stack_file.read_text() + text)


def _certshift(project: Project, *arguments: str) -> str:
    command = [str(Path(sys.executable).with_name("certshift")), *arguments]
    text = processes.run(command, f"run certshift {arguments[0]}", cwd=project.directory, env=project.env)
    print(textwrap.indent(text, "   "))
    return text
