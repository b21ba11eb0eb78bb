"""What can be wrong in a ValkeyCluster or ValkeyNode manifest. The policy pack and the component both judge by these.

Each takes any manifest, and finds nothing in one of another kind or in a value of an unexpected type.
"""

from certshift.kube.objects import Obj, dig
from certshift.planning.steps import Fault
from certshift.valkey.kinds import GROUP, LAYOUTS, NEWEST, SLOTS, Layout, Path, layout_for

OPERATOR_OWNED = {
    "port": "0",
    "tls-port": "6379",
    "tls-cluster": "yes",
    "tls-replication": "yes",
    "tls-cert-file": "/tls/tls.crt",
    "tls-key-file": "/tls/tls.key",
    "tls-ca-cert-file": "/tls/ca.crt",
    "tls-auth-clients": "optional",
}
"""The config keys that the operator sets when TLS is on, with its values."""


def old_field_paths(manifest: Obj, generation: int = NEWEST) -> list[Fault]:
    """TLS fields that the CRD of this generation (1, 2 or 3) does not have."""
    if not _layouts(manifest):
        return []
    right = layout_for(manifest["kind"], generation)
    paths: dict[Path, Layout] = {}
    for layout in _layouts(manifest):
        path = (*layout.block, layout.holder) if layout.block == right.block else layout.block
        if layout != right and dig(manifest, *path) is not None:
            paths.setdefault(path, layout)
    return [
        Fault(
            "OldFieldPath" if layout.generation < right.generation else "FieldNotInstalled",
            f"is not in the generation {generation} CRD, "
            + (
                "so the manifest is refused"
                if layout.block == right.block
                else "so the API server may drop it, and the servers then start empty and in plaintext"
            ),
            f"write the Secret's name at {right}",
            path,
        )
        for path, layout in paths.items()
    ]


def empty_secret_names(manifest: Obj) -> list[Fault]:
    """A TLS block, or a slot in one, that names no Secret."""
    layouts = _layouts(manifest)
    empty: dict[Path, Path] = {}
    for layout in layouts:
        block = dig(manifest, *layout.block)
        if not isinstance(block, dict):
            continue
        used = [each for each in layouts if each.block == layout.block and block.get(each.holder) is not None]
        if used and layout not in used:
            continue
        for slot in SLOTS if layout.holder == "certificates" else ("server",):
            path = layout.slot(slot)
            if (slot == "server" or dig(manifest, *path[:-1]) is not None) and _is_blank(manifest, path):
                empty[path if used else layout.block] = path
    cause = "is empty, so TLS is on with no certificate and the operator cannot update the servers"
    return [
        Fault("EmptySecretName", cause, "name a Secret with ca.crt, tls.crt and tls.key", at) for at in empty.values()
    ]


def operator_owned_config(manifest: Obj) -> list[Fault]:
    """Keys of `spec.config` that the operator overrides without a word. Valkey ignores their case."""
    config = dig(manifest, "spec", "config") if _layouts(manifest) else None
    return [
        Fault(
            "OperatorOwnedConfig",
            f"is set by the operator, to {OPERATOR_OWNED[key.strip().lower()]} when TLS is on, whatever it says here",
            "remove the key",
            ("spec", "config", key),
        )
        for key in (config if isinstance(config, dict) else ())
        if isinstance(key, str) and key.strip().lower() in OPERATOR_OWNED
    ]


def _layouts(manifest: Obj) -> tuple[Layout, ...]:
    ours = str(manifest.get("apiVersion")).startswith(f"{GROUP}/")
    return LAYOUTS.get(str(manifest.get("kind")), ()) if ours else ()


def _is_blank(manifest: Obj, path: Path) -> bool:
    value: object = manifest
    for key in path:
        if not isinstance(value, dict):
            return value is None
        value = value.get(key)
    return value is None or (isinstance(value, str) and not value.strip())
