"""From the values of a stack file to its model, with includes merged in."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from certshift.errors import InputError
from certshift.stack.model import StackFile


def build_stack(values: dict[str, Any], project: Path) -> StackFile:
    """`values` are the `certshift:` keys without their prefix. Raises one InputError with every mistake."""
    merged, problems = dict(values), []
    for pattern in values.get("include") or []:
        paths = sorted(project.glob(pattern))
        if not paths:
            problems.append(f"include: {pattern!r} matches no file")
        for path in paths:
            for section, entries in (yaml.safe_load(path.read_bytes()) or {}).items():
                earlier = merged.get(section) or {}
                problems += [f"{path}: {section}.{key} is given twice" for key in entries if key in earlier]
                merged[section] = earlier | entries
    try:
        stack = StackFile.model_validate(merged)
    except ValidationError as error:
        problems += [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
    if problems:
        raise InputError(*problems)
    return stack
