"""Which edits restart a server, and whether it then finds its data on its volume."""

from collections.abc import Iterable, Mapping

from certshift.kube.objects import Obj

Settings = Mapping[str, str]
_DEFAULTS = {
    "save": "3600 1 300 100 60 10000",
    "appendonly": "no",
    "shutdown-on-sigterm": "default",
    "dir": "",
    "dbfilename": "dump.rdb",
    "appenddirname": "appendonlydir",
    "appendfilename": "appendonly.aof",
}
_LIVE_FIELDS = {"shards", "replicas", "users", "persistence", "podDisruptionBudget", "config"}
_LIVE_CONFIG = {"maxmemory", "maxmemory-policy", "maxclients"}
"""The operator applies these with CONFIG SET."""


def restarting_edits(before: Obj, after: Obj, *, reads_config: bool) -> list[str]:
    """The changed fields that reach the pods' template. One that is not known here is taken to."""
    found = [f"spec.{key}" for key in _changed(before, after) if key not in _LIVE_FIELDS]
    keys = _changed(before.get("config") or {}, after.get("config") or {}) if reads_config else []
    return found + [f"spec.config.{key}" for key in keys if key not in _LIVE_CONFIG]


def _changed(before: Obj, after: Obj) -> list[str]:
    return sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))


def read_settings(config_file: str, arguments: Iterable[str] = ()) -> Settings:
    """As the server reads them: keys in any case, the last value wins, and arguments come after the file."""
    text = config_file + "\n" + "".join(f"\n{word[2:]}" if word[:2] == "--" else f" {word}" for word in arguments)
    lines = (line.split(maxsplit=1) for line in text.splitlines() if line.strip())
    return _DEFAULTS | {key.lower(): "".join(value).strip().strip("\"'") for key, *value in lines}


def lost_on_disk(before: Settings, after: Settings) -> str:
    """Why a server that is stopped under `before` starts under `after` without all of its data, or nothing."""
    if after["appendonly"].lower() == "yes":
        if before["appendonly"].lower() != "yes":
            return "a server that first starts with appendonly ignores its snapshot"
        files = ["dir", "appenddirname", "appendfilename"]
    else:
        flags = before["shutdown-on-sigterm"].lower().split()
        if "nosave" in flags or not (before["save"] or "save" in flags):
            return "its servers save no snapshot when they stop"
        files = ["dir", "dbfilename"]
    return next((f"its servers would look under another {key}" for key in files if before[key] != after[key]), "")
