"""`certshift check` on 5,000 manifests, beside only loading them with libyaml."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measure import Row

APPS = 1250
ROUNDS = 5
TARGET = 3.0
LOAD = "import sys, yaml; assert len(list(yaml.load_all(open(sys.argv[1], 'rb'), yaml.CSafeLoader))) == 5000"
GATEWAY_API = "gateway.networking.k8s.io/v1"


def manifests(number: int) -> Iterator[dict[str, Any]]:
    """Four that refer to each other. One app in fifty has a weak key."""
    host = f"app-{number}.example.com"
    key = {"algorithm": "RSA", "size": 2048 if number % 50 else 1024}
    issuer = {"kind": "ClusterIssuer", "name": "corp"}
    tls = {"mode": "Terminate", "certificateRefs": [{"kind": "Secret", "name": "web"}]}
    listener = {"name": "https", "protocol": "HTTPS", "port": 443, "hostname": host, "tls": tls}
    parent = {"kind": "ListenerSet", "name": "web", "sectionName": "https"}
    backend = {"backendRefs": [{"name": "web", "port": 80}]}
    certificate = {"secretName": "web", "dnsNames": [host], "duration": "2160h", "privateKey": key, "issuerRef": issuer}
    for api_version, kind, spec in (
        ("cert-manager.io/v1", "Certificate", certificate),
        (GATEWAY_API, "ListenerSet", {"parentRef": {"name": "shared", "namespace": "edge"}, "listeners": [listener]}),
        (GATEWAY_API, "HTTPRoute", {"parentRefs": [parent], "hostnames": [host], "rules": [backend]}),
        ("v1", "Service", {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}),
    ):
        metadata = {"name": "web", "namespace": f"app-{number}", "labels": {"app": "web"}}
        yield {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def cpu_seconds(*command: str, code: int = 0) -> tuple[float, bytes]:
    """Of a whole process, start-up included. Unlike wall time, it holds on a busy machine."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    assert done.returncode == code, f"{command[0]} ended with code {done.returncode}"
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.stdout


def rows() -> list[Row]:
    certshift = str(Path(sys.executable).with_name("certshift"))
    loads, checks = [], []
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.dump_all((each for number in range(APPS) for each in manifests(number)), file, yaml.CSafeDumper)
        file.flush()
        for _ in range(ROUNDS):
            loads.append(cpu_seconds(sys.executable, "-c", LOAD, file.name)[0])
            seconds, output = cpu_seconds(certshift, "check", "--output", "json", file.name, code=1)
            assert len(json.loads(output)["findings"]) == APPS // 50
            checks.append(seconds)
    work = f"`check` on {4 * APPS:,} manifests, beside loading them with libyaml"
    return [Row(work, statistics.median(checks), statistics.median(loads), TARGET, "s of CPU")]
