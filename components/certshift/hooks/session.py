"""What the providers do, given the properties that Pulumi hands them."""

import gc
import json
import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from contextlib import closing
from functools import partial

from certshift.engine.live import Live
from certshift.engine.preflight import require_cluster
from certshift.engine.progress import FEW, Progress
from certshift.engine.run import Reports, Run, reports_of
from certshift.engine.subjects import decode
from certshift.hooks import state
from certshift.hooks.internals import cancelled, listen_for_cancel, show_status
from certshift.hooks.state import Entries, Props, secrets_in, without
from certshift.kube.cache import Cache
from certshift.kube.client import Client, RefusedError
from certshift.kube.config import Target
from certshift.planning import Done, Settings
from certshift.planning.secrets import redact

_GATHER_SECONDS = 0.3
_FRESH_SECONDS = 3

# Entries that this deployment's program asked for, by cluster. When a rollout or a component is renamed, Pulumi deletes
# the old resource last, and must not take off the cluster what the new one now holds.
_claimed: set[tuple[str, str]] = set()


class Session:
    def __init__(self, kubeconfig: str, context: str, cluster: str) -> None:
        listen_for_cancel()
        # The process is ours alone, and each round of planning makes many objects that live only briefly.
        gc.freeze()
        gc.set_threshold(50_000)
        self._client = Client(Target(kubeconfig, context, cluster))
        self._kept: dict[str, Cache] = {}
        self._is_preview = True
        self._leaving: dict[str, list[tuple[Props, Future[None]]]] = defaultdict(list)
        self._arrival, self._turn = threading.Lock(), threading.Lock()

    def open_ledger(self, olds: Props, news: Props) -> Props:
        """The ledger's inputs that come from its past."""
        cluster = require_cluster(self._client, olds.get("cluster"))
        entries = news.get("entries", {})
        _claimed.update((cluster, identity) for identity in entries)
        # The label outlives `pulumi stack rename`.
        past = {"cluster": cluster, "stack": olds.get("stack", news["stack"])}
        with self._cache() as cache:
            earlier = self._unfinished(cache, news | past, without(olds.get("dropped", {}), entries))
        return past | {"dropped": earlier | state.just_dropped(olds, news)}

    def check(self, olds: Props, news: Props, *, is_preview: bool) -> None:
        """`olds` are the old inputs. Only the diff gets the old reports, so it gives the preview if there are any."""
        self._is_preview, cache = is_preview, Cache(self._client)
        self._kept[_key(news)] = cache
        self._run(cache, olds, news, state.parting(olds, news)).check(self._client)
        if not olds and (is_preview or len(news.get("entries", ())) <= FEW + 2):
            self.preview(olds, news)

    def _take(self, news: Props) -> Cache:
        """The engine checks, diffs and updates in one breath, so each need not list the cluster again."""
        cache = self._kept.pop(_key(news), None)
        return cache if cache and time.monotonic() - cache.opened < _FRESH_SECONDS else Cache(self._client)

    def preview(self, olds: Props, news: Props) -> bool:
        """Says what a run would do. Returns whether that is anything, or would change a report."""
        cache = self._take(news)
        preview = self._run(cache, olds, news, state.parting(olds, news)).preview()
        self._kept[_key(news)] = cache
        progress = _progress(olds, news)
        decisions = [*preview.leaving, *preview.wanted]
        # An update of many goes straight on to its progress, and ends with a table.
        is_short = self._is_preview or len({each.entry for each in decisions if each.pending}) <= FEW + 1
        reports = json.loads(json.dumps(reports_of(preview.wanted)))
        changes = preview.pending or reports != json.loads(olds.get("reports", "{}"))
        # A hold that is new, such as for a lost CA, has nothing pending and must be heard all the same.
        if is_short and (changes or olds.get("entries") != news.get("entries")):
            progress.preview(decisions)
        for name in news.get("unknown", ()):
            progress.say(f"{name}: has a value that is not known yet, so it is planned during the update.")
        return changes

    def execute(self, olds: Props, news: Props) -> Reports:
        require_cluster(self._client, news["cluster"])
        progress, reports = _progress(olds, news), {}
        with closing(self._take(news)) as cache:
            cache.catch_up()
            for entries in state.turns(olds, news):
                reports = self._run(cache, olds, news | {"entries": entries}, {}).execute(progress, cancelled)
        return reports

    def observe(self, props: Props) -> Reports:
        require_cluster(self._client, props["cluster"])
        with self._cache() as cache:
            return reports_of(_run(cache, props, props.get("entries", {}), {}).preview().wanted)

    def destroy(self, props: Props) -> None:
        props = _with_todays_settings(props)
        with self._cache() as cache:
            require_cluster(self._client, props["cluster"])
            earlier = self._unfinished(cache, props, props.get("dropped", {}))
            self._take_off(cache, props, {}, earlier | state.ledgers_own(props))

    def remove(self, entry: Props, ledger: Props) -> None:
        """`ledger` is empty unless the program has just run. Entries that the engine deletes at once leave together."""
        done, rollout = Future[None](), entry["rollout"]
        with self._arrival:
            self._leaving[rollout].append((entry, done))
        with self._turn:
            if not done.done():
                arrived = 0
                while arrived < len(self._leaving[rollout]):
                    arrived = len(self._leaving[rollout])
                    time.sleep(_GATHER_SECONDS)
                with self._arrival:
                    batch = self._leaving.pop(rollout)
                try:
                    self._remove([props for props, _ in batch], ledger or _with_todays_settings(entry))
                except Exception as error:
                    for _, each in batch:
                        each.set_exception(error)
                else:
                    for _, each in batch:
                        each.set_result(None)
        done.result()

    def _remove(self, batch: list[Props], props: Props) -> None:
        require_cluster(self._client, props["cluster"])
        leaving = {identity: text for each in batch for identity, text in each["entries"].items()}
        used = {identity: text for each in batch for identity, text in each.get("uses", {}).items()}
        with self._cache() as cache:
            self._take_off(cache, props, without(used | props.get("entries", {}), leaving), leaving)

    def _take_off(self, cache: Cache, props: Props, staying: Entries, leaving: Entries) -> None:
        if leaving := without(leaving, {identity for where, identity in _claimed if where == props["cluster"]}):
            run = _run(cache, props, staying, leaving)
            run.check(self._client)
            run.execute(_progress({"entries": staying, "dropped": leaving}), cancelled, converge=False)

    def _run(self, cache: Cache, olds: Props, news: Props, parting: Entries) -> Run:
        dropped, had = news.get("dropped", {}), olds.get("entries", {})
        just_dropped = {identity: text for identity, text in dropped.items() if identity in had}
        earlier = self._unfinished(cache, news, without(dropped, had))
        claimed = {identity for where, identity in _claimed if where == news["cluster"]}
        past = {"reports": olds.get("reports", "{}")}
        return _run(cache, news | past, news.get("entries", {}), without(earlier | just_dropped | parting, claimed))

    def _unfinished(self, cache: Cache, props: Props, dropped: Entries) -> Entries:
        """Of entries dropped in earlier runs, those that still have something on the cluster."""
        if not dropped:
            return {}
        try:
            decisions = _run(cache, props, props.get("entries", {}), dropped).leaving()
        except RefusedError as error:
            # The rights for a section are often withdrawn once it has left the stack.
            if error.code != 403:
                raise
            return {}
        return dropped if any(not isinstance(decision.step, Done) for decision in decisions) else {}

    def _cache(self) -> closing[Cache]:
        return closing(Cache(self._client))


