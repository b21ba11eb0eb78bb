"""A draft as YAML. Text from the cluster stays text, in values and in comments."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence

import yaml

from certshift.adopt.draft import Draft
from certshift.files.mistakes import printable
from certshift.kube.objects import Obj
from certshift.planning import Entry
from certshift.stack.merge import PREFIX

_WIDTH = 120
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_./-]*(:[A-Za-z]+)?|([0-9]+[dhms])+")
_PEM = re.compile(r"-----BEGIN [\nA-Za-z0-9+/= -]+-----\n")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    """Pulumi reads more spellings as numbers and booleans than PyYAML does, such as `1e3` and `y`."""
    plain = _PLAIN.fullmatch(text) and text.lower() not in ("y", "n")
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if _PEM.fullmatch(text) else None if plain else '"'
    )


_Dumper.add_representer(str, _text)


def stack_file(draft: Draft, cluster: Obj, includes: Sequence[str] | None = None) -> str:
    """`cluster` has the `kubernetes:` keys. With `includes`, the apps are in those files."""
    lines = [*_comments(draft.heading, 0), "config:"]
    if settings := cluster | ({f"{PREFIX}include": list(includes)} if includes else {}):
        lines += _yaml(settings, 2)
    for section, entries in draft.sections.items():
        if entries and not (section == "apps" and includes):
            lines += [f"  {PREFIX}{section}:", *_entries(draft, section, entries, 4)]
    if draft.left_out:
        lines += ["", "# Left out:", *_comments(draft.left_out, 0, "- ")]
    return "\n".join([*lines, ""])


def include_files(draft: Draft) -> dict[str, str]:
    """By name, one file for each namespace's apps, since a namespace usually has one team."""
    by_namespace: dict[str, dict[str, Obj]] = defaultdict(dict)
    for key, entry in draft.sections["apps"].items():
        by_namespace[entry["namespace"]][key] = entry
    return {
        f"{namespace}.yaml": "\n".join(["apps:", *_entries(draft, "apps", entries, 2), ""])
        for namespace, entries in by_namespace.items()
    }


def _entries(draft: Draft, section: str, entries: dict[str, Obj], indent: int) -> list[str]:
    lines = []
    for key, entry in entries.items():
        lines += _comments(draft.remarks.get(Entry(section, key), ()), indent) + _yaml({key: entry}, indent)
    return lines


def _yaml(value: Obj, indent: int) -> list[str]:
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=2**16)
    return [" " * indent + line for line in text.splitlines()]


def _comments(sentences: Iterable[str], indent: int, bullet: str = "") -> list[str]:
    start = " " * indent + "# "
    wrapper = textwrap.TextWrapper(_WIDTH, start + bullet, start + "  ", break_long_words=False, break_on_hyphens=False)
    # YAML ends a comment at more characters than the line feed, and refuses control characters outright.
    return [line for sentence in sentences for line in wrapper.wrap(printable(" ".join(sentence.split())))]
