"""The Valkey operator's kinds, and where TLS is written in them.

The fields have moved twice under one API version, so only the CRD's schema tells.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from certshift.kube.kinds import DEPLOYMENT, POD, SECRET, Kind
from certshift.kube.objects import Obj, dig, nest
from certshift.kube.schema import declares

GROUP = "valkey.io"
VALKEY_CLUSTER = Kind(f"{GROUP}/v1alpha1", "ValkeyCluster", "valkeyclusters")
VALKEY_NODE = Kind(f"{GROUP}/v1alpha1", "ValkeyNode", "valkeynodes")
KINDS = {kind.name: kind for kind in (VALKEY_CLUSTER, VALKEY_NODE)}

NODE_POD = POD.labelled("app.kubernetes.io/managed-by=valkey-operator")
OPERATOR = DEPLOYMENT.labelled("app.kubernetes.io/name=valkey-operator")

CLUSTER_LABEL = "valkey.io/cluster"
INSTANCE_LABEL = "app.kubernetes.io/instance"
TLS_VOLUME = "tls-certs"
PORT = 6379

MADE_FOR_LABEL = "certshift.io/valkey"
"""On the Certificates and Secrets that certshift makes. The value says for which cluster or node."""
MADE_SECRET = SECRET.labelled(MADE_FOR_LABEL)

Path = tuple[str, ...]
SLOTS = ("server", "serverCA", "outbound", "operator")
NEWEST = 3


@dataclass(frozen=True)
class Layout:
    """One generation of the TLS fields of one kind."""

    generation: int
    block: Path
    """The block whose presence turns TLS on."""
    holder: str
    """`certificate`, which is the server's, or `certificates`, which has a key for each slot."""

    def slot(self, slot: str) -> Path:
        """The path of a slot's Secret name."""
        return (*self.block, self.holder, *((slot,) if self.holder == "certificates" else ()), "secretName")

    def secret_name(self, obj: Obj, slot: str = "server") -> str | None:
        name = dig(obj, *self.slot(slot)) if slot == "server" or self.holder == "certificates" else None
        return name if isinstance(name, str) and name else None

    def secret_names(self, obj: Obj) -> dict[str, str]:
        return {slot: name for slot in SLOTS if (name := self.secret_name(obj, slot))}

    def patch(self, names: Mapping[str, str | None]) -> Obj:
        """The merge patch that sets these slots. None empties one."""
        slots = {slot: name and {"secretName": name} for slot, name in names.items()}
        return nest((*self.block, self.holder), slots if self.holder == "certificates" else slots["server"])

    def __str__(self) -> str:
        return ".".join(self.slot("server"))


LAYOUTS: dict[str, tuple[Layout, ...]] = {
    "ValkeyCluster": (
        Layout(1, ("spec", "tls"), "certificate"),
        Layout(2, ("spec", "networking", "tls"), "certificate"),
        Layout(3, ("spec", "networking", "tls"), "certificates"),
    ),
    "ValkeyNode": (Layout(1, ("spec", "tls"), "certificate"), Layout(3, ("spec", "tls"), "certificates")),
}


def layout_for(kind: str, generation: int = NEWEST) -> Layout:
    return [layout for layout in LAYOUTS[kind] if layout.generation <= max(generation, 1)][-1]


def installed_layout(kind: str, schema: Obj) -> Layout | None:
    """The newest layout that a CRD's schema has. None if the fields have moved again."""
    return next((layout for layout in reversed(LAYOUTS[kind]) if declares(schema, *layout.slot("server"))), None)


def installed_slots(schema: Obj, layout: Layout) -> tuple[str, ...]:
    if layout.holder == "certificate":
        return ("server",)
    return tuple(slot for slot in SLOTS if declares(schema, *layout.slot(slot)))


def once_written(obj: Obj) -> list[Layout]:
    """The layouts that `managedFields` names. It keeps a path that the CRD has lost, until that manager applies."""
    owned = [entry.get("fieldsV1") for entry in obj["metadata"].get("managedFields") or []]
    return [
        layout
        for layout in LAYOUTS[obj["kind"]]
        if any(dig(fields, *(f"f:{key}" for key in (*layout.block, layout.holder))) is not None for fields in owned)
    ]
