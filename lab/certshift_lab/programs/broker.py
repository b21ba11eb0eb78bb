"""The lab has no route out, so a process outside it installs programs on request, over a Unix socket."""

import json
import os
import socket
import socketserver
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from certshift_lab.errors import LabError
from certshift_lab.programs.cache import cache_folder, install_all
from certshift_lab.programs.catalog import find
from certshift_lab.programs.recipes import Program

VARIABLE = "CERTSHIFT_LAB_INSTALLER"


class _Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        try:
            install_all([find(name, version) for name, version in json.loads(self.rfile.readline())])
        except LabError as error:
            self.wfile.write(str(error).encode())
        else:
            self.wfile.write(b"done")


@contextmanager
def serving() -> Iterator[dict[str, str]]:
    """Yield the variables that lead a child process here."""
    if VARIABLE in os.environ:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="certshift-") as folder:
        address = str(Path(folder) / "installer")
        with socketserver.ThreadingUnixStreamServer(address, _Handler) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            try:
                yield {VARIABLE: address, "CERTSHIFT_CACHE": str(cache_folder())}
            finally:
                server.shutdown()


def ask(programs: Sequence[Program]) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ[VARIABLE])
        connection.sendall(json.dumps([(program.name, program.version) for program in programs]).encode() + b"\n")
        with connection.makefile() as reader:
            answer = reader.read()
    if answer != "done":
        raise LabError(answer or "the installer outside the lab stopped")
