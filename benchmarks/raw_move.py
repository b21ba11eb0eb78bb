"""The floor: the fewest writes and waits that move apps, with no safety beyond what Envoy Gateway 1.9.1 gives."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from certshift_lab import manifests
from certshift_lab.kube import Object, is_true
from certshift_lab.manifests import CERTIFICATE, GATEWAY, HTTP_ROUTE, LISTENER_SET
from certshift_lab.site import LabApp, Site
from certshift_lab.waiting import until

NAME = "own"


def raw_move(site: Site, apps: Sequence[LabApp]) -> float:
    """Returns the seconds that it took."""
    kube, namespaces = site.kube, {app.namespace for app in apps}
    started = time.monotonic()

    def new_parent(app: LabApp) -> Object:
        return manifests.parent_ref(app.namespace, NAME, NAME, "ListenerSet")

    def make_set(app: LabApp) -> None:
        listener = manifests.https_listener(NAME, app.hostname, NAME, app.namespace)
        kube.create(manifests.listener_set(app.namespace, NAME, site.parent_ref(), listener))

    def set_parents(app: LabApp, *parents: Object) -> None:
        kube.patch(*HTTP_ROUTE, app.namespace, app.route, {"spec": {"parentRefs": list(parents)}})

    def wait_for(kind: tuple[str, str], ready: Callable[[Object], bool]) -> None:
        def all_ready() -> bool:
            found = [each for each in kube.list(*kind) if each["metadata"]["namespace"] in namespaces]
            return len(found) == len(apps) and all(map(ready, found))

        until(all_ready, f"every {kind[1]}")

    with ThreadPoolExecutor(8) as pool:

        def for_all(action: Callable[[LabApp], object]) -> None:
            list(pool.map(action, apps))

        for_all(lambda app: kube.create(manifests.certificate(app.namespace, NAME, NAME, app.hostname)))
        wait_for(CERTIFICATE, lambda certificate: is_true(certificate, "Ready"))
        for_all(make_set)
        for_all(lambda app: set_parents(app, site.parent_ref(app.listener), new_parent(app)))
        wait_for(LISTENER_SET, lambda found: _judged(found, found.get("status", {})))
        wait_for(HTTP_ROUTE, lambda route: any(_judged(route, each) for each in route["status"]["parents"]))
        leaving = {app.listener for app in apps}
        kept = [listener for listener in site.gateway()["spec"]["listeners"] if listener["name"] not in leaving]
        spec = {"listeners": kept, "allowedListeners": {"namespaces": {"from": "All"}}}
        kube.patch(*GATEWAY, site.namespace, site.name, {"spec": spec})
        wait_for(LISTENER_SET, lambda found: is_true(found, "Programmed"))
        for_all(site.wait_until_served)
        for_all(lambda app: set_parents(app, new_parent(app)))
    return time.monotonic() - started


def _judged(obj: Object, status: Object) -> bool:
    return any(each.get("observedGeneration") == obj["metadata"]["generation"] for each in status.get("conditions", ()))
