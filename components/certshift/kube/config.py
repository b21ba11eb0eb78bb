"""Choosing a cluster as kubectl does, and opening an HTTP client to it."""

import base64
import json
import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import httpx2 as httpx
import yaml
from lightkube import ConfigError, KubeConfig
from lightkube.config.client_adapter import BearerAuth, user_auth
from lightkube.config.kubeconfig import SingleConfig
from lightkube.config.models import User

from certshift.errors import ClusterError
from certshift.kube.objects import Obj, dig

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TOLD_TO_PLUGINS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_HONOURED = {
    "context": {"cluster", "user", "namespace", "extensions"},
    "cluster": {*_TOLD_TO_PLUGINS, "certificate-authority", "certificate-authority-data", "extensions"},
    "user": {"token", "tokenFile", "username", "password", "exec", "auth-provider", "extensions"}
    | {"client-certificate", "client-certificate-data", "client-key", "client-key-data"}
    | {"as", "as-uid", "as-groups", "as-user-extra"},
    "exec": {"apiVersion", "command", "args", "env", "installHint", "provideClusterInfo", "interactiveMode"},
}


@dataclass(frozen=True)
class Target:
    """Which cluster. Empty values mean `KUBECONFIG`, then `~/.kube/config`, then the pod's service account."""

    kubeconfig: str = field(default="", repr=False)
    """A path, or the text of a kubeconfig."""
    context: str = ""
    cluster: str = ""
    """The kubeconfig's cluster to use in place of the context's own."""


def is_inline(kubeconfig: str) -> bool:
    return "\n" in kubeconfig.strip() or kubeconfig.lstrip().startswith("{")


def open_http(target: Target) -> httpx.Client:
    try:
        config, cluster, user = _select(target)
        authority = _pem(cluster, "certificate-authority")
        context = _tls_context(authority, config.cluster.insecure, user)
        plain = [("Accept-Encoding", "identity")] if cluster.get("disable-compression") else []
        headers = [("User-Agent", "certshift"), *plain, *_impersonation(user)]
        named = {"sni_hostname": cluster["tls-server-name"]} if "tls-server-name" in cluster else {}
        return httpx.Client(
            base_url=config.cluster.server,
            verify=context,
            auth=_auth(config.user or User(), user, _cluster_info(cluster, authority), context),
            proxy=cluster.get("proxy-url"),
            headers=httpx.Headers(headers, encoding="utf-8"),
            event_hooks={"request": [lambda request: request.extensions.update(named)]},
            timeout=httpx.Timeout(30, connect=5),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
        )
    except (ConfigError, OSError, ValueError) as error:
        raise ClusterError(f"The kubeconfig cannot be used: {error}") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise ClusterError(f"The kubeconfig is malformed or lacks an entry: {error}") from None


def _pem(entry: Obj, key: str) -> bytes:
    if data := entry.get(f"{key}-data"):
        return base64.b64decode(data)
    return Path(entry[key]).read_bytes() if key in entry else b""


def _tls_context(authority: bytes, insecure: bool, user: Obj) -> ssl.SSLContext:
    if authority:
        # Not the default context, which since Python 3.13 refuses the CAs of older clusters.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    else:
        context = httpx.create_ssl_context(verify=not insecure)
    if certificate := _pem(user, "client-certificate"):
        from certshift.kube.client_key import present

        present(context, certificate, _pem(user, "client-key"))
    return context


def _impersonation(user: Obj) -> list[tuple[str, str]]:
    if "as" not in user and (stray := [key for key in user if key.startswith("as-")]):
        raise ConfigError(f"its user has {stray[0]} without as")
    headers = [(name, user[key]) for key, name in (("as", "User"), ("as-uid", "Uid")) if key in user]
    for name, values in [
        ("Group", user.get("as-groups", [])),
        *((f"Extra-{quote(key, safe='')}", values) for key, values in user.get("as-user-extra", {}).items()),
    ]:
        if not isinstance(values, list):
            raise ConfigError("as-groups, and each value of as-user-extra, must be a list")
        headers += [(name, value) for value in values]
    return [(f"Impersonate-{name}", str(value)) for name, value in headers]


