"""Kubernetes's protocol for credential plugins. Python's clients hide a plugin's prompts, or leave its key on disk."""

import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
from collections.abc import Generator
from datetime import UTC, datetime

import httpx2 as httpx
from lightkube import ConfigError
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from certshift.kube.client_key import present
from certshift.kube.objects import Obj


class _Status(BaseModel):
    token: str = Field("", pattern=r"^[ -~]*$")
    certificate: bytes = Field(b"", alias="clientCertificateData")
    key: bytes = Field(b"", alias="clientKeyData")
    expires: AwareDatetime | None = Field(None, alias="expirationTimestamp")


class _ExecCredential(BaseModel):
    status: _Status


class ExecAuth(httpx.Auth):
    """Runs the plugin at the first request, and again when its token expires or is refused."""

    def __init__(self, plugin: Obj, cluster: Obj, context: ssl.SSLContext) -> None:
        self._plugin, self._cluster, self._context = plugin, cluster, context
        self._name = f"the plugin {plugin['command']}"
        self._status: _Status | None = None
        self._lock = threading.Lock()

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        status = None
        for _ in range(2):
            status = self._current(refused=status)
            if status.token:
                request.headers["Authorization"] = f"Bearer {status.token}"
            # Another certificate needs other connections, which `Client` opens after a 401.
            if (yield request).status_code != 401 or not status.token:
                return

    def _current(self, refused: _Status | None) -> _Status:
        with self._lock:
            held = self._status
            if held and held is not refused and not (held.token and held.expires and held.expires < datetime.now(UTC)):
                return held
            try:
                status = _ExecCredential.model_validate_json(self._run()).status
            except ValidationError:
                # The output may hold a credential, so it is not quoted.
                raise ConfigError(f"{self._name} printed no valid ExecCredential in JSON") from None
            if not (status.token or status.certificate):
                raise ConfigError(f"{self._name} gave neither a token nor a certificate")
            if status.certificate and held is None:
                try:
                    present(self._context, status.certificate, status.key)
                except (ValueError, ssl.SSLError):
                    raise ConfigError(f"{self._name} gave a certificate and a key that cannot be used") from None
            self._status = status
            return status

    def _run(self) -> bytes:
        plugin, mode = self._plugin, self._plugin.get("interactiveMode")
        interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
        if mode == "Always" and not interactive:
            raise ConfigError(f"{self._name} has interactiveMode: Always, and there is no terminal")
        if not (command := shutil.which(plugin["command"])):
            raise ConfigError(f"{self._name} was not found. {plugin.get('installHint', '')}".strip())
        spec = {"interactive": interactive} | ({"cluster": self._cluster} if plugin.get("provideClusterInfo") else {})
        info = json.dumps({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})
        env = os.environ | {each["name"]: each["value"] for each in plugin.get("env", [])}
        # Its stderr is ours, so that a prompt to log in is seen.
        done = subprocess.run(
            [command, *plugin.get("args", [])],
            env=env | {"KUBERNETES_EXEC_INFO": info},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=False,
        )
        if done.returncode:
            raise ConfigError(f"{self._name} failed with exit code {done.returncode}")
        return done.stdout
