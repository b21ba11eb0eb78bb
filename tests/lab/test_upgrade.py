"""The last release runs `pulumi up`, and today's code carries on from its state and its records."""

import json
from functools import partial

import pytest
from cryptography import x509

from certshift_lab import manifests
from certshift_lab.kube import is_true
from certshift_lab.manifests import CERTIFICATE, HTTP_ROUTE, SECRET, SECURITY_POLICY
from certshift_lab.pulumi_cli import Project
from certshift_lab.waiting import until
from tests.support.every_section import every_section
from tests.support.faulty_proxy import FaultyProxy
from tests.support.release import run_by_release
from tests.support.scene import Scene, all_in
from tests.support.shared_listener import keep_http2, share_listener

REQUEST = ("cert-manager.io/v1", "CertificateRequest")


class Barrier(FaultyProxy):
    """Answers some patches with a conflict, so that each app stops at a known step however late the kill comes."""

    def __init__(self, lab, folder):
        super().__init__(lab.kubeconfig, folder, page_size=500)
        self.stops, self.stopped = lambda name: False, set()

    def choose(self, method, path, watch):
        if method == "PATCH" and self.stops(name := path.rpartition("/")[2]):
            self.stopped.add(name)
            return "409"
        return None


def kill_up(project, once):
    run = project.start("up")
    until(lambda: once() or not run.running, "the release to reach the barrier", timeout=180)
    assert run.running, run.output
    run.kill()
    project.cancel()


def requests(kube, namespaces):
    return {each["metadata"]["uid"] for namespace in namespaces for each in kube.list(*REQUEST, namespace)}


def issued_serial(kube, app):
    """Of the certificate that the release left for the app's set, once cert-manager is at rest."""
    place = app.namespace, f"{app.hostname}-listener-tls"
    certificate = kube.get(*CERTIFICATE, *place)
    if is_true(certificate, "Ready") and not is_true(certificate, "Issuing"):
        return x509.load_pem_x509_certificate(kube.secret(*place)["tls.crt"]).serial_number
    return None


def progress(scene, app):
    """Which listeners the app has, and how its route is rewritten."""
    record = json.loads(scene.route(app)["metadata"].get("annotations", {}).get("certshift.io/route", "{}"))
    listeners = {"old": app.listener in scene.site.listeners(), "set": scene.listener_set(app)}
    return "+".join(name for name, there in listeners.items() if there), record.get("mask")


