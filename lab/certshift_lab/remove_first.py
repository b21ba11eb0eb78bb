"""The control: moves an app to a ListenerSet in the obvious order, which drops requests."""

from collections.abc import Callable

from certshift_lab import manifests
from certshift_lab.kube import Object, is_true
from certshift_lab.manifests import GATEWAY, HTTP_ROUTE, LISTENER_SET
from certshift_lab.site import LabApp, Site
from certshift_lab.waiting import until


def prepare(site: Site, app: LabApp) -> None:
    """The steps that traffic does not notice. The Gateway then admits sets from this app's namespace alone."""
    site.add_certificate(app.certificate, app.secret, app.hostname, namespace=app.namespace)
    admitted = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [app.namespace]}
    allowed = {"namespaces": {"from": "Selector", "selector": {"matchExpressions": [admitted]}}}
    site.kube.patch(*GATEWAY, site.namespace, site.name, {"spec": {"allowedListeners": allowed}})


def move(site: Site, app: LabApp, note: Callable[[str], None]) -> None:
    """Each step waits for the controller to act on the one before, and no longer."""

    def set_listener() -> Object | None:
        stored = site.kube.get(*LISTENER_SET, app.namespace, app.name) or {}
        return next(iter(stored.get("status", {}).get("listeners") or []), None)

    note("create the set")
    site.kube.apply(manifests.listener_set(app.namespace, app.name, site.parent_ref(), site.listener_for(app)))
    until(set_listener, "the ListenerSet's status")
    note("remove the listener")
    site.remove_listener(app.listener)
    until(lambda: is_true(set_listener(), "Programmed"), "the ListenerSet to take over")
    note("repoint the route")
    parent = manifests.parent_ref(app.namespace, app.name, app.listener, kind="ListenerSet")
    site.kube.patch(*HTTP_ROUTE, app.namespace, app.route, {"spec": {"parentRefs": [parent]}})
    site.wait_until_served(app)
