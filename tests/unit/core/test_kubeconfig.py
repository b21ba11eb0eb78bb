"""What reaches a TLS server on loopback, for each way to write a kubeconfig."""

import base64
import json
import select
import socket
import socketserver
import ssl
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from lightkube import KubeConfig

from certshift.cli.lab import require_lab_extra
from certshift.errors import CertshiftError, ClusterError
from certshift.kube.client import Client
from certshift.kube.config import Target
from tests.support.authorities import issue

# Like the CAs of older clusters, these have no key identifiers.
CA = issue("cluster", ca=True)
SERVER, ALICE, BOB = issue("api", CA, hosts=["api.test"]), issue("alice", CA), issue("bob", CA)


def encoded(data):
    return base64.b64encode(data).decode()


CERTIFICATE = {"client-certificate-data": encoded(ALICE["tls.crt"]), "client-key-data": encoded(ALICE["tls.key"])}


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        seen = {name.lower(): self.headers.get_all(name) for name in self.headers}
        peer = self.connection.getpeercert()
        seen["peer"] = peer["subject"][0][0][1] if peer else None
        body = json.dumps(seen).encode()
        self.send_response(401 if self.path == f"/not/{seen['peer']}" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    pair = tmp_path_factory.mktemp("server") / "pair.pem"
    pair.write_bytes(SERVER["tls.crt"] + SERVER["tls.key"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair)
    context.load_verify_locations(cadata=CA["ca.crt"].decode())
    context.verify_mode = ssl.CERT_OPTIONAL
    server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with serving(server):
        yield server.server_port


@pytest.fixture
def kubeconfig(port, tmp_path):
    def write(user, cluster=None, current="it"):
        own = {"server": f"https://127.0.0.1:{port}", "tls-server-name": "api.test"}
        own |= {"certificate-authority-data": encoded(CA["ca.crt"])} | (cluster or {})
        misnamed = own | {"tls-server-name": "other.test"}
        config = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": current, "user": "it"}}],
            "clusters": [{"name": "it", "cluster": own}, {"name": "misnamed", "cluster": misnamed}],
            "users": [{"name": "it", "user": user}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return str(tmp_path / "config")

    return write


def seen(*target, **named):
    with closing(Client(Target(*target, **named), patience=0)) as client:
        return client.request("GET", "/version")


def plugin(script, **more):
    own = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "interactiveMode": "Never"}
    return {"exec": own | {"args": ["-Sc", f"import json, os, sys; {script}"]} | more}


def giving(**status):
    return f"print({json.dumps({'status': status})!r})"


def pair_of(files):
    return {"clientCertificateData": files["tls.crt"].decode(), "clientKeyData": files["tls.key"].decode()}


def oidc(expires):
    token = f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': expires}).encode()).decode().rstrip('=')}.c2ln"
    return {"auth-provider": {"name": "oidc", "config": {"id-token": token, "client-id": "a"}}}


def test_impersonation(kubeconfig):
    user = {"as": "deployer", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/scope": ["c", "d"]}}
    found = seen(kubeconfig(user | {"token": "t"}))
    assert {name: values for name, values in found.items() if name.startswith("impersonate-")} == {
        "impersonate-user": ["deployer"],
        "impersonate-uid": ["7"],
        "impersonate-group": ["a", "b"],
        "impersonate-extra-x.io%2fscope": ["c", "d"],
    }
    assert found["authorization"] == ["Bearer t"]


@pytest.mark.parametrize("user", [CERTIFICATE, plugin(giving(**pair_of(ALICE)))], ids=["in the file", "from a plugin"])
def test_a_certificate_is_presented_and_its_key_is_never_on_disk(kubeconfig, user, tmp_path, monkeypatch):
    scratch, loaded, load = tmp_path / "scratch", [], ssl.SSLContext.load_cert_chain
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def recording(context, file, **named):
        loaded.append(Path(file).read_text())
        load(context, file, **named)

    monkeypatch.setattr(ssl.SSLContext, "load_cert_chain", recording)
    assert seen(kubeconfig(user))["peer"] == "alice"
    [text] = loaded
    assert "BEGIN ENCRYPTED PRIVATE KEY" in text and "BEGIN PRIVATE KEY" not in text
    assert not list(scratch.iterdir())


def test_a_refused_certificate_is_replaced(kubeconfig, tmp_path):
    answer = tmp_path / "answer"
    answer.write_text(json.dumps({"status": pair_of(ALICE)}))
    with closing(Client(Target(kubeconfig(plugin(f"print(open({str(answer)!r}).read())"))))) as client:
        assert client.request("GET", "/")["peer"] == "alice"
        answer.write_text(json.dumps({"status": pair_of(BOB)}))
        assert client.request("GET", "/not/alice")["peer"] == "bob"


@pytest.mark.parametrize(("year", "runs"), [(2000, 2), (2999, 1)])
def test_a_prompt_is_shown_and_a_token_is_kept_until_it_expires(kubeconfig, capfd, year, runs):
    script = "sys.stderr.write('Log in.');" + giving(token="t", expirationTimestamp=f"{year}-01-01T00:00:00Z")
    with closing(Client(Target(kubeconfig(plugin(script))))) as client:
        assert [client.request("GET", "/")["authorization"] for _ in range(2)] == [["Bearer t"]] * 2
    assert capfd.readouterr().err.count("Log in.") == runs


def test_a_plugin_is_told_of_the_cluster_if_it_asks(kubeconfig, port):
    script = "print(json.dumps({'status': {'token': os.environ['KUBERNETES_EXEC_INFO']}}))"
    extensions = {"extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]}

    def told(**more):
        [header] = seen(kubeconfig(plugin(script, **more), extensions))["authorization"]
        return json.loads(header.removeprefix("Bearer "))["spec"]

    assert told() == {"interactive": False}
    assert told(provideClusterInfo=True)["cluster"] == {
        "server": f"https://127.0.0.1:{port}",
        "tls-server-name": "api.test",
        "certificate-authority-data": encoded(CA["ca.crt"]),
        "config": {"audience": "a"},
    }


def test_a_socks_proxy_is_used(kubeconfig, port):
    asked = []

    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            near = self.request
            near.recv(3, socket.MSG_WAITALL)
            near.sendall(b"\5\0")
            asked.append(int.from_bytes(near.recv(10, socket.MSG_WAITALL)[-2:]))
            near.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", port)) as far:
                while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if source is near else near).sendall(data)

    with serving(socketserver.TCPServer(("127.0.0.1", 0), Socks)) as proxy:
        cluster = {"proxy-url": f"socks5://127.0.0.1:{proxy.server_address[1]}"}
        assert seen(kubeconfig(CERTIFICATE, cluster))["peer"] == "alice"
    assert asked == [port]


def test_an_id_token_is_the_bearer_token(kubeconfig):
    user = oidc(time.time() + 600)
    assert seen(kubeconfig(user))["authorization"] == [f"Bearer {user['auth-provider']['config']['id-token']}"]


def test_an_empty_value_is_none(kubeconfig):
    empty = {"token": "", "tokenFile": "", "as": "", "client-key": "", "username": None}
    found = seen(kubeconfig(CERTIFICATE | empty, {"proxy-url": "", "certificate-authority": ""}))
    assert found["peer"] == "alice" and not found.keys() & {"authorization", "impersonate-user"}
    assert seen(kubeconfig(plugin(giving(token="t"), env=None) | empty))["authorization"] == ["Bearer t"]


def test_another_cluster_than_the_context_s_is_chosen_and_each_is_verified(kubeconfig):
    file = kubeconfig(CERTIFICATE, current="misnamed")
    assert seen(file, cluster="it")["peer"] == "alice"
    with pytest.raises(ClusterError, match=r"not valid for 'other\.test'"):
        seen(file)
    with pytest.raises(ClusterError, match="no cluster 'absent'"):
        seen(file, cluster="absent")
    with pytest.raises(ClusterError, match="certificate verify failed"):
        seen(kubeconfig({}, {"certificate-authority-data": encoded(issue("other", ca=True)["ca.crt"])}))


def test_a_pod_uses_its_service_account(port, tmp_path, monkeypatch):
    for name, content in {"token": b"t", "namespace": b"a", "ca.crt": CA["ca.crt"]}.items():
        (tmp_path / name).write_bytes(content)
    for name, value in {"HOME": tmp_path, "KUBECONFIG": "", "KUBERNETES_SERVICE_HOST": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))
    mounted = KubeConfig.from_service_account(tmp_path)
    monkeypatch.setattr(KubeConfig, "from_service_account", lambda: mounted)
    with closing(Client().http) as http:
        assert http.get("/", extensions={"sni_hostname": "api.test"}).json()["authorization"] == ["Bearer t"]


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"as-group": ["a"]}, "unknown key 'as-group'"),
        (plugin("", timeout=1), "unknown key 'timeout'"),
        ({"as-groups": ["a"]}, "as-groups without as"),
        ({"as": "a", "as-groups": "b"}, "must be a list"),
        ({"auth-provider": {"name": "gcp"}}, "auth-provider gcp"),
        (oidc(1), "id-token .* has expired"),
        (CERTIFICATE | {"client-key-data": encoded(b"hunter2")}, "private key is missing, damaged"),
        (plugin("", command="no-such-plugin", installHint="Ask IT."), r"no-such-plugin was not found\. Ask IT\."),
        (plugin("print('hunter2')"), "the plugin .* printed no valid ExecCredential"),
        (plugin(giving()), "neither a token nor a certificate"),
        (plugin(giving(**pair_of(ALICE) | {"clientKeyData": "hunter2"})), "a key that cannot be used"),
        (plugin("sys.exit(3)"), "the plugin .* exit code 3"),
        (plugin("", interactiveMode="Always"), "no terminal"),
    ],
)
def test_a_fault_is_named_and_no_credential_is_quoted(kubeconfig, user, message):
    with pytest.raises(ClusterError, match=message) as refusal:
        seen(kubeconfig(user))
    assert "hunter2" not in str(refusal.value)


def test_the_lab_is_refused_before_it_imports_what_windows_lacks(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(CertshiftError, match="needs Linux"):
        require_lab_extra()
