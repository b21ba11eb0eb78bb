"""Where TLS is written. The fields have moved twice under one API version, so only the CRD's schema tells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from certshift.kube.objects import Obj, dig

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


def nest(path: Path, value: Any) -> Obj:
    for key in reversed(path[1:]):
        value = {key: value}
    return {path[0]: value}


def layout_for(kind: str, generation: int = NEWEST) -> Layout:
    return [layout for layout in LAYOUTS[kind] if layout.generation <= max(generation, 1)][-1]


def declares(crd: Obj, path: Path) -> bool:
    versions = dig(crd, "spec", "versions") or []
    schema = next((dig(each, "schema", "openAPIV3Schema") for each in versions if each["name"] == "v1alpha1"), None)
    return dig(schema, *(step for key in path for step in ("properties", key))) is not None


def installed_layout(crd: Obj) -> Layout | None:
    """The newest layout that the CRD has. None for a CRD from after this release."""
    layouts = reversed(LAYOUTS[crd["spec"]["names"]["kind"]])
    return next((layout for layout in layouts if declares(crd, layout.slot("server"))), None)


def installed_slots(crd: Obj, layout: Layout) -> tuple[str, ...]:
    if layout.holder == "certificate":
        return ("server",)
    return tuple(slot for slot in SLOTS if declares(crd, layout.slot(slot)))


def once_written(obj: Obj) -> list[Layout]:
    """The layouts that `managedFields` names. It keeps a path that the CRD no longer has, until that manager applies."""
    owned = [entry.get("fieldsV1") for entry in obj["metadata"].get("managedFields") or []]
    return [
        layout
        for layout in LAYOUTS[obj["kind"]]
        if any(dig(fields, *(f"f:{key}" for key in (*layout.block, layout.holder))) is not None for fields in owned)
    ]
