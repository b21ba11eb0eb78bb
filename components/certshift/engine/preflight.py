"""What must be true of the cluster before any write: the CRDs are there, and the user may do all that is needed."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from certshift.engine.subjects import needs_of, subjects_of
from certshift.errors import ClusterError, UnreadableError
from certshift.kube.client import Client
from certshift.kube.kinds import NAMESPACE, Kind
from certshift.planning import Need, World


def require_cluster(client: Client, expected: str | None) -> str:
    """The UID of `kube-system`, which lasts as long as the cluster and does not depend on its address."""
    namespace = client.get(NAMESPACE, None, "kube-system")
    if namespace is None:
        raise ClusterError(f"{client.server} has no kube-system namespace, so it is not a Kubernetes API server.")
    found: str = namespace["metadata"]["uid"]
    if expected and found != expected:
        raise ClusterError(
            f"The kubeconfig leads to another cluster than this stack's: {client.server} has the kube-system UID "
            f"{found}, and the stack was deployed to {expected}. Check KUBECONFIG and kubernetes:context, or use a "
            "new stack for a new cluster."
        )
    return found


def require_needs(client: Client, world: World) -> None:
    """Raise one error that names every missing CRD and permission."""
    needs = needs_of(world.intents, world)
    # Nothing is left to put back in a kind that is gone.
    needs |= {need for need in needs_of(world.dropped_intents, world) if world.cluster.serves(need.kind)}
    _require(client, world, needs)
    subjects = subjects_of([*world.intents, *world.dropped_intents])
    found: set[Need] = set()
    for subject in subjects:
        # What cannot be read is the planner's to report, for the entries that it touches.
        with suppress(UnreadableError):
            found.update(subject.found_needs(world) if subject.found_needs else ())
    _require(client, world, found - needs)


def require_kinds(world: World) -> None:
    """For a command that only reads, and so needs none of the rights of `up`."""
    if problems := _missing_kinds(needs_of(world.intents, world), world):
        raise ClusterError("\n".join(sorted(problems)))


def _missing_kinds(needs: Iterable[Need], world: World) -> set[str]:
    absent = {need.kind for need in needs if not world.cluster.serves(need.kind)}
    return {f"The cluster lacks the CRD {kind.resource} ({kind.name}, {kind.api_version})." for kind in absent}


def _require(client: Client, world: World, needs: set[Need]) -> None:
    if not needs:
        return
    served = (need for need in needs if world.cluster.serves(need.kind))
    problems = _missing_kinds(needs, world) | set(_missing_permissions(client, served))
    if problems:
        raise ClusterError("\n".join(sorted(problems)))


def _missing_permissions(client: Client, needs: Iterable[Need]) -> list[str]:
    places: dict[tuple[str, Kind, str], set[str | None]] = defaultdict(set)
    for need in needs:
        plain = Kind(need.kind.api_version, need.kind.name, need.kind.plural, need.kind.namespaced)
        for verb in need.verbs:
            places[verb, plain, need.subresource].add(need.namespace if plain.namespaced else None)

    def denied(right: tuple[str, Kind, str]) -> list[str]:
        verb, kind, subresource = right
        if client.allows(verb, kind, None, subresource):
            return []
        return sorted(
            f"namespace {namespace}" if namespace else "the whole cluster"
            for namespace in places[right]
            if namespace is None or not client.allows(verb, kind, namespace, subresource)
        )

    if client.allows("*", Kind("*/*", "*", "*"), None):
        return []
    verbs: dict[tuple[str, str], list[str]] = defaultdict(list)
    with ThreadPoolExecutor(8) as pool:
        for (verb, kind, subresource), where in zip(places, pool.map(denied, places), strict=True):
            if where:
                verbs[kind.resource + (f"/{subresource}" if subresource else ""), ", ".join(where)].append(verb)
    return [
        f"The user lacks the permission to {', '.join(sorted(missing))} {resource} in {where}."
        for (resource, where), missing in verbs.items()
    ]
