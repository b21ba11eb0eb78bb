"""Writing YAML as people write manifests: no aliases, no folded lines, and keys in the order given."""

import re
from typing import Any

import yaml

_WIDTH = 2**20


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


class _IndentingDumper(_Dumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    """Kubernetes reads `y` and `1e3` as other types than PyYAML does."""
    style = "|" if "\n" in text else '"' if re.fullmatch(r"[yYnN]|[-+.0-9][0-9a-fA-F_.oOxX+-]*", text) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(dict, lambda dumper, data: dumper.represent_dict(_name_first(data)))


def _name_first(data: dict[str, Any]) -> dict[str, Any]:
    return {"name": data["name"]} | data if "protocol" in data and "name" in data else data


def dump(value: Any, *, indent_lists: bool = True) -> str:
    dumper = _IndentingDumper if indent_lists else _Dumper
    return yaml.dump(value, Dumper=dumper, default_flow_style=False, sort_keys=False, width=_WIDTH)


def dump_inline(value: Any, style: str | None = None) -> str:
    """On one line, in a form that may also stand inside brackets."""
    text = yaml.dump(
        [value], Dumper=_Dumper, default_flow_style=True, default_style=style, sort_keys=False, width=_WIDTH
    )
    return text.strip()[1:-1]
