"""What the scenarios of operators share."""

import base64
import json
import textwrap
from collections.abc import Iterable

import yaml

from certshift_lab.kube import Object
from certshift_lab.operator_sites import Files
from certshift_lab.pulumi_cli import Project


def deploy(project: Project, config: Object, *flags: str) -> int:
    shown = {"config": {f"certshift:{key}": value for key, value in config.items()}}
    print(textwrap.indent(yaml.safe_dump(shown, sort_keys=False, default_flow_style=None, width=120), "   "))
    project.configure(config)
    return project.up(*flags, check=False).code


def has_key_in_state(project: Project, secrets: Iterable[Files]) -> bool:
    state = json.dumps(project.state())
    keys = [files["tls.key"] for files in secrets]
    return any(key.splitlines()[1].decode() in state or base64.b64encode(key).decode()[40:120] in state for key in keys)


def show_callers(accepted: list[str]) -> None:
    tried = "plaintext, no certificate, a foreign CA, an expired certificate and a wrong name"
    print(f"\nCalls with {tried}: {'ACCEPTED: ' + ', '.join(accepted) if accepted else 'all refused'}.")
