"""What the providers do, given the properties that Pulumi hands them."""

import gc
import json
from collections.abc import Collection
from contextlib import closing
from typing import Any

from certshift.engine.live import Live
from certshift.engine.preflight import require_cluster
from certshift.engine.progress import Progress
from certshift.engine.run import Preview, Reports, Run, reports_of
from certshift.engine.subjects import decode
from certshift.hooks.internals import cancelled, listen_for_cancel
from certshift.kube.cache import Cache
from certshift.kube.client import Client, RefusedError
from certshift.kube.config import Target
from certshift.planning import Done, Settings

Props = dict[str, Any]
Entries = dict[str, str]

# Entries that this deployment's program asked for, by cluster. When a rollout is renamed, Pulumi deletes the old ledger
# last, and must not take off the cluster what the new one now holds.
_claimed: set[tuple[str, str]] = set()


class Session:
    def __init__(self, kubeconfig: str, context: str) -> None:
        listen_for_cancel()
        # The process is ours alone, and each round of planning makes many objects that live only briefly.
        gc.freeze()
        gc.set_threshold(50_000)
        self._client = Client(Target(kubeconfig, context))
        self._previews: dict[str, Preview] = {}

    def open_ledger(self, olds: Props, news: Props) -> Props:
        """The ledger's inputs that come from its past."""
        cluster = require_cluster(self._client, olds.get("cluster"))
        entries = news.get("entries", {})
        _claimed.update((cluster, identity) for identity in entries)
        # The label outlives `pulumi stack rename`.
        past = {"cluster": cluster, "stack": olds.get("stack", news["stack"])}
        with self._cache() as cache:
            earlier = self._unfinished(cache, news | past, _without(olds.get("dropped", {}), entries))
        return past | {"dropped": earlier | _without(olds.get("entries", {}), entries)}

    def preview(self, olds: Props, news: Props) -> None:
        with self._cache() as cache:
            run = self._run(cache, olds, news)
            run.check(self._client)
            preview = self._previews[json.dumps(news, sort_keys=True)] = run.preview()
        if preview.pending or olds.get("entries") != news.get("entries"):
            Progress().preview([*preview.leaving, *preview.wanted])

    def has_drifted(self, olds: Props, news: Props) -> bool:
        preview = self._previews.get(json.dumps(news, sort_keys=True))
        if preview is None:
            with self._cache() as cache:
                preview = self._run(cache, olds, news).preview()
        reports = json.loads(json.dumps(reports_of(preview.wanted)))
        return preview.pending or reports != json.loads(olds.get("reports", "{}"))

    def execute(self, olds: Props, news: Props) -> Reports:
        require_cluster(self._client, news["cluster"])
        with self._cache() as cache:
            return self._run(cache, olds, news).execute(Progress(), cancelled)

    def observe(self, props: Props) -> Reports:
        require_cluster(self._client, props["cluster"])
        with self._cache() as cache:
            return reports_of(_run(cache, props, props.get("entries", {}), {}).preview().wanted)

    def destroy(self, props: Props) -> None:
        from certshift.hooks.config import allowed_deletes

        settings = json.loads(props["settings"])
        if props.get("stackName") and (allowed := allowed_deletes(props["stackName"])) is not None:
            settings["allowDelete"] = allowed
        cluster = require_cluster(self._client, props["cluster"])
        claimed = {identity for where, identity in _claimed if where == cluster}
        with self._cache() as cache:
            leaving = self._unfinished(cache, props, props.get("dropped", {})) | props.get("entries", {})
            run = _run(cache, props | {"settings": json.dumps(settings)}, {}, _without(leaving, claimed))
            run.check(self._client)
            run.execute(Progress(), cancelled)

    def _run(self, cache: Cache, olds: Props, news: Props) -> Run:
        dropped, had = news.get("dropped", {}), olds.get("entries", {})
        just_dropped = {identity: text for identity, text in dropped.items() if identity in had}
        earlier = self._unfinished(cache, news, _without(dropped, had))
        past = {"reports": olds.get("reports", "{}")}
        return _run(cache, news | past, news.get("entries", {}), earlier | just_dropped)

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


def _run(cache: Cache, props: Props, entries: Entries, dropped: Entries) -> Run:
    settings, reports = Settings.model_validate_json(props["settings"]), json.loads(props.get("reports", "{}"))
    return Run(Live(cache), props["stack"], settings, decode(entries), decode(dropped), reports)


def _without(entries: Entries, identities: Collection[str]) -> Entries:
    return {identity: text for identity, text in entries.items() if identity not in identities}
