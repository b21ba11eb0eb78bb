"""Runs inside an unpacked release, and writes to FILE the records that its planners make on its simulated clusters.

The texts kept are the first to show each field, and each value of a closed field.
"""

import json
import sys
from pathlib import Path

import pytest

import certshift
from certshift.planning.records import Record

TESTS = [
    "tests/unit/pki/test_rotation.py",
    "tests/unit/etcd/test_rollouts.py",
    "tests/unit/temporal/test_planner.py::test_a_new_root_is_issued_from_the_top_down_and_the_restart_comes_last",
    "tests/unit/valkey/test_planner.py::test_a_renewal_is_reloaded_or_else_rolled",
    "tests/unit/valkey/test_planner.py::test_a_new_cluster_is_made_only_after_its_secret",
]
CLOSED = ("mask", "phase")
found: dict[str, list[str]] = {}
seen: set[str] = set()


def shown(value, path):
    if isinstance(value, dict):
        return {each for key, inner in value.items() for each in shown(inner, f"{path}.{key}")}
    if isinstance(value, list):
        return {each for inner in value for each in shown(inner, path)}
    return {f"{path}={value}" if path.endswith(CLOSED) or isinstance(value, bool) else path} if value != "" else set()


def collect():
    written = Record.annotations

    def annotations(record):
        [(key, text)] = written(record).items()
        if new := shown(json.loads(text), key) - seen:
            seen.update(new)
            found.setdefault(key, []).append(text)
        return {key: text}

    Record.annotations = annotations


def move_apps():
    from tests.support.envoy_model import NEW
    from tests.support.layouts import Layout, every_order

    every_order(NEW).stack().up()
    layout = Layout()
    for name in ("changed", "plain"):
        layout.app(name)
    stack = layout.stack()
    stack.up()
    stack.apps["changed"]["certificate"] = {"secretName": "changed-tls", "namespace": layout.home}
    stack.apps["plain"]["tls"] = "disabled"
    stack.up()

    stack = Layout().stack()
    stack.gateway.update(name="made", create={"className": "envoy-gateway"})
    stack.config["timeout"] = "1s"  # No simulated controller answers for a second Gateway.
    stack.up()


if __name__ == "__main__":
    assert Path(certshift.__file__).is_relative_to(Path.cwd()), "run it through tools.keep_release"
    collect()
    move_apps()
    assert pytest.main(["-q", "-p", "no:cacheprovider", *TESTS]) == 0
    Path(sys.argv[1]).write_text(json.dumps(found, indent=2, sort_keys=True) + "\n")
