"""`certshift:release`: entries that leave the stack, and stay on the cluster as they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from certshift.engine.subjects import subject_of, subjects_of
from certshift.errors import InputError
from certshift.files.mistakes import nearest
from certshift.kube.objects import describe, dig, labels_of, name_of, namespace_of
from certshift.kube.writes import Delete, Write
from certshift.pki.authority import Consumer
from certshift.planning import Act, Decision, Done, Entry, Hold, Intent, Settings, World
from certshift.planning.inventory import Activity
from certshift.planning.marks import PREFIX, Marked, labelled, unmark
from certshift.planning.notes import Notes
from certshift.planning.records import is_ours
from certshift.planning.targets import TargetIntent


def is_released(intent: Intent, settings: Settings) -> bool:
    """An app's further hosts, which are the entries `APP/HOSTNAME`, go with it."""
    return not {str(intent.entry), str(intent.entry).partition("/")[0]}.isdisjoint(settings.release or ())


def refuse_misspelling(settings: Settings, intents: Sequence[Intent], dropped: Sequence[Intent]) -> None:
    """A name that fits no entry was released long ago, unless it is nearly that of one which is about to be undone."""
    undone = [str(each.entry) for each in dropped if not is_released(each, settings)]
    for name in sorted(set(settings.release or ()) - {str(each.entry) for each in (*intents, *dropped)}):
        section, _, key = name.partition(".")
        keys = [each.partition(".")[2] for each in undone if each.startswith(f"{section}.")]
        if meant := nearest(key, keys, 0.75):
            raise InputError(
                f"certshift:release lists {name}, which is no entry, while {section}.{meant} leaves the stack and "
                "would be undone; correct the name, or take it out of the list"
            )


def marked(world: World, intents: Sequence[Intent]) -> dict[Entry, list[Marked]]:
    """Each object once, with Secrets last: cert-manager labels a Secret for as long as its Certificate says so."""
    found = [each for intent in intents for each in _declared(intent, world)]
    found += [each for subject in subjects_of(intents) for each in subject.marked(intents, world)]
    once = {(each.kind.resource, describe(each.obj)): each for each in found}
    by_entry = defaultdict(list)
    for each in sorted(once.values(), key=lambda each: each.kind.name == "Secret"):
        by_entry[each.entry].append(each)
    return by_entry


def _declared(intent: Intent, world: World) -> Iterator[Marked]:
    """What the entry's manifests name, what has their labels, and the operator's object with its notes."""
    needs = [need for need in subject_of(intent.section).needs(intent, world) if "patch" in need.verbs]
    kinds = {need.kind.name: need.kind for need in needs if not need.subresource}
    places = [(each["kind"], namespace_of(each), name_of(each)) for each in intent.manifests()]
    places += [
        ("Secret", namespace_of(each), name) for each in intent.manifests() if (name := dig(each, "spec", "secretName"))
    ]
    for kind, namespace, name in places:
        readable = kind in kinds and world.cluster.can_list(kinds[kind], namespace or None, name)
        obj = world.cluster.get(kinds[kind], namespace or None, name) if readable else None
        if obj and is_ours(obj, world.stack):
            yield Marked(intent.entry, kinds[kind], obj)
    for label in {
        item for each in intent.manifests() for item in labels_of(each).items() if item[0].startswith(PREFIX)
    }:
        yield from labelled(intent.entry, needs, dict([label]), world)
    if isinstance(intent, TargetIntent):
        target = intent.target
        yield from (Marked(intent.entry, target.kind, live) for live in filter(None, [target.live(world)]))
        yield from Notes(world, target.namespace, target.kind.name, target.name).marked(intent.entry)


def unfinished(world: World, intents: Sequence[Intent]) -> dict[Entry, str]:
    """The moves and rotations that are under way."""
    items = (item for subject in subjects_of(intents) for item in subject.inventory(world))
    return {item.entry: item.message for item in items if isinstance(item, Activity)}


def release(intents: Sequence[Intent], world: World) -> Iterator[Decision]:
    """`world` has the entries that stay."""
    if not intents:
        return
    gateways = [each for each in world.dropped_intents if each.section == "gateways"]
    theirs = replace(world, intents=[*world.intents, *intents, *gateways])
    first = {each.entry: each for subject in subjects_of(intents) for each in subject.let_go(intents, theirs)}
    busy = unfinished(theirs, intents)
    found = marked(theirs, intents)
    for intent in intents:
        entry = intent.entry
        if entry in busy:
            yield Decision(
                entry, Hold("Unfinished", busy[entry], "keep it in the stack until `pulumi up` has finished that")
            )
        elif user := _user_of(intent, world):
            yield Decision(entry, Hold("StillUsed", f"{user} uses it", f"release {user} too"))
        else:
            yield first.get(entry) or _unmark(intent, found[entry], world)


def _user_of(intent: Intent, world: World) -> Entry | None:
    users = (each for each in world.intents if isinstance(each, Consumer) and intent.section == "issuers")
    return next((each.entry for each in users if any(ref.made_by == intent.key for ref in each.issuer_refs())), None)


def _unmark(intent: Intent, found: Sequence[Marked], world: World) -> Decision:
    kept = subject_of(intent.section).keeps_marks
    writes: list[Write] = []
    for each in found:
        if each.is_scratch:
            writes.append(Delete(each.kind, each.obj))
        elif (each.kind not in kept or is_ours(each.obj, world.stack)) and (
            patch := unmark(each.kind, each.obj, world.stack)
        ):
            writes.append(patch)
    if writes:
        names = ", ".join(describe(write.obj) for write in writes)
        act = Act("Released", f"took certshift's marks off {names}", writes)
        return Decision(intent.entry, act, preview=f"will be released, and stay as it is. Its marks come off {names}.")
    return Decision(
        intent.entry, Done("Released", "It stays on the cluster, and is no longer this stack's.", "released")
    )
