"""A cluster that stands still."""

from certshift.kube.objects import labels_of, name_of, namespace_of


class Snapshot:
    """It serves every kind unless `kinds` is given, and may not list those named in `hidden`."""

    def __init__(self, objects=(), kinds=None, hidden=()):
        self._kinds, self._hidden = kinds, hidden
        self._objects = {}
        for obj in objects:
            self._objects.setdefault((obj["apiVersion"], obj["kind"]), {})[namespace_of(obj), name_of(obj)] = obj

    def kinds(self):
        return self._kinds or ()

    def serves(self, kind):
        served = ((known.api_version, known.name) for known in self.kinds())
        return self._kinds is None or (kind.api_version, kind.name) in served

    def get(self, kind, namespace, name):
        place = (namespace or "" if kind.namespaced else "", name)
        found = self._objects.get((kind.api_version, kind.name), {}).get(place)
        return found if found and _selected(kind, found) else None

    def list(self, kind, namespace=None):
        found = sorted(self._objects.get((kind.api_version, kind.name), {}).items())
        return [obj for place, obj in found if namespace in (None, place[0]) and _selected(kind, obj)]

    def can_list(self, kind, namespace=None, name=None):
        return kind.name not in self._hidden


def _selected(kind, obj):
    def matches(selector, values):
        terms = (term.partition("=") for term in selector.split(",") if term)
        return all(values.get(key) == value if equals else key in values for key, equals, value in terms)

    return matches(kind.fields, obj) and matches(kind.labels, labels_of(obj))
