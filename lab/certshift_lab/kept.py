"""A lab that stays up between commands: `certshift lab up`, `run` and `down`."""

import fcntl
import os
import select
import shutil
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from certshift_lab import namespace, processes, programs
from certshift_lab.errors import LabError
from certshift_lab.lab import VERSION_FILE, await_daemon, install_programs, start_daemon
from certshift_lab.pulumi_cli import add_kubernetes_plugin, pulumi_environment

FOLDER_VARIABLE = "CERTSHIFT_LAB_DIR"
# Set inside `certshift lab run`, to the running lab's files.
ATTACHED_VARIABLE = "CERTSHIFT_LAB"


def _identity(pid: int) -> str | None:
    """Tells a live process from any later one with the same id."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    state, start_time = fields[0], fields[19]
    return None if state == "Z" else f"{pid} {start_time} {Path('/proc/sys/kernel/random/boot_id').read_text()}"


class KeptLab:
    """The user may choose any folder, so the lab makes and deletes files only in its own subfolder."""

    def __init__(self) -> None:
        state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self.folder = Path(os.environ.get(FOLDER_VARIABLE) or state_home / "certshift").absolute()
        self.files = self.folder / "certshift-lab"
        self.project = self.files / "project"
        self._process_file = self.files / "process"
        self._ready_file = self.files / "ready"

    def up(self, envoy_gateway_version: str, *, kubernetes_plugin: bool = False, seed: bool = True) -> None:
        programs.find("envoy-gateway", envoy_gateway_version)
        self._require_outside()
        with self._lock():
            if self._pid():
                raise LabError(
                    f"a lab is already up in {self.folder}. Stop it with `certshift lab down`, "
                    f"or set {FOLDER_VARIABLE} to another folder for a second one"
                )
            namespace.require_support()
            extras = ["kubernetes-plugin"] if kubernetes_plugin else []
            install_programs(envoy_gateway_version, "pulumi", "kubectl", *extras)
            self._remove_files()
            self.files.mkdir(0o700)
            daemon = start_daemon(self.files, envoy_gateway_version, detached=True)
            try:
                self._process_file.write_text(_identity(daemon.pid) or "")
                await_daemon(daemon, self.files)
                if kubernetes_plugin:
                    add_kubernetes_plugin(self.files / "pulumi")
                if seed:
                    command = namespace.wrap(processes.module("certshift_lab.seed", self.files), join=daemon.pid)
                    processes.run(command, "make the Gateway and its apps")
                self._ready_file.touch()
                print("keep", file=daemon.stdin, flush=True)
            except BaseException:
                daemon.terminate()
                daemon.wait()
                raise

    def run(self, command: Sequence[str]) -> int:
        self._require_outside()
        pid = self._pid()
        if pid is None or not self._ready_file.exists():
            raise LabError(f"no lab is up in {self.folder}. Start one with `certshift lab up`")
        env = pulumi_environment(self.files / "pulumi", self.files / "kubeconfig")
        env["PATH"] = f"{programs.path('kubectl').parent}{os.pathsep}{env['PATH']}"
        env |= {ATTACHED_VARIABLE: str(self.files), "KUBECACHEDIR": str(self.files / "kubectl-cache")}
        # Nothing in the lab can reach a public host, so its own CA stands in for the system's roots.
        env["SSL_CERT_FILE"] = str(self.files / "ca.crt")
        return namespace.run(command, env, join=pid)

    def down(self) -> bool:
        """Stop the lab and delete its files. Returns whether one was up."""
        self._require_outside()
        if not self.files.exists():
            return False
        with self._lock():
            if pid := self._pid():
                with suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid)) as process:
                    signal.pidfd_send_signal(process.fileno(), signal.SIGTERM)
                    select.select([process], [], [])
            self._remove_files()
        return pid is not None

    def _pid(self) -> int | None:
        try:
            recorded = self._process_file.read_text()
            pid = int(recorded.partition(" ")[0])
        except (OSError, ValueError):
            return None
        return pid if _identity(pid) == recorded else None

    def _remove_files(self) -> None:
        if not self.files.exists():
            return
        if {entry.name for entry in self.files.iterdir()} - {"logs"} and not (self.files / VERSION_FILE).exists():
            raise LabError(f"{self.files} holds files that are not a lab's. Set {FOLDER_VARIABLE} to another folder")
        shutil.rmtree(self.files)

    def _require_outside(self) -> None:
        if ATTACHED_VARIABLE in os.environ:
            raise LabError("this command is already inside a lab. Leave `certshift lab run` first")

    @contextmanager
    def _lock(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = (self.folder / "certshift-lab.lock").open("w")
        except OSError as error:
            raise LabError(
                f"cannot write to {self.folder}: {error.strerror}. Set {FOLDER_VARIABLE} to another"
            ) from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LabError(f"another command is starting or stopping the lab in {self.folder}") from None
            yield