def _key(news: Props) -> str:
    """The same from check to update, although the engine hands back a number such as `run` as a double."""
    return json.dumps(news.get("entries"), sort_keys=True)


def _run(cache: Cache, props: Props, entries: Entries, dropped: Entries) -> Run:
    settings, reports = Settings.model_validate_json(props["settings"]), json.loads(props.get("reports", "{}"))
    edges = Live(cache, partial(redact, secrets=secrets_in({"entries": entries, "dropped": dropped})))
    return Run(edges, props["stack"], settings, decode(entries), decode(dropped), reports)


def _progress(*props: Props) -> Progress:
    secrets = secrets_in(*props)
    return Progress(
        lambda line: print(redact(line, secrets), flush=True), lambda line: show_status(redact(line, secrets))
    )


def _with_todays_settings(props: Props) -> Props:
    """What the last `up` allowed to be deleted may have been taken back since, so only today's word counts."""
    if not props.get("stackName"):
        return props
    from certshift.hooks.config import settings_now

    today = settings_now(props["stackName"]) or Settings()
    last = Settings.model_validate_json(props["settings"])
    released = (*(last.release or ()), *(today.release or ())) or None
    settings = last.model_copy(update={"allow_delete": today.allow_delete, "release": released})
    return props | {"settings": settings.model_dump_json()}
