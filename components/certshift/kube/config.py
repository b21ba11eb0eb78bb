"""Choosing a cluster as kubectl does, and opening an HTTP client to it."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import httpx2 as httpx
import yaml
from lightkube import ConfigError, KubeConfig
from lightkube.config.client_adapter import user_auth, verify_cluster
from lightkube.config.kubeconfig import SingleConfig
from lightkube.config.models import User

from certshift.errors import ClusterError
from certshift.kube.objects import Obj

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Target:
    """Which cluster. Empty values mean `KUBECONFIG`, then `~/.kube/config`, then the pod's service account."""

    kubeconfig: str = field(default="", repr=False)
    """A path, or the text of a kubeconfig."""
    context: str = ""


def is_inline(kubeconfig: str) -> bool:
    return "\n" in kubeconfig.strip() or kubeconfig.lstrip().startswith("{")


def open_http(target: Target) -> tuple[httpx.Client, str]:
    """An authenticated client, and the TLS server name if the kubeconfig overrides it."""
    try:
        config, cluster = _select(target)
        user = config.user or User()
        http = httpx.Client(
            base_url=config.cluster.server,
            verify=verify_cluster(config.cluster, user, config.abs_file),
            auth=user_auth(user),
            proxy=cluster.get("proxy-url"),
            headers={"User-Agent": "certshift"},
            timeout=httpx.Timeout(30, connect=5),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
        )
    except (ConfigError, OSError, ValueError) as error:
        raise ClusterError(f"The kubeconfig cannot be used: {error}") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise ClusterError(f"The kubeconfig is malformed or lacks an entry: {error}") from None
    return http, cluster.get("tls-server-name", "")


def _select(target: Target) -> tuple[SingleConfig, Obj]:
    documents = _documents(target)
    if not documents:
        if "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise ConfigError("there is none; set KUBECONFIG or kubernetes:kubeconfig")
        in_cluster = KubeConfig.from_service_account().get()
        assert in_cluster is not None
        return in_cluster, {}
    # As in kubectl, the first file to define a name wins.
    named = {
        section: {entry["name"]: entry for document in reversed(documents) for entry in document.get(section) or []}
        for section in _SECTIONS
    }
    context = target.context or next(filter(None, (document.get("current-context") for document in documents)), None)
    config = KubeConfig.from_dict({section: list(entries.values()) for section, entries in named.items()}).get(context)
    assert config is not None
    return config, named["clusters"][config.context.cluster]["cluster"]


def _documents(target: Target) -> list[Obj]:
    if is_inline(target.kubeconfig):
        return [_parse(target.kubeconfig, "kubernetes:kubeconfig", Path.cwd())]
    named = target.kubeconfig or os.environ.get("KUBECONFIG", "")
    paths = [Path(part).expanduser() for part in (named or "~/.kube/config").split(os.pathsep) if part]
    found = [_parse(path.read_bytes(), str(path), path.parent) for path in paths if path.is_file()]
    if named and not found:
        raise ConfigError(f"{named} does not exist")
    return found


def _parse(text: str | bytes, origin: str, folder: Path) -> Obj:
    try:
        document: Obj = yaml.safe_load(text) or {}
    except yaml.YAMLError:
        # The parser's message quotes the line, which may hold a credential.
        raise ConfigError(f"{origin} is not valid YAML") from None
    for section, key in _SECTIONS.items():
        for entry in document.get(section) or []:
            body = entry[key] = entry.get(key) or {}
            body.update({name: str(folder / body[name]) for name in _FILE_KEYS if body.get(name)})
            if body.get("exec"):
                _adapt_exec(body["exec"], folder)
    return document


def _adapt_exec(plugin: Obj, folder: Path) -> None:
    """lightkube knows only the beta exec protocol. A plugin learns the real version from its environment."""
    info = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": False}}
    plugin["env"] = [*(plugin.get("env") or []), {"name": "KUBERNETES_EXEC_INFO", "value": json.dumps(info)}]
    plugin["apiVersion"] = "client.authentication.k8s.io/v1beta1"
    if os.sep in plugin["command"]:
        plugin["command"] = str(folder.absolute() / plugin["command"])
