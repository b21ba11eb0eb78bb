"""An EnvoyPatchPolicy finds its place in Envoy's configuration by a name or an index, and a move changes both."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import dropwhile

from certshift.gateway.controllers.envoy.kinds import ENVOY_PATCH_POLICY
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener
from certshift.kube.objects import Obj, describe, dig, namespace_of
from certshift.planning import Hold

_CHAIN_INDEX = re.compile(r"filter_?chains\W{1,3}?(-?\d+|:)", re.IGNORECASE)


class Patches:
    def __init__(self, view: GatewayView) -> None:
        self._view = view

    def would_miss(self, move: Move) -> Hold | None:
        """Whichever way the host goes."""
        for policy, patch in self._patches if move.source_listener else ():
            if how := next(self._faults(move, patch), None):
                return _hold(policy, how)
        return None

    def would_shift(self, listener: Listener) -> Hold | None:
        """For a listener that is deleted, after which the filter chains behind it move up."""
        behind = dropwhile(lambda each: not each.is_(listener), self._view.on_port(listener.port))
        for policy, patch in self._patches if listener.protocol == "HTTPS" and list(behind)[1:] else ():
            if how := next(self._by_index(listener, patch), None):
                return _hold(policy, how)
        return None

    @cached_property
    def _patches(self) -> list[tuple[Obj, Obj]]:
        def aimed_elsewhere(policy: Obj) -> bool:
            ref = dig(policy, "spec", "targetRef") or {}
            return ref.get("kind") == "Gateway" and (namespace_of(policy), ref["name"]) != self._view.parent[1:]

        found = (each for each in self._view.world.cluster.list(ENVOY_PATCH_POLICY) if not aimed_elsewhere(each))
        return [(policy, patch) for policy in found for patch in dig(policy, "spec", "jsonPatches") or []]

    def _faults(self, move: Move, patch: Obj) -> Iterator[str]:
        source, order = move.source_listener, self._view.on_port(move.port)
        assert source is not None
        # A port is named after its first listener, and one that returns to the Gateway comes before any set's.
        renamed = [each for each in order[:1] if each.parent != self._view.parent]
        text = json.dumps(patch)
        for name in map(self._xds_name, (source, move.target, *renamed)):
            if re.search(rf"{re.escape(name)}(?![\w.-])", text):
                yield f"by the name {name}, which changes with the host's listener"
        if patch.get("type", "").endswith(".Secret"):
            for name in {"/".join(each) for each in {*source.secrets} ^ {*move.target.secrets}} & {patch.get("name")}:
                yield f"by the name of Secret {name}, which only one of the two listeners uses"
        yield from self._by_index(source, patch)

    def _by_index(self, source: Listener, patch: Obj) -> Iterator[str]:
        operation = patch.get("operation") or {}
        paths = "".join(operation.get(key) or "" for key in ("jsonPath", "path")), operation.get("from") or ""
        for index in _CHAIN_INDEX.findall(" ".join(paths)) if not self._on_another_port(patch, source.port) else ():
            if not index.isdigit() or int(index) >= self._chains_before(source):
                yield f"by a filter chain's index on port {source.port}, which would then be another host's"

    def _xds_name(self, listener: Listener) -> str:
        own = () if listener.parent == self._view.parent else listener.parent[1:]
        return "/".join((*self._view.parent[1:], *own, listener.name))

    def _on_another_port(self, patch: Obj, port: int) -> bool:
        others = (each for each in self._view.topology.admitted[self._view.parent] if each.port != port)
        return any(patch.get("name") in (self._xds_name(each), f"tcp-{each.port}") for each in others)

    def _chains_before(self, source: Listener) -> int:
        """A listener that does not serve has no chain."""
        view, names = self._view, self._view.first_order
        earlier = names[: names.index(source.name)] if source.name in names else []
        earlier = earlier if source.parent == view.parent else [each.name for each in view.listeners]
        said = dig(view.gateway, "status", "listeners") or []
        # While the status is behind the Gateway, the last word on each listener counts.
        serving = {
            each["name"]
            for each in said
            if any(one["type"] == "Programmed" and one["status"] == "True" for one in each.get("conditions") or [])
        }
        return sum(
            each.name in serving and each.name in earlier and (each.port, each.protocol) == (source.port, "HTTPS")
            for each in view.listeners
        )


def _hold(policy: Obj, how: str) -> Hold:
    return Hold(
        "PolicyNotPortable",
        f"{describe(policy)} patches Envoy's configuration {how}",
        "first have a policy do what the patch does, or have the patch pick its filter chain by "
        "server_names in a jsonPath; or leave the app where it is",
    )
