"""The process that holds a lab: `daemon FOLDER ENVOY_GATEWAY_VERSION`, inside the lab's namespace.

It writes "ready" or an error to stdout. It ends when its stdin closes, unless it was first sent "keep", so a starter
that dies half-way takes the lab with it. Other processes in the namespace control it over XML-RPC.
"""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from xmlrpc.server import SimpleXMLRPCServer

from certshift_lab.addresses import CONTROL_PORT
from certshift_lab.cluster import Cluster
from certshift_lab.errors import LabError


class _ControlServer(ThreadingMixIn, SimpleXMLRPCServer):
    daemon_threads = True


def _end_with_starter(cluster: Cluster) -> None:
    if sys.stdin.readline() != "keep\n":
        cluster.stop()
        os._exit(0)


def main(folder: str, envoy_gateway_version: str) -> None:
    cluster = Cluster(Path(folder), envoy_gateway_version)
    threading.Thread(target=_end_with_starter, args=[cluster], daemon=True).start()
    control = _ControlServer(("127.0.0.1", CONTROL_PORT), logRequests=False, allow_none=True)
    try:
        cluster.start(lambda step: print(f"step {step}", flush=True))
    except LabError as error:
        print(error, flush=True)
        os._exit(1)
    methods: dict[str, Callable[..., Any]] = {
        "start": cluster.start_program,
        "stop": cluster.stop_program,
        "add_backend": cluster.backends.add,
        "envoy_addresses": cluster.kubelet.addresses,
    }
    for name, method in methods.items():
        control.register_function(method, name)
    print("ready", flush=True)
    control.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
