"""What certshift says that a volume keeps, against a real server that is stopped as a pod is."""

import socket
import subprocess
from contextlib import suppress

import pytest

from certshift.valkey.persistence import lost_on_disk, read_settings
from certshift_lab import programs
from certshift_lab.processes import spawn
from certshift_lab.waiting import until

NO_SAVE, LOGGED = 'save ""\n', "appendonly yes\n"
SAME = ["", NO_SAVE, "save \n", "SAVE ''\n", f"{NO_SAVE}save 900 1\n", LOGGED, f"appendonly YES\n{NO_SAVE}"]
SAME += ["shutdown-on-sigterm nosave\n", f"shutdown-on-sigterm save\n{NO_SAVE}", "dbfilename other.rdb\n"]
EDITS = [("", LOGGED), (LOGGED, ""), (LOGGED + NO_SAVE, ""), ("", NO_SAVE), (NO_SAVE, "")]
EDITS += [("", "dbfilename other.rdb\n"), (LOGGED, f"{LOGGED}appenddirname other\n")]


def serve_one(command, folder, config, arguments):
    def reply():
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(folder / "s"))
            connection.sendall(command + b"\r\n")
            return (answer := connection.recv(100))[:1] != b"-" and answer

    (folder / "valkey.conf").write_text(f"{config}port 0\nunixsocket s\ndir {folder}\n")
    server_command = [programs.path("valkey-server"), folder / "valkey.conf", *arguments]
    with spawn(server_command, stdout=subprocess.DEVNULL) as server:
        try:
            return until(reply, "valkey-server")
        finally:
            server.terminate()


@pytest.mark.parametrize(
    ("before", "after", "arguments"),
    [*((each, each, []) for each in SAME), *((*each, []) for each in EDITS), ("", "", ["--save", ""])],
)
def test_the_data_is_there_after_a_restart_just_when_certshift_says_so(tmp_path_factory, before, after, arguments):
    folder = tmp_path_factory.mktemp("v")
    serve_one(b"SET key value", folder, before, arguments)
    kept = serve_one(b"DBSIZE", folder, after, arguments) == b":1\r\n"
    assert kept == (not lost_on_disk(read_settings(before, arguments), read_settings(after, arguments)))
