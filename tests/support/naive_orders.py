"""The orders that people try first, on a fake cluster. Each does harm, which shows that the model can tell."""

from certshift_lab import manifests


class ByHand:
    """The single writes of one app's move. The set keeps using the old listener's Secret."""

    def __init__(self, layout, cluster, app):
        self._layout, self._cluster, self._app = layout, cluster, app
        self._route = ("HTTPRoute", app.namespace, app.name)
        self._old = layout.ref(app.listener)
        self._new = manifests.parent_ref(app.namespace, app.name, "own", "ListenerSet")

    def both_parents(self):
        self._cluster.patch(self._route, {"spec": {"parentRefs": [self._old, self._new]}})

    def new_parent(self):
        self._cluster.patch(self._route, {"spec": {"parentRefs": [self._new]}})

    def drop_hostnames(self):
        self._cluster.patch(self._route, {"spec": {"hostnames": None}})

    def copy_secret(self):
        name = f"{self._app.listener if self._app.shared else self._app.name}-tls"
        old = self._cluster.objects["Secret", self._layout.home, name]
        self._cluster.store(old | {"metadata": {"namespace": self._app.namespace, "name": "own-tls"}})

    def make_set(self):
        listener = manifests.https_listener("own", self._app.hostname, "own-tls")
        self._cluster.store(manifests.listener_set(self._app.namespace, self._app.name, self._layout.ref(), listener))

    def remove_listener(self):
        listeners = self._cluster.objects[self._layout.key]["spec"]["listeners"]
        kept = [each for each in listeners if each["name"] != self._app.listener]
        self._cluster.patch(self._layout.key, {"spec": {"listeners": kept}})

    def do(self, steps):
        for step in steps.split():
            getattr(self, step)()
            self._cluster.settle()


REMOVE_FIRST = "copy_secret make_set remove_listener new_parent"
THE_SPECS = "copy_secret both_parents make_set remove_listener new_parent"
SET_BEFORE_SECRET = "both_parents make_set copy_secret remove_listener new_parent"
BARE = "copy_secret drop_hostnames both_parents make_set remove_listener new_parent"
PLAIN_FROM_SHARED = "copy_secret both_parents make_set new_parent"
