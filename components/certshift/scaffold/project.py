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
_ESSENTIAL = ("Pulumi.yaml", "__main__.py", "policies/PulumiPolicy.yaml", "policies/__main__.py")


def name_for(folder: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name).strip("-.")[:100] or "certshift"


def files(name: str, origin: Origin) -> dict[str, bytes]:
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot be a Pulumi project's name; use up to 100 letters, digits, `-`, `_` and `.`")
    templates = package_files("certshift.scaffold") / "templates"
    found = {path: (templates / template).read_bytes() for path, template in _TEMPLATES.items()}
    found["Pulumi.yaml"] = f"name: {json.dumps(name)}\n".encode() + found["Pulumi.yaml"]
    found["requirements.txt"] = f"{origin.requirement}\n".encode()
    found["stacks/.schema.json"] = f"{json.dumps(stack_schema(), indent=2)}\n".encode()
    if origin.archive:
        found[f"vendor/{origin.archive.name}"] = origin.archive.read_bytes()
    return found


def write(folder: Path, wanted: dict[str, bytes]) -> list[str]:
    """Returns the files that were there with other contents, and are kept. Writes nothing into another project."""
    try:
        present = [name for name in wanted if (folder / name).exists()]
        kept = [name for name in present if (folder / name).read_bytes() != wanted[name]]
        if taken := [name for name in kept if name in _ESSENTIAL]:
            raise InputError(f"{folder} already has its own {', '.join(taken)}; choose another folder")
        for name, content in wanted.items():
            if name not in present:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("xb") as stream:
                    stream.write(content)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    return kept
