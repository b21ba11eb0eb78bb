"""What `certshift adopt` prints goes through the real `pulumi up` as it is."""

import os
import subprocess
import sys
from pathlib import Path

import yaml

from certshift_lab import manifests
from certshift_lab.manifests import CERTIFICATE, GATEWAY, HTTP_ROUTE, SECRET
from certshift_lab.waiting import until
from tests.support import rbac
from tests.support.scene import Scene, outcomes


def reader(site):
    """The kubeconfig of a user who may only read."""
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    role = manifests.manifest(f"{rbac.RBAC}/v1", "ClusterRole", None, "reader", rules=[rule])
    site.kube.apply(role, rbac.binding("reader", "reader"))
    spec = {"user": "reader", "resourceAttributes": {"resource": "secrets", "verb": "list"}}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}, "spec": spec}
    until(lambda: site.kube.create(review)["status"]["allowed"], "the binding to count")
    return site.lab.kubeconfig_for("reader")


def adopt(site, project, kubeconfig, *arguments):
    command = [Path(sys.executable).with_name("certshift"), "adopt", "--gateway", f"{site.namespace}/{site.name}"]
    environment = os.environ | {"KUBECONFIG": str(kubeconfig)}
    done = subprocess.run(
        [*command, *arguments], cwd=project.directory, env=environment, capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    return done


def add_route(site, namespace, name, hostname, section):
    site.add_backend(namespace, name)
    site.kube.apply(manifests.http_route(namespace, name, hostname, name, site.parent_ref(section)))


def add_owned_app(site):
    (app,) = site.add_apps("hub")
    (owner,) = site.kube.apply(manifests.manifest("v1", "ConfigMap", app.namespace, "hub"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "hub", "uid": owner["metadata"]["uid"]}
    metadata = {"ownerReferences": [reference | {"controller": True}]}
    site.kube.patch(*HTTP_ROUTE, app.namespace, app.route, {"metadata": metadata})


def add_annotation_made_pair(site):
    """As ingress2gateway writes it, with the Ingress's cert-manager annotation on the Gateway."""
    others = ",".join(name for name in site.listeners() if name != "http")
    notes = {"cert-manager.io/cluster-issuer": manifests.ISSUER, "cert-manager.io/ignore-tls-listeners": others}
    site.kube.patch(*GATEWAY, site.namespace, site.name, {"metadata": {"annotations": notes}})
    site.add_listener(
        manifests.http_listener("web-lab-test-http") | {"hostname": "web.lab.test"},
        manifests.https_listener("web-lab-test-https", "web.lab.test", "web-tls"),
    )
    add_route(site, site.namespace, "web", "web.lab.test", None)


def add_provided_secret(site):
    """Its key and its Secret's name would be numbers if they were not quoted."""
    site.add_certificate("1e3", "1e3", "007.lab.test")
    site.kube.delete(*CERTIFICATE, site.namespace, "1e3")
    site.kube.patch(*SECRET, site.namespace, "1e3", {"metadata": {"annotations": None}})
    site.add_listener(manifests.https_listener("agent", "007.lab.test", "1e3"))
    add_route(site, site.unique("agent"), "agent", "007.lab.test", "agent")


def test_the_printed_file_moves_every_app_that_it_does_not_mark_as_held(site, project):
    add_owned_app(site)
    add_provided_secret(site)
    site.add_certificate("wild", "wild-tls", "*.wild.test")
    site.add_listener(manifests.https_listener("wild", "*.wild.test", "wild-tls"))
    add_route(site, site.unique("wiki"), "wiki", "wiki.wild.test", "wild")
    add_annotation_made_pair(site)
    hosts = ["hub.lab.test", "007.lab.test", "wiki.wild.test", "web.lab.test"]
    site.wait_until_served(*hosts)
    start = Scene(site).snapshot()

    done = adopt(site, project, reader(site))
    assert Scene(site).snapshot() == start
    assert done.stderr == "Found 5 apps; 2 will be held (1 OtherWriter, 1 Http2WouldBeLost).\n"
    assert done.stdout.count("# Will be held (") == 2
    assert "PRIVATE KEY" not in done.stdout
    project.stack_file.write_text(done.stdout)
    with site.load(*hosts) as load:
        project.up()
    assert load.failed == 0, load
    reports = project.outputs()["apps"]
    moved = dict.fromkeys(["007", "bystander", "web"], "onListenerSet")
    assert outcomes(reports) == moved | {"hub": "OtherWriter", "wiki": "Http2WouldBeLost"}
    assert all(reports[name]["probed"] for name in moved)
    # Each kept its certificate, which takes the right issuer and key type: the annotation's is RSA.
    assert len({(sample.host, sample.serial) for sample in load.timeline if sample.serial}) == len(hosts) + 1

    again = adopt(site, project, reader(site))
    assert yaml.safe_load(again.stdout) == yaml.safe_load(done.stdout)


def test_the_includes_of_out_go_through_too(site, project):
    (app,) = site.add_apps("shop")
    user = rbac.grant(site.lab, "adopter", ["issuers", "gateways", "apps"])
    done = adopt(site, project, user, "--out", "apps/lab", "--ca-file", site.lab.ca_file, "--stack", project.stack)
    config = yaml.safe_load(done.stdout)["config"]
    assert config["certshift:include"] == [f"apps/lab/{each.namespace}.yaml" for each in (site.bystander, app)]
    assert "certshift:apps" not in config
    project.stack_file.write_text(done.stdout)
    project.up()
    assert outcomes(project.outputs()["apps"]) == {"bystander": "onListenerSet", "shop": "onListenerSet"}
    assert site.request(app.hostname).body == app.body