@pytest.mark.drain("2s")
def test_moves_that_the_release_was_killed_in_are_finished_and_undone(lab, site, tmp_path):
    moved, fenced, prepared = site.add_apps("moved", "fenced", "prepared", namespace=site.unique("team"))
    guarded, admitted, refused = site.add_apps("guarded", "admitted", "refused")
    keep_http2(site)
    (drained,) = share_listener(site, "*.shared.lab.test", "drained")
    for app in (fenced, admitted, refused):
        site.kube.patch(*HTTP_ROUTE, app.namespace, app.route, {"spec": {"parentRefs": [site.parent_ref()]}})
    site.kube.apply(manifests.deny_all(site.namespace, "deny", "Gateway", site.name, guarded.listener))
    site.wait_until_served(fenced, admitted, refused, port=80)
    site.wait_until_served(guarded, status=403)
    switched, waiting = [guarded, admitted, fenced, drained], [prepared, refused]
    apps, scene = [moved, *switched, *waiting], Scene(site, [moved])
    namespaces = {site.namespace, *(app.namespace for app in apps)}
    start = scene.snapshot()

    # The first write after each app's switch: to its route, or to its set if the route stays as it is.
    last_steps = {app.route: app for app in switched if app != admitted} | {admitted.hostname: admitted}

    def after_switch(name):
        app = last_steps.get(name)
        return app and any(ref["kind"] == "ListenerSet" for ref in scene.route(app)["spec"]["parentRefs"])

    with (
        Project(lab, tmp_path / "project", echo=print) as project,
        site.load(*apps, expect={guarded.hostname: 403}, pause=0.2) as load,
    ):
        with Barrier(lab, tmp_path) as barrier, run_by_release(project, tmp_path / "release"):
            project.env["KUBECONFIG"] = str(barrier.kubeconfig)
            project.configure(scene.config)
            project.up()

            scene.add(*switched)
            project.configure(scene.config)
            barrier.stops = after_switch
            kill_up(project, once=lambda: barrier.stopped == last_steps.keys())

            scene.add(*waiting)
            project.configure(scene.config)
            barrier.stops = lambda name: name == site.name or after_switch(name)
            kill_up(project, once=lambda: site.name in barrier.stopped and all(map(scene.listener_set, waiting)))

        assert {app.name: progress(scene, app) for app in apps} == {
            "moved": ("set", None),
            "guarded": ("set", "bare"),
            "admitted": ("set", None),
            "fenced": ("set", "fenced"),
            "drained": ("set", "fenced"),
            "prepared": ("old+set", "bare"),
            "refused": ("old+set", None),
        }
        assert json.loads(site.gateway()["metadata"]["annotations"]["certshift.io/gateway"])["drains"]
        (policy_copy,) = site.kube.list(*SECURITY_POLICY, guarded.namespace)
        serials = {app.hostname: until(partial(issued_serial, site.kube, app), "a certificate") for app in apps}
        requested = requests(site.kube, namespaces)

        project.env["KUBECONFIG"] = str(lab.kubeconfig)
        project.up()
        all_in(project.outputs()["apps"], "onListenerSet")
        assert {progress(scene, app) for app in apps} == {("set", None)}
        assert {app.hostname: site.request(app.hostname).serial for app in apps} == serials
        copies = site.kube.list(*SECURITY_POLICY, guarded.namespace)
        assert [each["metadata"]["uid"] for each in copies] == [policy_copy["metadata"]["uid"]]
        project.preview("--expect-no-changes")
        assert requests(site.kube, namespaces) <= requested
        project.destroy()
    assert load.failed == 0, load
    assert scene.snapshot() == start
    assert site.kube.list(*SECURITY_POLICY, guarded.namespace) == []


def test_every_section_that_the_release_deployed_is_left_as_it_is(lab, site, project, tmp_path):
    def contents():
        kinds = (SECRET, CERTIFICATE, ("v1", "ConfigMap"), manifests.DEPLOYMENT, manifests.LISTENER_SET)
        objects = [each for kind in kinds for each in lab.kube.list(*kind) if each["metadata"]["namespace"] in ours]
        objects += [orders.cluster(), flow.cluster(), cache.cluster("cache"), edge.control_plane(), site.gateway()]
        return {each["metadata"]["uid"]: (each.get("spec"), each.get("data")) for each in objects}

    with every_section(site, tmp_path) as (config, orders, flow, cache, edge):
        config["gateways"]["public"]["probe"] = {"caBundle": lab.ca_file.read_text()}
        config["valkey"]["cache"]["bridgeRoots"] = True
        config["clusters"] = {"search": {"namespace": site.add_namespace(site.unique("search")), "issuer": "internal"}}
        config["allowDelete"] = ["issuers.internal", "clusters.search"]
        entries = (entry for section in config.values() if isinstance(section, dict) for entry in section.values())
        ours = {manifests.CERT_MANAGER_NAMESPACE, *(entry.get("namespace") for entry in entries)}
        project.configure(config)
        with run_by_release(project, tmp_path / "release"):
            project.up()
            # As the changelog asks: a key that is left set would be noted as spent, and draw a warning.
            del config["multigres"]["orders"]["allowDisruption"], config["temporal"]["flow"]["allowDisruption"]
            del config["valkey"]["cache"]["bridgeRoots"]
            project.configure(config)
            project.up()
        # tools/keep_release.py makes the quick tests' fixture from this file.
        (tmp_path / "released.json").write_text(json.dumps({"config": config, "state": project.state()}))
        reports, before, requested = project.outputs(), contents(), requests(lab.kube, ours - {None})
        assert {each["state"] for section in reports.values() for each in section.values()} == {
            "ready",
            "onListenerSet",
        }

        project.preview("--expect-no-changes")
        project.up()
        assert project.outputs() == reports
        assert contents() == before
        assert requests(lab.kube, ours - {None}) <= requested
        project.destroy()
