"""Records about an operator's object, in a ConfigMap beside it.

The object itself is no place for them where Git owns it, or where any new annotation restarts its pods.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from certshift.kube.kinds import CONFIG_MAP
from certshift.kube.objects import Obj, annotations_of, owner_reference, without_nulls
from certshift.kube.writes import Create, Delete, Write, annotate, manifest
from certshift.planning.intent import WRITE, Need
from certshift.planning.marks import PREFIX, Marked
from certshift.planning.records import deletion, is_ours, owned_labels
from certshift.planning.steps import Act, Entry
from certshift.planning.world import World
from certshift.values import fit_name


@dataclass(frozen=True)
class Notes:
    world: World
    namespace: str
    kind: str
    about: str
    """The name of the object."""
    owner: Obj | None = None
    """The notes go when it goes."""

    @property
    def name(self) -> str:
        return fit_name(f"certshift.{self.kind.lower()}.{self.about}", 253)

    @property
    def need(self) -> Need:
        return Need(CONFIG_MAP, WRITE, self.namespace)

    @property
    def obj(self) -> Obj | None:
        """An entry that keeps no notes needs no right to read them."""
        return self.world.get_if_readable(CONFIG_MAP, self.namespace, self.name)

    def write(self, records: Mapping[str, str | None]) -> Write:
        """None removes a record, and the ConfigMap goes with the last."""
        obj = self.obj
        if obj is None:
            owners = [owner_reference(self.owner)] if self.owner else None
            metadata = {"labels": owned_labels(self.world.stack), "annotations": records, "ownerReferences": owners}
            return Create(CONFIG_MAP, manifest(CONFIG_MAP, self.namespace, self.name, without_nulls(metadata)))
        left = (key for key, text in {**annotations_of(obj), **records}.items() if text is not None)
        kept = any(key.startswith(PREFIX) for key in left)
        return annotate(CONFIG_MAP, obj, records) if kept else Delete(CONFIG_MAP, obj)

    def marked(self, entry: Entry) -> list[Marked]:
        obj = self.obj
        return [Marked(entry, CONFIG_MAP, obj, is_scratch=True)] if obj and is_ours(obj, self.world.stack) else []

    def delete(self) -> Act | None:
        """For an entry that has left the stack."""
        obj = self.obj
        return deletion("DeletingNotes", CONFIG_MAP, [obj]) if obj and is_ours(obj, self.world.stack) else None
