"""The files of a new project."""

import json
import re
from importlib.resources import files as package_files
from pathlib import Path

from certshift.errors import InputError
from certshift.scaffold.environment import Origin
from certshift.stack.schema import stack_schema

# Named so that neither Pulumi, git nor Python takes a template for the real thing.
_TEMPLATES = {
    "Pulumi.yaml": "project.yaml",
    "__main__.py": "program.py.txt",
    ".gitignore": "gitignore.txt",
    "policies/PulumiPolicy.yaml": "policy.yaml",
    "policies/__main__.py": "policy.py.txt",
    "stacks/Pulumi.dev.yaml": "stack.yaml",
    "stacks/policy.prod.json": "settings.json",
}
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,100}")
ESSENTIAL = ("Pulumi.yaml", "__main__.py", "policies/PulumiPolicy.yaml", "policies/__main__.py")
"""A folder with its own version of one of these is another project."""


def name_for(folder: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name).strip("-.")[:100] or "certshift"


def files(name: str, origin: Origin) -> dict[str, bytes]:
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot be a Pulumi project's name; use up to 100 letters, digits, `-`, `_` and `.`")
    templates = package_files("certshift.scaffold") / "templates"
    found = {path: (templates / template).read_bytes() for path, template in _TEMPLATES.items()}
    found["Pulumi.yaml"] = f"name: {json.dumps(name)}\n".encode() + found["Pulumi.yaml"]
    # Pulumi asks pip which plugins a program needs, and an environment made by uv has none.
    found["requirements.txt"] = f"{origin.requirement}\npip\n".encode()
    found["stacks/.schema.json"] = f"{json.dumps(stack_schema(), indent=2)}\n".encode()
    if origin.archive:
        found[f"vendor/{origin.archive.name}"] = origin.archive.read_bytes()
    return found
