"""Move live apps that Flux applies: one by a single commit, the others by `certshift patch` and `pulumi up`."""

import textwrap
from pathlib import Path

from certshift_lab import manifests, timeline
from certshift_lab.demos.gateway import CONTROL_PAUSE_SECONDS, PAUSE_SECONDS, Events, faults, is_on_listener_set
from certshift_lab.gitops import flux
from certshift_lab.gitops.repository import Repository
from certshift_lab.kube import is_true
from certshift_lab.lab import Lab
from certshift_lab.load import Load
from certshift_lab.pulumi_cli import Project
from certshift_lab.seed import APP_NAMES, demo_site, stack_config
from certshift_lab.site import LabApp
from certshift_lab.waiting import until

PROGRAMS = ("pulumi", *flux.PROGRAMS)
_MOST_MERGES = 3


def run(lab: Lab, folder: Path) -> list[str]:
    with demo_site(lab) as site, Project(lab, folder / "project") as project:
        control_app, *apps = site.add_apps("control", *APP_NAMES)
        repository = Repository(site, folder / "fleet")
        with flux.Flux(repository) as reconciler:
            print(
                f"\nFlux applies Gateway {site.namespace}/{site.name} and its routes from Git, and is never suspended."
            )
            print("Each host gets three clients that never retry: new connections, HTTP/1.1 keep-alive and HTTP/2.")
            print(f"\n1. The control: move {control_app.hostname} in one commit.")
            control, control_events = _move_in_one_commit(repository, reconciler, control_app)

            print(f"\n2. certshift: move {len(apps)} apps by `certshift patch`, a merge and `pulumi up`, in turn.")
            project.configure(stack_config(site, apps))
            code, events = 0, Events()
            with site.load(*apps, pause=PAUSE_SECONDS) as load:
                while code == 0 and len(events) < _MOST_MERGES:
                    said = repository.certshift("patch", project.stack_file, "--repo", repository.folder)
                    if not repository.commit(said):
                        print(said)
                        break
                    events.append((load.now(), f"merge {len(events) + 1}"))
                    changed = repository.git("show", "--stat", "--format=%s")
                    print(f"\n   Merge {len(events)}: " + textwrap.indent(changed.removeprefix("# "), "   ").strip())
                    reconciler.sync()
                    code = project.up(check=False).code
                reconciler.sync()
            states = {name: each["state"] for name, each in project.outputs().get("apps", {}).items()}
        unmoved = [
            app.name for app in apps if states.get(app.name) != "onListenerSet" or not is_on_listener_set(site, app)
        ]
        print(f"\nThe Gateway now has the listeners {', '.join(site.listeners())}.")

    print(f"\nRequests over time ({timeline.LEGEND})")
    print("\nOne commit\n" + timeline.draw(control.timeline, control_events, lambda sample: sample.client, width=30))
    print("\ncertshift\n" + timeline.draw(load.timeline, events))
    print(f"\none commit: {control.failed:,} of {control.sent:,} requests failed")
    print(f"certshift:  {load.failed:,} of {load.sent:,} requests failed")
    return faults(
        code, unmoved, [f"{each.host}, {each.client}: {each.cause}" for each in load.failures], control.failed
    )


def _move_in_one_commit(repository: Repository, reconciler: flux.Flux, app: LabApp) -> tuple[Load, Events]:
    site, gateway = repository.site, repository.read("gateway.yaml")
    gateway["spec"]["listeners"] = [each for each in gateway["spec"]["listeners"] if each["name"] != app.listener]
    selector = {"matchLabels": {"kubernetes.io/metadata.name": app.namespace}}
    gateway["spec"]["allowedListeners"] = {"namespaces": {"from": "Selector", "selector": selector}}
    parent = manifests.parent_ref(app.namespace, app.name, kind="ListenerSet")
    repository.write("gateway.yaml", gateway)
    repository.write(
        f"apps/{app.route}.yaml",
        manifests.certificate(app.namespace, app.certificate, app.secret, app.hostname),
        manifests.listener_set(app.namespace, app.name, site.parent_ref(), site.listener_for(app)),
        manifests.http_route(app.namespace, app.route, app.hostname, app.service, parent),
    )
    repository.commit(f"Move {app.hostname} to a ListenerSet")
    with Load(site.address, [app.hostname], site.lab.ca_file, pause=CONTROL_PAUSE_SECONDS) as load:
        events = [(load.now(), "merge")]
        reconciler.sync()
        certificate = *manifests.CERTIFICATE, app.namespace, app.certificate
        until(lambda: is_true(site.kube.get(*certificate), "Ready"), "the control's certificate")
        # Envoy Gateway 1.8.3 does not notice a Secret that only a ListenerSet uses.
        site.kube.patch(
            *manifests.HTTP_ROUTE, app.namespace, app.route, {"metadata": {"labels": {"issued": "true"}}}, manager="lab"
        )
        site.wait_until_served(app)
    return load, events