def _auth(parsed: User, user: Obj, cluster: Obj, context: ssl.SSLContext) -> httpx.Auth | None:
    if user.keys() & {"token", "tokenFile"}:
        return user_auth(parsed)
    if "auth-provider" in user:
        return BearerAuth(_id_token(user["auth-provider"]))
    if "username" in user:
        return httpx.BasicAuth(user["username"], user.get("password", ""))
    # As in kubectl, a certificate in the file makes the plugin needless.
    if "exec" in user and not user.keys() & {"client-certificate", "client-certificate-data"}:
        from certshift.kube.exec_plugin import ExecAuth

        return ExecAuth(user["exec"], cluster, context)
    return None


def _id_token(provider: Obj) -> str:
    """Renewing it may use up the refresh token, and so is left to kubectl, which writes the kubeconfig."""
    if provider["name"] != "oidc":
        raise ConfigError(f"kubectl has dropped the auth-provider {provider['name']}; use its exec plugin")
    token: str = dig(provider, "config", "id-token") or ""
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")) if token.count(".") == 2 else {}
    if claims.get("exp", 0) < time.time():
        raise ConfigError("the id-token of its auth-provider is missing or has expired; any kubectl command renews it")
    return token


def _cluster_info(cluster: Obj, authority: bytes) -> Obj:
    """What `provideClusterInfo` gives a plugin."""
    extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions", [])}
    return _without_empty(
        {key: cluster.get(key) for key in _TOLD_TO_PLUGINS}
        | {"certificate-authority-data": base64.b64encode(authority).decode()}
        | {"config": extensions.get("client.authentication.k8s.io/exec")}
    )


def _select(target: Target) -> tuple[SingleConfig, Obj, Obj]:
    """lightkube's reading, and the cluster and the user as written, with the keys that it drops."""
    documents = _documents(target)
    if not documents:
        if target.cluster or "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise ConfigError("there is none; set KUBECONFIG or kubernetes:kubeconfig")
        in_cluster = KubeConfig.from_service_account().get()
        assert in_cluster is not None
        authority = {"certificate-authority": in_cluster.cluster.certificate_auth}
        return in_cluster, authority, {"tokenFile": in_cluster.user and in_cluster.user.token_file}
    # As in kubectl, the first file to define a name wins.
    named = {
        section: {entry["name"]: entry for document in reversed(documents) for entry in document.get(section) or []}
        for section in _SECTIONS
    }
    context = target.context or next(filter(None, (document.get("current-context") for document in documents)), None)
    if target.cluster:
        if target.cluster not in named["clusters"]:
            raise ConfigError(f"it has no cluster {target.cluster!r}")
        for entry in named["contexts"].values():
            entry["context"]["cluster"] = target.cluster
    config = KubeConfig.from_dict({section: list(entries.values()) for section, entries in named.items()}).get(context)
    assert config is not None
    cluster = named["clusters"][config.context.cluster]["cluster"]
    user = named["users"][config.context.user]["user"] if config.context.user else {}
    used = {"context": named["contexts"][context]["context"], "cluster": cluster, "user": user}
    for kind, entry in (used | {"exec": user.get("exec", {})}).items():
        if unknown := sorted(entry.keys() - _HONOURED[kind]):
            raise ConfigError(f"the {kind} of the context {context!r} has the unknown key {unknown[0]!r}")
    return config, cluster, user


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
            body = entry[key] = _without_empty(entry.get(key) or {})
            body.update({name: str(folder / body[name]) for name in _FILE_KEYS if body.get(name)})
            if "exec" in body:
                plugin = body["exec"] = _without_empty(body["exec"])
                if os.sep in plugin["command"]:
                    plugin["command"] = str(folder.absolute() / plugin["command"])
    return document


def _without_empty(entry: Obj) -> Obj:
    """To kubectl an empty value is none."""
    return {key: value for key, value in entry.items() if value}
