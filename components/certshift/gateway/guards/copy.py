"""A policy's copy in the app's namespace, with all that lets it reach what the original refers to."""

from typing import Any

from certshift.gateway.controllers.base import Controller, Reference
from certshift.gateway.guards.spec import config_map_content, with_references
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import targets_of
from certshift.gateway.spec import manifests
from certshift.gateway.spec.kinds import GROUP, OWN_CONFIG_MAP, REFERENCE_GRANT
from certshift.kube.kinds import CONFIG_MAP, SECRET, SERVICE, Kind
from certshift.kube.objects import Obj, describe, name_of, namespace_of
from certshift.kube.writes import manifest
from certshift.values import fit_name, short_hash

COPY_OF = "certshift.io/twin-of"
_LOOKED_UP = {kind.name: kind for kind in (SECRET, CONFIG_MAP, SERVICE)}


class Copy:
    def __init__(self, move: Move, controller: Controller, kind: Kind, original: Obj) -> None:
        self._move, self._kind, self._home = move, kind, namespace_of(original)
        self._granted: dict[str, list[Obj]] = {}
        self._config_maps: dict[str, Obj] = {}
        shared = move.shared or len(targets_of(original)) > 1 or bool(original["spec"].get("targetSelectors"))
        self.fault = controller.policies.cannot_be_copied(kind, original, shared=shared)
        """Why no copy would do what the original does."""
        self.referents: list[tuple[str, str, str]] = []
        """The kind, namespace and name of each object that it reads."""
        spec = with_references(controller, kind, original, self._carry)
        target = {
            "group": GROUP,
            "kind": move.app.set_parent.kind,
            "name": move.app.set_parent.name,
            "sectionName": move.target.name,
        }
        metadata = {"labels": move.app.labels, "annotations": {COPY_OF: describe(original)}}
        name = self._name(name_of(original))
        self.policy = manifest(kind, move.namespace, name, metadata, spec=spec | {"targetRefs": [target]})

    @property
    def supports(self) -> list[tuple[Kind, Obj]]:
        """What must exist before the copy does."""
        move, from_kind = self._move, {"group": self._kind.group, "kind": self._kind.name}
        grants = (manifests.grant(move.intent, at, from_kind, to, move.app.labels) for at, to in self._granted.items())
        return [
            *((REFERENCE_GRANT, each) for each in grants),
            *((OWN_CONFIG_MAP, each) for each in self._config_maps.values()),
        ]

    def found(self) -> dict[str, Obj | None]:
        """Each referent that may be read, or None where it is missing."""
        cluster = self._move.cluster
        return {
            f"{kind} {namespace}/{name}": cluster.get(_LOOKED_UP[kind], namespace, name)
            for kind, namespace, name in self.referents
            if kind in _LOOKED_UP and cluster.serves(_LOOKED_UP[kind])
            if cluster.can_list(_LOOKED_UP[kind], namespace, name)
        }

    def _name(self, original: str) -> str:
        return fit_name(f"{original}-{short_hash(self._move.intent.identity)}")

    def _carry(self, path: str, reference: Reference | None, ref: Any) -> Any:
        move = self._move
        if reference is None:
            if self._home != move.namespace:
                self.fault = self.fault or f"its {path} may mean something else in namespace {move.namespace}"
            return ref
        to = {"group": ref.get("group", ""), "kind": ref.get("kind", reference.kind), "name": ref["name"]}
        namespace = ref.get("namespace") or self._home
        if to["kind"] == "ClusterTrustBundle":
            return ref
        self.referents.append((to["kind"], namespace, ref["name"]))
        if self._home == move.namespace:
            return ref
        if reference.local:
            return self._localised(path, ref)
        # The copy must not be given what the original was never granted.
        if not move.view.survey.grants(self._kind, self._home, to | {"namespace": namespace}):
            self.fault = self.fault or f"no ReferenceGrant lets its {path} reach {to['kind']} {namespace}/{ref['name']}"
        if namespace != move.namespace:
            self._granted.setdefault(namespace, []).append(to)
        return ref | {"namespace": namespace}

    def _localised(self, path: str, ref: Obj) -> Obj:
        """The API lets this name only its own namespace. A ConfigMap is copied, and a Secret never."""
        move, name = self._move, self._name(ref["name"])
        content = config_map_content(move.cluster, self._home, ref)
        if content is None:
            self.fault = self.fault or f"its {path} {ref['name']} cannot be reached from namespace {move.namespace}"
            return ref
        self._config_maps[name] = manifest(CONFIG_MAP, move.namespace, name, {"labels": move.app.labels}, **content)
        return ref | {"name": name}
