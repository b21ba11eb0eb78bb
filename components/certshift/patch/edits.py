"""From a change to a live object, to the fewest edits of the manifest that it came from.

A manifest leaves out what the API server fills in, may have Flux's `${VARIABLES}`, and may have the change already.
"""

import copy
import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from certshift.errors import CertshiftError
from certshift.files.mistakes import KeyPath
from certshift.kube.objects import Obj
from certshift.kube.writes import Patch
from certshift.planning.targets import merged

_VARIABLE = re.compile(r"\$\{[^}]*\}")
_BY_NAME = ("listeners", "parentRefs")
_FILLED_IN = ("matches", "annotations", "labels")
"""The live object has these without the manifest, so only what is new in them is written."""


class CannotEditError(CertshiftError):
    """Why a manifest is left as it is."""


@dataclass(frozen=True)
class Edit:
    """As in a JSON patch: `add` sets a key or inserts an item."""

    op: Literal["add", "remove"]
    path: KeyPath
    value: Any
    """What is added, or what was there."""


def ends_of(change: Patch) -> tuple[Obj, Obj]:
    """The parts of the object that the change touches, before and after it."""
    before = {key: change.obj.get(key) or {} for key in change.changes if key not in ("apiVersion", "kind")}
    return before, merged(before, {key: change.changes[key] for key in before})


def edits_for(written: Obj, change: Patch) -> tuple[list[Edit], Obj]:
    """The edits in order, and the manifest after them. None are needed if it has the change."""
    result: Obj = json.loads(json.dumps(written))  # Without the sharing that aliases make.
    return _mapping(result, *ends_of(change), ()), result


def fits(written: Any, live: Any) -> bool:
    """Whether the live value can have come from the written one."""
    if isinstance(written, dict):
        return isinstance(live, dict) and all(fits(item, live.get(key)) for key, item in written.items())
    if isinstance(written, list):
        return len(written) == len(live or []) and isinstance(live or [], list) and all(map(fits, written, live or []))
    if isinstance(written, str) and _VARIABLE.search(written) and live is not None:
        return re.fullmatch(".*".join(map(re.escape, _VARIABLE.split(written))), str(live)) is not None
    return bool(written is None or written == live)


def _mapping(written: Obj, old: Obj, new: Obj, path: KeyPath) -> list[Edit]:
    edits = []
    # Removals come last, since a block mapping that has lost its only key takes no new one.
    for key in (key for key in new | old if old.get(key) != new.get(key)):
        here, was, now, own = (*path, key), old.get(key), new.get(key), written.get(key)
        if own in (None, {}, []) and now not in (None, own):
            value = _only_new(was, now) if key in _FILLED_IN else now
            if key not in _FILLED_IN or value not in ({}, [{}]):
                written[key] = copy.deepcopy(value)
                edits.append(Edit("add", here, value))
        elif isinstance(own, dict | list) and own and (now is not None or key == "headers"):
            inner = _within(own, was or type(own)(), now or type(own)(), here)
            emptied = inner and own in ({}, [], [{}]) and key in (*_FILLED_IN, "headers")
            edits += [Edit("remove", here, written.pop(key))] if emptied else inner
        elif own is not None and not (now is not None and fits(own, now) and not _is_variable(own, was)):
            _require(fits(own, was), here)
            edits.append(Edit("remove", here, written.pop(key)) if now is None else Edit("add", here, now))
            written |= {} if now is None else {key: copy.deepcopy(now)}
    return edits


def _is_variable(written: Any, was: Any) -> bool:
    """It would fit any value, so it stands for the one that is live."""
    return isinstance(written, str) and was is not None and fits(written, was)


def _within(written: Any, old: Any, new: Any, path: KeyPath) -> list[Edit]:
    _require(type(written) is type(old) is type(new), path)
    if isinstance(written, dict):
        return _mapping(written, old, new, path)
    if len(old) == len(new) and path[-1] not in _BY_NAME and all(isinstance(each, dict) for each in (*old, *new)):
        _require(len(written) == len(old), path)
        pairs = enumerate(zip(written, old, new, strict=True))
        return [edit for index, each in pairs if each[1] != each[2] for edit in _within(*each, (*path, index))]
    return _items(written, old, new, path)


def _items(written: list[Any], old: list[Any], new: list[Any], path: KeyPath) -> list[Edit]:
    def find(item: Any) -> int | None:
        # One with a variable may fit several, so it is the one that is live, if any.
        own = (index for index, each in enumerate(written) if _same(each, item))
        others = [each for each in old if not _same(each, item)]
        return next((index for index in own if not any(_same(written[index], each) for each in others)), None)

    edits = []
    for position, item in enumerate(new):
        was = next((each for each in old if _same(each, item)), None)
        if was is None and find(item) is None:
            earlier = (index for each in new[:position] if (index := find(each)) is not None)
            index = max(earlier, default=-1) + 1
            written.insert(index, copy.deepcopy(item))
            edits.append(Edit("add", (*path, index), item))
        elif was not in (None, item):
            found = find(item)
            _require(found is not None, path)
            edits += _within(written[found or 0], was, item, (*path, found or 0))
    for item in old:
        if not any(_same(item, each) for each in new) and (found := find(item)) is not None:
            edits.append(Edit("remove", (*path, found), written.pop(found)))
    _require(all(any(_same(each, item) for item in new) or path[-1] == "listeners" for each in written), path)
    return edits


def _same(written: Any, live: Any) -> bool:
    """Whether two list items stand for one thing, whatever else they say."""
    if not (isinstance(written, dict) and isinstance(live, dict) and "name" in live):
        return fits(written, live)
    if any((key in written) != (key in live) for key in ("name", "sectionName", "port")):
        return False
    return all(fits(written.get(key), live[key]) for key in ("name", "sectionName", "kind", "namespace") if key in live)


def _only_new(old: Any, new: Any) -> Any:
    if isinstance(new, dict):
        return {key: item for key, item in new.items() if (old or {}).get(key) != item}
    return list(map(_only_new, old, new)) if old and len(old) == len(new) else new


def _require(agreed: bool, path: KeyPath) -> None:
    if not agreed:
        raise CannotEditError(f"its {'.'.join(map(str, path))} is not what the cluster has")
