"""A scratch Pulumi project, driven through the real CLI with no account and no downloads."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from certshift_lab import processes, programs
from certshift_lab.api_server import ClusterAccess
from certshift_lab.errors import LabError
from certshift_lab.programs.pulumi_recipes import kubernetes_sdk_version
from certshift_lab.waiting import until

DEFAULT_PROGRAM = "import certshift\n\ncertshift.run()\n"
TIMEOUT_SECONDS = 900

_UNATTENDED = {"cancel": ["--yes"]} | {verb: ["--yes", "--skip-preview"] for verb in ("up", "refresh", "destroy")}


def pulumi_environment(folder: Path, kubeconfig: Path, version: str | None = None) -> dict[str, str]:
    """This process's variables, changed so that `pulumi` keeps all its files under `folder`."""
    (folder / "state").mkdir(parents=True, exist_ok=True)
    tools = [programs.path("pulumi", version).parent, Path(sys.executable).parent]
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")},
        "PATH": os.pathsep.join([*map(str, tools), os.environ.get("PATH", os.defpath)]),
        "KUBECONFIG": str(kubeconfig),
        "PULUMI_HOME": str(folder / "home"),
        "PULUMI_BACKEND_URL": f"file://{folder / 'state'}",
        "PULUMI_CONFIG_PASSPHRASE": "lab",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }


def add_kubernetes_plugin(folder: Path) -> None:
    """Put the plugin where the `pulumi` of `pulumi_environment(folder)` looks for the SDK's version."""
    plugin = programs.path("kubernetes-plugin")
    link = folder / "home/plugins" / f"resource-kubernetes-v{kubernetes_sdk_version()}" / plugin.name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(plugin)


@dataclass(frozen=True)
class Result:
    code: int
    output: str


class Run:
    """A running `pulumi`. It has a session of its own, by which all its descendants are found."""

    def __init__(self, command: processes.Command, echo: Callable[[str], None] | None = None, **options: Any) -> None:
        self._process = processes.spawn(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
        self.pid = self._process.pid
        self.output = ""
        self._result: Result | None = None
        self._reader = threading.Thread(target=self._read, args=[echo], daemon=True)
        self._reader.start()

    @property
    def running(self) -> bool:
        # The process is left unreaped, so that its id cannot pass to a stranger before kill().
        return self._result is None and os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def wait_for_output(self, text: str, timeout: float = TIMEOUT_SECONDS) -> None:
        until(lambda: text in self.output or not self._reader.is_alive(), f"pulumi to print {text!r}", timeout)
        if text not in self.output:
            raise LabError(f"pulumi ended without printing {text!r}:\n{self.output}")

    def wait(self, timeout: float = TIMEOUT_SECONDS) -> Result:
        try:
            until(lambda: not self.running, "pulumi to end", timeout)
        except LabError as error:
            raise LabError(f"{error}:\n{self.output}") from None
        finally:
            result = self.kill()
        return result

    def interrupt(self) -> None:
        """Press Ctrl-C once."""
        if self.running:
            os.killpg(self.pid, signal.SIGINT)

    def kill(self) -> Result:
        """Send SIGKILL to pulumi and all its descendants, and wait until they are gone."""
        if self._result is None:
            while members := live_members_of_session(self.pid):
                for pid in members:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            self._reader.join()
            self._result = Result(self._process.wait(), self.output)
        return self._result

    def _read(self, echo: Callable[[str], None] | None) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self.output += line
                if echo:
                    echo(line.rstrip("\n"))


def live_members_of_session(session: int) -> list[int]:
    members = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _parent, _group, its_session = stat.read_text().rpartition(")")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                members.append(int(stat.parent.name))
    return members


class Project:
    """A project named certshift with one stack, in `directory`, for the cluster of a Lab or an ApiServer.

    `version` picks the CLI. `echo` gets each line that pulumi prints. Change `env` to give it other variables.
    """

    def __init__(
        self,
        lab: ClusterAccess,
        directory: Path,
        program: str = DEFAULT_PROGRAM,
        *,
        version: str | None = None,
        stack: str = "lab",
        kubernetes_plugin: bool = False,
        echo: Callable[[str], None] | None = None,
        pulumi_folder: Path | None = None,
    ) -> None:
        self.directory = directory
        self.stack = stack
        self.stack_file = directory / f"Pulumi.{stack}.yaml"
        self.echo = echo
        pulumi_folder = pulumi_folder or directory / ".pulumi"
        self.env = pulumi_environment(pulumi_folder, lab.kubeconfig, version)
        self._pulumi = programs.path("pulumi", version)
        self._runs: list[Run] = []
        if kubernetes_plugin:
            add_kubernetes_plugin(pulumi_folder)
        directory.mkdir(parents=True, exist_ok=True)
        runtime = {"name": "python", "options": {"virtualenv": sys.prefix} if sys.prefix != sys.base_prefix else {}}
        (directory / "Pulumi.yaml").write_text(yaml.safe_dump({"name": "certshift", "runtime": runtime}))
        self.write_program(program)
        self._query("stack", "init", stack)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for run in self._runs:
            run.kill()

    def write_program(self, program: str) -> None:
        (self.directory / "__main__.py").write_text(program)

    def configure(self, config: Mapping[str, object]) -> None:
        """Replace the stack file's `config`. A key with no colon gets the prefix `certshift:`."""
        settings = yaml.safe_load(self.stack_file.read_text()) or {}
        named = {key if ":" in key else f"certshift:{key}": value for key, value in config.items()}
        # The trip through JSON turns paths into text, and leaves no YAML aliases.
        settings["config"] = json.loads(json.dumps(named, default=str))
        self.stack_file.write_text(yaml.safe_dump(settings, sort_keys=False))

    def start(self, *arguments: str) -> Run:
        """Start `pulumi ARGUMENTS...`. It asks no questions, and previews only when told to preview."""
        flags = [] if "--preview-only" in arguments else _UNATTENDED.get(arguments[0], [])
        command = [str(self._pulumi), "--non-interactive", "--color=never", arguments[0], *flags, *arguments[1:]]
        self._runs.append(Run(command, self.echo, cwd=self.directory, env=self.env))
        return self._runs[-1]

    def run(self, *arguments: str, check: bool = True, timeout: float = TIMEOUT_SECONDS) -> Result:
        result = self.start(*arguments).wait(timeout)
        if check and result.code != 0:
            raise LabError(f"pulumi {' '.join(arguments)} ended with code {result.code}:\n{result.output}")
        return result

    def up(self, *flags: str, check: bool = True) -> Result:
        return self.run("up", *flags, check=check)

    def preview(self, *flags: str, check: bool = True) -> Result:
        return self.run("preview", *flags, check=check)

    def refresh(self, *flags: str, check: bool = True) -> Result:
        return self.run("refresh", *flags, check=check)

    def destroy(self, *flags: str, check: bool = True) -> Result:
        return self.run("destroy", *flags, check=check)

    def cancel(self, *flags: str, check: bool = True) -> Result:
        return self.run("cancel", *flags, check=check)

    def outputs(self) -> dict[str, Any]:
        return dict(json.loads(self._query("stack", "output", "--json", "--show-secrets")))

    def state(self) -> dict[str, Any]:
        """The exported state with its secrets in the clear. The resources are at ["deployment"]["resources"]."""
        return dict(json.loads(self._query("stack", "export", "--show-secrets")))

    def _query(self, *arguments: str) -> str:
        command = [str(self._pulumi), "--non-interactive", *arguments]
        return processes.run(command, f"run pulumi {' '.join(arguments)}", cwd=self.directory, env=self.env)
