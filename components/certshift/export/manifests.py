"""The files that let Git own what a stack made."""

import re
from dataclasses import dataclass, field

from certshift.engine.release import marked, unfinished
from certshift.files.writing import dump
from certshift.ingress.kinds import USERS_SECRET
from certshift.kube.objects import Obj, describe
from certshift.planning import Intent, World
from certshift.planning.marks import Marked, removal
from certshift.planning.records import is_ours
from certshift.planning.secrets import HIDDEN
from certshift.planning.targets import merged
from certshift.planning.writers import LAST_APPLIED

_OF_TOOLS = (
    LAST_APPLIED,
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "argocd.argoproj.io/tracking-id",
)


@dataclass
class Export:
    files: dict[str, bytes] = field(default_factory=dict)
    """One for each entry, as `SECTION/NAME.yaml`."""
    left_out: list[str] = field(default_factory=list)


def export(world: World) -> Export:
    result, found = Export(), marked(world, world.intents)
    # Git would make a half-made set again after a rollback. An app's hosts share theirs.
    busy = {str(entry).partition("/")[0]: why for entry, why in unfinished(world, world.intents).items()}
    for intent in world.intents:
        if why := busy.get(str(intent.entry).partition("/")[0]):
            result.left_out.append(f"{intent.entry}, until `pulumi up` has finished this: {why}")
            continue
        documents = []
        for each in found[intent.entry]:
            if each.kind == USERS_SECRET:
                result.left_out.append(f"{describe(each.obj)}, which has the users of a policy's basic auth")
            if each.is_scratch or each.kind.name == "Secret" or not is_ours(each.obj, world.stack):
                continue
            if _may_hold_secrets(intent, each):
                result.left_out.append(f"{describe(each.obj)}, as the spec of {intent.entry} has a secret")
            else:
                documents.append(plain(each.obj))
        if documents:
            name = re.sub(r"[^\w.-]", "_", intent.key.partition("/")[0]).lstrip(".")
            path = f"{intent.section}/{name}.yaml"
            result.files[path] = (
                result.files.get(path, b"") + "".join(f"---\n{dump(each)}" for each in documents).encode()
            )
    return result


def plain(obj: Obj) -> Obj:
    """Without status, certshift's marks and whatever only this cluster knows, such as its owners' UIDs."""
    bare = merged(obj, removal(obj))
    metadata = {key: value for key in ("name", "namespace") if (value := bare["metadata"].get(key))}
    for part in ("labels", "annotations"):
        if kept := {key: value for key, value in (bare["metadata"].get(part) or {}).items() if key not in _OF_TOOLS}:
            metadata[part] = kept
    head = {"apiVersion": bare["apiVersion"], "kind": bare["kind"], "metadata": metadata}
    body = {key: value for key, value in bare.items() if key not in (*head, "status")}
    if obj["kind"] == "Certificate" and "spec" in body:
        template = {key: value for key, value in (body["spec"].get("secretTemplate") or {}).items() if value}
        body["spec"] = body["spec"] | {"secretTemplate": template}
        if not template:
            del body["spec"]["secretTemplate"]
    return head | body


def _may_hold_secrets(intent: Intent, found: Marked) -> bool:
    has_secret = bool(intent.hidden) or HIDDEN in intent.model_dump_json()
    return has_secret and any(each["kind"] == found.kind.name != "Certificate" for each in intent.manifests())
