"""A local copy of the objects that planners ask for: listed on first use, then kept current by watches."""

import threading
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby

from certshift.errors import ClusterError
from certshift.kube.client import Client, FailingError, RefusedError
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, name_of, namespace_of

Place = tuple[str, str]
"""A namespace, empty for a cluster-wide object, and a name."""
Scope = tuple[Kind, str | None, str | None]


@dataclass
class _Feed:
    scope: Scope
    version: str
    objects: dict[Place, Obj]
    deleted: set[str] = field(default_factory=set)
    """UIDs that are gone, so that a late event cannot bring one back."""
    watched: bool = False
    fault: str = ""


class Cache:
    """A write's result goes in at once, so a planner never sees the cluster as it was before its own last write."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.changed = threading.Event()
        self._feeds: dict[Scope, _Feed] = {}
        self._unreadable: dict[Scope, RefusedError | FailingError] = {}
        self.kinds = cache(client.kinds)
        self.served = cache(lambda: {(kind.api_version, kind.plural) for kind in self.kinds()})
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()

    def view(self) -> "View":
        return View(self)

    def read(self, scope: Scope) -> dict[Place, Obj]:
        if scope in self._unreadable:
            raise self._unreadable[scope]
        if scope not in self._feeds:
            try:
                items, version = self.client.list(*scope)
            except (RefusedError, FailingError) as error:
                if isinstance(error, FailingError) or error.code == 403:
                    self._unreadable[scope] = error
                raise
            with self._lock:
                self._feeds[scope] = _Feed(scope, version, {_place(item): item for item in items})
        with self._lock:
            return dict(self._feeds[scope].objects)

    def follow(self) -> None:
        """Watch all that has been read so far. A preview never needs to."""
        for feed in list(self._feeds.values()):
            if not feed.watched:
                feed.watched = True
                threading.Thread(target=self._watch, args=(feed,), daemon=True).start()

    def fault(self) -> str:
        """Why the copy may be behind the cluster, or nothing."""
        return next((feed.fault for feed in list(self._feeds.values()) if feed.fault), "")

    def record(self, kind: Kind, before: Obj, after: Obj | None) -> None:
        """Take in the result of a write, or of a fresh read."""
        namespace, name = place = _place(before)
        with self._lock:
            for (feed_kind, feed_namespace, feed_name), feed in self._feeds.items():
                if (feed_kind.api_version, feed_kind.plural) != (kind.api_version, kind.plural):
                    continue
                selected = feed_kind == kind or not (feed_kind.fields or feed_kind.labels) or place in feed.objects
                if selected and feed_namespace in (None, namespace) and feed_name in (None, name):
                    _store(feed, after or before, gone=after is None)
        self.changed.set()

    def _watch(self, feed: _Feed) -> None:
        expired = False
        while not self._closed.is_set():
            try:
                if expired:
                    self._list_again(feed)
                    expired = False
                for change, obj in self.client.watch(*feed.scope, feed.version):
                    if self._closed.is_set():
                        return
                    self._take(feed, change, obj)
            except ClusterError as error:
                feed.fault = str(error)
                # A list also renews expired credentials, which a watch cannot.
                expired = True
                self._closed.wait(0.25)
            except RuntimeError:
                return  # The client was closed.

    def _take(self, feed: _Feed, change: str, obj: Obj) -> None:
        feed.fault = ""
        if change != "CONNECTED":
            feed.version = obj["metadata"]["resourceVersion"]
        if change in ("ADDED", "MODIFIED", "DELETED"):
            with self._lock:
                # With a selector, DELETED also means that the object stopped matching, and it may match again.
                if change == "DELETED" and feed.scope[0].labels:
                    feed.objects.pop(_place(obj), None)
                else:
                    _store(feed, obj, gone=change == "DELETED")
        self.changed.set()

    def _list_again(self, feed: _Feed) -> None:
        items, version = self.client.list(*feed.scope)
        with self._lock:
            feed.objects = {place: obj for place, obj in feed.objects.items() if _version(obj) > int(version)}
            for item in items:
                _store(feed, item, gone=False)
            feed.version = version


class View:
    """The cache as one round of planning sees it: nothing changes once it has been read."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self.kinds = cache, cache.kinds
        self._seen: dict[Scope, dict[Place, Obj]] = {}
        self._lists: dict[int, dict[str | None, list[Obj]]] = {}

    def serves(self, kind: Kind) -> bool:
        return (kind.api_version, kind.plural) in self._cache.served()

    def get(self, kind: Kind, namespace: str | None, name: str) -> Obj | None:
        namespace = namespace if kind.namespaced else None
        return self._widest(kind, namespace, name).get((namespace or "", name))

    def list(self, kind: Kind, namespace: str | None = None) -> list[Obj]:
        objects = self._widest(kind, namespace, None)
        if id(objects) not in self._lists:
            # Sorted once for all apps, each of which asks for its own namespace.
            ordered = [objects[place] for place in sorted(objects)]
            groups = groupby(ordered, namespace_of)
            self._lists[id(objects)] = {None: ordered, **{key: list(group) for key, group in groups}}
        return self._lists[id(objects)].get(namespace, [])

    def can_list(self, kind: Kind, namespace: str | None = None, name: str | None = None) -> bool:
        try:
            self._widest(kind, namespace, name)
        except FailingError:
            return False
        except RefusedError as error:
            if error.code != 403:
                raise
            return False
        return True

    def _widest(self, kind: Kind, namespace: str | None, name: str | None) -> dict[Place, Obj]:
        """One list serves every app, but a user with rights in a few namespaces gets a list for each."""
        wide = () if name and kind.by_name else ((kind, None, None), (kind, namespace, None))
        scopes: tuple[Scope, ...] = (*wide, (kind, namespace, name))
        for scope in scopes:
            if scope not in self._seen:
                try:
                    self._seen[scope] = self._cache.read(scope) if self.serves(kind) else {}
                except RefusedError as error:
                    if error.code != 403 or scope == scopes[-1]:
                        raise
                    continue
            return self._seen[scope]
        raise AssertionError("the last scope returns or raises")


def _place(obj: Obj) -> Place:
    return namespace_of(obj), name_of(obj)


def _version(obj: Obj) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _store(feed: _Feed, obj: Obj, *, gone: bool) -> None:
    place, uid = _place(obj), obj["metadata"].get("uid")
    held = feed.objects.get(place)
    if gone and uid:
        feed.deleted.add(uid)
        if held and held["metadata"]["uid"] == uid:
            del feed.objects[place]
    elif not gone and uid not in feed.deleted and (held is None or _version(obj) > _version(held)):
        feed.objects[place] = obj
