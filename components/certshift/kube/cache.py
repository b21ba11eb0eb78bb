"""A local copy of the objects that planners ask for: listed on first use, then kept current by watches."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter

from certshift.errors import ClusterError
from certshift.kube.client import Client, FailingError, RefusedError
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, name_of, namespace_of

Place = tuple[str, str]
"""A namespace, empty for a cluster-wide object, and a name."""
Scope = tuple[Kind, str | None, str | None]
_FEW_OBJECTS = 400
_OBJECTS_PER_FEED = 20
"""Reading about so many objects costs as much as one more list and its watch."""
_MOST_NARROW_FEEDS = 64
_CATCH_UP_SECONDS = 1
_LULL_SECONDS = 0.05


class Listing:
    """A feed's objects at one moment. Rounds share it for as long as the feed does not change."""

    def __init__(self, objects: dict[Place, Obj]) -> None:
        self.objects = objects

    @cached_property
    def by_namespace(self) -> dict[str | None, list[Obj]]:
        """Sorted. None has them all."""
        places = sorted(self.objects)
        groups = {key: [self.objects[place] for place in group] for key, group in groupby(places, itemgetter(0))}
        return {None: [self.objects[place] for place in places], **groups}


@dataclass
class _Feed:
    scope: Scope
    version: str
    objects: dict[Place, Obj]
    deleted: set[str] = field(default_factory=set)
    """UIDs that are gone, so that a late event cannot bring one back."""
    listing: Listing | None = None
    watched: bool = False
    connected: bool = False
    fault: str = ""


class Cache:
    """A write's result goes in at once, so a planner never sees the cluster as it was before its own last write."""

    def __init__(self, client: Client) -> None:
        self.client, self.opened = client, time.monotonic()
        self.changed = threading.Event()
        self._feeds: dict[Scope, _Feed] = {}
        self._unreadable: dict[Scope, RefusedError | FailingError] = {}
        self._counts: dict[Kind, int] = {}
        self._feeds_of: Counter[Kind] = Counter()
        self.kinds = cache(client.kinds)
        self.served = cache(lambda: {(kind.api_version, kind.plural) for kind in self.kinds()})
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()

    def view(self) -> "View":
        return View(self)

    def is_cheaper(self, narrow: Scope) -> bool:
        """Whether to read only this place, because the cluster has so many of the kind elsewhere."""
        kind = narrow[0]
        if narrow in self._feeds:
            return True
        if (kind, None, None) in self._feeds or self._feeds_of[kind] >= _MOST_NARROW_FEEDS:
            return False
        if kind not in self._counts:
            try:
                self._counts[kind] = self.client.count(kind)
            except (RefusedError, FailingError):
                self._counts[kind] = 0  # The list itself will say what is wrong.
        return self._counts[kind] > _FEW_OBJECTS + _OBJECTS_PER_FEED * self._feeds_of[kind]

    def read(self, scope: Scope) -> Listing:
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
                self._feeds_of[scope[0]] += 1
        with self._lock:
            feed = self._feeds[scope]
            feed.listing = feed.listing or Listing(dict(feed.objects))
            return feed.listing

    def follow(self) -> None:
        """Watch all that has been read so far. A preview never needs to."""
        for feed in list(self._feeds.values()):
            if not feed.watched:
                feed.watched = True
                threading.Thread(target=self._watch, args=(feed,), daemon=True).start()

    def catch_up(self) -> None:
        """Watch all that was read a moment ago, and take in what has changed since."""
        self.follow()
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while self._feeds and time.monotonic() < deadline:
            self.changed.clear()
            if not self.changed.wait(_LULL_SECONDS) and all(feed.connected for feed in self._feeds.values()):
                return
        # What cannot be shown to be current is read again.
        with self._lock:
            self._feeds = {scope: feed for scope, feed in self._feeds.items() if feed.connected}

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
        feed.fault, feed.connected = "", True
        if change != "CONNECTED":
            feed.version = obj["metadata"]["resourceVersion"]
        if change in ("ADDED", "MODIFIED", "DELETED"):
            with self._lock:
                # With a selector, DELETED also means that the object stopped matching, and it may match again.
                if change == "DELETED" and feed.scope[0].labels:
                    feed.objects.pop(_place(obj), None)
                    feed.listing = None
                else:
                    _store(feed, obj, gone=change == "DELETED")
        self.changed.set()

    def _list_again(self, feed: _Feed) -> None:
        items, version = self.client.list(*feed.scope)
        with self._lock:
            feed.objects = {place: obj for place, obj in feed.objects.items() if _version(obj) > int(version)}
            for item in items:
                _store(feed, item, gone=False)
            feed.version, feed.listing = version, None


class View:
    """The cache as one round of planning sees it: nothing changes once it has been read."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self.kinds = cache, cache.kinds
        self._seen: dict[Scope, Listing] = {}
        self._answers: dict[Scope, Listing] = {}

    def serves(self, kind: Kind) -> bool:
        return (kind.api_version, kind.plural) in self._cache.served()

    def get(self, kind: Kind, namespace: str | None, name: str) -> Obj | None:
        namespace = namespace if kind.namespaced else None
        return self._listing(kind, namespace, name).objects.get((namespace or "", name))

    def list(self, kind: Kind, namespace: str | None = None) -> list[Obj]:
        return self._listing(kind, namespace, None).by_namespace.get(namespace, [])

    def can_list(self, kind: Kind, namespace: str | None = None, name: str | None = None) -> bool:
        try:
            self._listing(kind, namespace, name)
        except FailingError:
            return False
        except RefusedError as error:
            if error.code != 403:
                raise
            return False
        return True

    def _listing(self, kind: Kind, namespace: str | None, name: str | None) -> Listing:
        asked = kind, namespace, name
        if (found := self._answers.get(asked)) is None:
            found = self._answers[asked] = self._widest(*asked) if self.serves(kind) else Listing({})
        return found

    def _widest(self, kind: Kind, namespace: str | None, name: str | None) -> Listing:
        """One list serves every app. A crowded kind, or a user with rights in a few namespaces, gets one for each."""
        scopes: tuple[Scope, ...] = ((kind, None, None), (kind, namespace, None), (kind, namespace, name))
        if name and kind.by_name:
            scopes = scopes[2:]
        elif (namespace or name) and self._cache.is_cheaper((narrow := scopes[1 if namespace else 2 :])[0]):
            scopes = narrow
        for scope in scopes:
            if scope not in self._seen:
                try:
                    self._seen[scope] = self._cache.read(scope)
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
            feed.listing = None
    elif not gone and uid not in feed.deleted and (held is None or _version(obj) > _version(held)):
        feed.objects[place], feed.listing = obj, None
