"""The label on a stack's objects, which keeps the stack's first name after `pulumi stack rename`."""

from certshift.kube.objects import labels_of
from certshift.planning.records import STACK_LABEL, stack_label
from certshift.planning.world import Objects
from certshift.stack.file import Stack

_PLACE = ("namespace", "name")


def label_on_cluster(stack: Stack, cluster: Objects) -> str:
    """Pulumi renames the file with the stack. So a name of this project that has no file is an earlier name."""
    kinds, others = {(kind.api_version, kind.name): kind for kind in cluster.kinds()}, set()
    for obj in (obj for intent in stack.intents for obj in intent.manifests()):
        kind, namespace, name = kinds.get((obj["apiVersion"], obj["kind"])), *map(obj["metadata"].get, _PLACE)
        if kind and name and cluster.can_list(kind, namespace) and (live := cluster.get(kind, namespace, name)):
            if (label := labels_of(live).get(STACK_LABEL)) == stack.label:
                return stack.label
            others.add(label)
    prefix = stack_label(stack.project.name, "x").removesuffix("x")
    names = [label.removeprefix(prefix) for label in others if label and label.startswith(prefix)]
    renamed = len(names) == 1 and stack.project.stack_file(stack.name) and not stack.project.stack_file(names[0])
    return prefix + names[0] if renamed else stack.label
