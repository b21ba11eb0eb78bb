"""`certshift status` on plain objects, and as a command against a real cluster."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from certshift.planning import Entry, World
from certshift.planning.inventory import Kept
from certshift.status.causes import Issuance
from certshift.status.judging import judge
from certshift.status.report import Thresholds
from tests.support import authorities
from tests.support.snapshot import Snapshot

HOST = "web.example.com"
ROOT = authorities.issue("root", ca=True, days=3650)
CA = authorities.issue("intermediate", ROOT, ca=True, days=1000)
LEAF = authorities.issue("web", CA, hosts=[HOST], days=98)
"""It lasts 100 days, of which two have passed."""


def stored(files=LEAF, name="web", namespace="app"):
    return authorities.secret(files, name, namespace)


def said(type_, status, reason="", message="", **more):
    return {"type": type_, "status": status, "reason": reason, "message": message, "observedGeneration": 1, **more}


def issued_object(kind, name, spec, *conditions, api_version="cert-manager.io/v1", status=None, **metadata):
    metadata = {"name": name, "namespace": "app", "generation": 1, **metadata}
    status = {"conditions": list(conditions), **(status or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def certificate(*conditions, **status):
    spec = {"secretName": "web", "issuerRef": {"name": "ca"}}
    return issued_object("Certificate", "web", spec, *conditions or [said("Ready", "True")], status=status)


def issuer(*conditions):
    return issued_object("Issuer", "ca", {"ca": {"secretName": "ca"}}, *conditions or [said("Ready", "True")])


def judged(*objects, day=0, sightings=(), thresholds=None, hidden=(), **kept):
    """The status of Secret app/web, this many days from now. Each sighting is its own probe."""
    world = World(Snapshot(objects, hidden=hidden), datetime.now(UTC) + timedelta(days=day))
    world.memory.results.update({each: [each] for each in sightings})
    item = Kept(Entry("apps", "web"), "serving", "app", "web", servers=sightings, **kept)
    return judge(item, Issuance(world), thresholds or Thresholds(), world)


def verdicts(status):
    return [(each.severity, each.reason) for each in status.findings]


def run_status(kubeconfig, stack_file, *flags):
    command = [Path(sys.executable).with_name("certshift"), "status", stack_file, "--kubeconfig", kubeconfig, *flags]
    done = subprocess.run(command, capture_output=True, text=True, cwd=stack_file.parent, timeout=120)
    assert "Traceback" not in done.stderr and "PRIVATE KEY" not in done.stdout, done.stderr
    return done


def write_stack(folder, config, stack="test"):
    path = folder / f"Pulumi.{stack}.yaml"
    path.write_text(json.dumps({"config": {f"certshift:{key}": value for key, value in config.items()}}))
    return path
