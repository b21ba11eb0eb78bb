"""Move live apps from a shared Gateway to ListenerSets: one by remove-first, the others by `pulumi up`."""

import textwrap
import threading
from contextlib import suppress
from pathlib import Path

import yaml

from certshift_lab import remove_first, timeline
from certshift_lab.kube import ApiError, Object
from certshift_lab.lab import Lab
from certshift_lab.load import Load
from certshift_lab.manifests import GATEWAY, LISTENER_SET
from certshift_lab.pulumi_cli import Project
from certshift_lab.pulumi_echo import PulumiEcho
from certshift_lab.seed import APP_NAMES, demo_site, stack_config
from certshift_lab.site import LabApp, Site

PROGRAMS = ("pulumi",)
PAUSE_SECONDS = 0.03
CONTROL_PAUSE_SECONDS = 0.005

Events = list[tuple[float, str]]


def run(lab: Lab, folder: Path) -> list[str]:
    with demo_site(lab) as site, Project(lab, folder, echo=PulumiEcho()) as project:
        control_app, *apps = site.add_apps("control", *APP_NAMES)
        print(f"\nGateway {site.namespace}/{site.name} has the listeners {', '.join(site.listeners())}.")
        print("Each host gets three clients that never retry: new connections, HTTP/1.1 keep-alive and HTTP/2.")

        print(f"\n1. The control: move {control_app.hostname} by remove-first.")
        control, control_events = _move_by_remove_first(site, control_app)

        print(f"\n2. certshift: move {len(apps)} apps with `pulumi up`. The stack file, up to its first app:\n")
        project.configure(stack_config(site, apps))
        shown = {f"certshift:{key}": value for key, value in stack_config(site, apps[:1]).items()}
        print(textwrap.indent(yaml.safe_dump({"config": shown}, sort_keys=False, default_flow_style=None), "   "))
        with site.load(*apps, pause=PAUSE_SECONDS) as load:
            events = [(load.now(), "pulumi up")]
            threading.Thread(target=_note_switch, args=[site, apps, load, events], daemon=True).start()
            code = project.up("--suppress-outputs", check=False).code
            events.append((load.now(), "done"))
        unmoved = [app.name for app in apps if not is_on_listener_set(site, app)]
        print(f"\nThe Gateway now has the listeners {', '.join(site.listeners())}.")

    print(f"\nRequests over time ({timeline.LEGEND})")
    print("\nRemove-first\n" + timeline.draw(control.timeline, control_events, lambda sample: sample.client, width=30))
    print("\ncertshift\n" + timeline.draw(load.timeline, events))
    print(f"\nremove-first: {control.failed:,} of {control.sent:,} requests failed")
    print(f"certshift:    {load.failed:,} of {load.sent:,} requests failed")
    return faults(
        code, unmoved, [f"{each.host}, {each.client}: {each.cause}" for each in load.failures], control.failed
    )


def faults(pulumi_code: int, unmoved: list[str], failures: list[str], control_failed: int) -> list[str]:
    found = []
    if pulumi_code != 0:
        found.append(f"pulumi up ended with code {pulumi_code}")
    if unmoved:
        found.append(f"not on a ListenerSet: {', '.join(unmoved)}")
    if failures:
        found.append(f"requests failed during certshift's move; the first was {failures[0]}")
    if not control_failed:
        found.append("the control failed no request, so this run does not show that the load can see an outage")
    return found


def _move_by_remove_first(site: Site, app: LabApp) -> tuple[Load, Events]:
    events: Events = []
    remove_first.prepare(site, app)
    with Load(site.address, [app.hostname], site.lab.ca_file, pause=CONTROL_PAUSE_SECONDS) as load:

        def note(step: str) -> None:
            print(f"   {step}")
            events.append((load.now(), step))

        remove_first.move(site, app, note)
    return load, events


def _note_switch(site: Site, apps: list[LabApp], load: Load, events: Events) -> None:
    remaining = {app.listener for app in apps}
    with suppress(ApiError):
        for change in site.kube.watch(*GATEWAY, site.namespace):
            present = {listener["name"] for listener in change["object"]["spec"]["listeners"]}
            if gone := remaining - present:
                events.append((load.now(), f"{len(gone)} switched"))
            remaining &= present
            if not remaining or change["type"] == "DELETED":
                return


def is_on_listener_set(site: Site, app: LabApp) -> bool:
    def claims_host(holder: Object) -> bool:
        return any(listener.get("hostname") == app.hostname for listener in holder["spec"]["listeners"])

    return not claims_host(site.gateway()) and any(map(claims_host, site.kube.list(*LISTENER_SET, app.namespace)))
