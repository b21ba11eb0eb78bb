"""Hosts come from Traefik's ingress-nginx provider, and from a real nginx where Traefik is no judge of it."""

import base64
import http.client
import json
import re
import socket
import ssl
from contextlib import ExitStack, closing, suppress

import pytest
import yaml

from certshift_lab import ingress
from certshift_lab.demos import ingress as demo
from certshift_lab.manifests import SECRET, deny_all, manifest
from certshift_lab.waiting import until
from tests.support.echo import echo_service
from tests.support.ingresses import sha
from tests.support.scene import Scene, outcomes

# As ingress-nginx would configure nginx for the Ingresses of `old_side`.
NGINX = r"""
ssl_certificate tls.crt; ssl_certificate_key tls.key;
map $http_upgrade $upgrading { default upgrade; '' ''; }
add_header Strict-Transport-Security 'max-age=31536000; includeSubDomains' always;
proxy_http_version 1.1;
proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Host $http_host;
proxy_set_header X-Real-IP $remote_addr; proxy_set_header X-Forwarded-For $remote_addr;
proxy_set_header X-Forwarded-Proto $scheme; proxy_set_header Proxy '';
proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $upgrading;
server {
  listen ADDRESS:80;
  location /old { return 301 https://new.test/here; }
  location / { return 308 https://$host$request_uri; }
}
server {
  listen ADDRESS:443 ssl; server_name plain.lab.test;
  location /dir/ { proxy_pass http://API; }
  location = /api { proxy_pass http://API; }
  location /api/ { proxy_pass http://API; }
  location = /exact { proxy_pass http://API; }
  location = /old { return 301 https://new.test/here; }
  location /old/ { return 301 https://new.test/here; }
  location / { proxy_pass http://WEB; }
}
server {
  listen ADDRESS:443 ssl; server_name regex.lab.test; client_max_body_size 64m;
  location ~* "^/strip(/|$)(.*)" { rewrite "(?i)/strip(/|$)(.*)" /$2 break; proxy_pass http://API; }
  location ~* "^/v1/longer/" { proxy_pass http://WEB; }
  location ~* "^/v1/longer" { proxy_pass http://WEB; }
  location ~* "^/v[0-9]" { proxy_pass http://API; }
  location ~* "^/ex" { proxy_pass http://WEB; }
  location ~* "^/" { return 404; }
}
server {
  listen ADDRESS:443 ssl; server_name guarded.lab.test;
  location = /office { allow 192.0.2.0/24; deny all; proxy_pass http://WEB; }
  location /office/ { allow 192.0.2.0/24; deny all; proxy_pass http://WEB; }
  location = /banned { deny 198.18.0.0/15; proxy_pass http://WEB; }
  location /banned/ { deny 198.18.0.0/15; proxy_pass http://WEB; }
  location = /staff { auth_basic staff; auth_basic_user_file users; proxy_pass http://WEB; }
  location /staff/ { auth_basic staff; auth_basic_user_file users; proxy_pass http://WEB; }
  location / { proxy_pass http://WEB; }
}
server {
  listen ADDRESS:443 ssl; server_name sso.lab.test;
  location = /_auth { internal; proxy_set_header X-Original-URL $scheme://$http_host$request_uri;
                      proxy_pass http://API/check; }
  location @in { return 302 https://login.test/start?rd=https://$http_host$request_uri; }
  location / { auth_request /_auth; auth_request_set $user $upstream_http_x_user; error_page 401 = @in;
               proxy_set_header X-User $user; proxy_pass http://WEB; }
}
server {
  listen ADDRESS:443 ssl; server_name mtls.lab.test; ssl_client_certificate ca.crt; ssl_verify_client on;
  location / { proxy_pass http://WEB; }
}
server { listen ADDRESS:443 ssl; server_name hidden.lab.test; location / { deny all; } }
"""
HOSTS = ("plain", "regex", "guarded", "sso", "mtls", "hidden", "rest")
FORGED = {"x-forwarded-for": "192.0.2.1", "x-real-ip": "192.0.2.1", "x-forwarded-host": "evil.test", "proxy": "evil"}
ANN = {"authorization": "Basic " + base64.b64encode(b"ann:right").decode()}
WRONG = {"authorization": "Basic " + base64.b64encode(b"ann:wrong").decode()}
WEBSOCKET = {"upgrade": "websocket", "connection": "upgrade"}


def old_side(site, home, other):
    """The Ingresses, with the Secrets that they name."""
    signin = {"auth-signin": "https://login.test/start", "auth-response-headers": "X-User"}
    listed = [
        ("plain", home, {"/": "web", "/api": "api", "/dir/": "api", "=/exact": "api"}, {"enable-cors": "true"}),
        ("plain", home, {"/old": "web"}, {"permanent-redirect": "https://new.test/here"}),
        ("regex", home, {"/v[0-9]": "api"}, {"use-regex": "true", "proxy-body-size": "64m"}),
        ("regex", home, {"/strip(/|$)(.*)": "api"}, {"rewrite-target": "/$2"}),
        ("regex", home, {"/v1/longer": "web", "=/ex": "web"}, {"proxy-read-timeout": "1", "proxy-send-timeout": "1"}),
        ("guarded", home, {"/": "web"}, {}),
        ("guarded", home, {"/office": "web"}, {"whitelist-source-range": "192.0.2.0/24"}),
        ("guarded", other, {"/banned": "web"}, {"denylist-source-range": "198.18.0.0/15"}),
        ("guarded", home, {"/staff": "web"}, {"auth-type": "basic", "auth-secret": "users"}),
        ("sso", home, {"/": "web"}, {"auth-url": f"http://api.{other}.svc/check"} | signin),
        ("sso", other, {"/": "api"}, {"canary": "true", "canary-by-header": "x-beta", "canary-by-cookie": "beta"}),
        ("mtls", home, {"/": "web"}, {"auth-tls-secret": f"{home}/tls"}),
        ("rest", home, {"/sticky": "web"}, {"affinity": "cookie", "session-cookie-name": "seat"}),
        ("rest", home, {"/as/(.*)": "web"}, {"rewrite-target": "/$1", "upstream-vhost": "inner.test"}),
        ("rest", home, {"/grpc": "grpc"}, {"backend-protocol": "GRPC", "upstream-hash-by": "$http_x_user"}),
        ("rest", home, {"/tls": "tls"}, {"backend-protocol": "HTTPS"}),
        ("hidden", home, {"/": "web"}, {}),
    ]
    site.kube.apply(manifest(*SECRET, home, "users", stringData={"auth": f"ann:{sha('right').decode()}"}))
    for number, (host, namespace, paths, notes) in enumerate(listed):
        # Among Ingresses of one second, the last by name counts as the oldest.
        name = f"{host}-{99 - number}"
        site.kube.apply(ingress.ingress(namespace, name, f"{host}.lab.test", paths, notes, "tls" * (namespace == home)))
    return {host: f"{host}-{99 - number}" for number, (host, *_) in reversed(list(enumerate(listed)))}


def connect(lab, address, host, identity=None):
    context = ssl.create_default_context(cafile=lab.ca_file)
    if identity:
        context.load_cert_chain(*identity)
    connection = http.client.HTTPConnection(f"{host}.lab.test")
    connection.sock = context.wrap_socket(socket.create_connection((address, 443), 30), server_hostname=connection.host)
    return connection


def ask(lab, address, host, path, headers=None, method="GET", body=None, identity=None):
    """The status and the headers of the reply, and the request as a backend got it."""
    with closing(connect(lab, address, host, identity)) as connection:
        with suppress(
            BrokenPipeError, ConnectionResetError, ssl.SSLEOFError
        ):  # A refusal may come before the body ends.
            connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        seen = json.loads(reply.read()) if reply.status == 200 and method != "OPTIONS" else {}
        return reply.status, {name.lower(): value for name, value in reply.getheaders()}, seen


def gist(status, headers, seen):
    return (
        status,
        headers.get("location", "").removeprefix("https://plain.lab.test"),
        seen.get("service"),
        seen.get("path"),
    )


def guards_come_later(lab, scene, home):
    """For the host `rest`, which is on both sides and has had no guard."""
    site, host = scene.site, "rest.lab.test"
    scene.gateway["drainTime"] = "3s"
    digest = ingress.ingress(home, "rest-digest", host, {"/sticky/in": "api"}, {"auth-type": "digest"})
    site.kube.apply(digest)
    assert outcomes(scene.up())["rest"] == "NotConvertible"
    until(lambda: site.request(host, "/sticky/in").status == 500, "the guarded path to be closed")
    assert site.request(host, "/sticky").status == 200
    site.kube.delete(*ingress.INGRESS, home, "rest-digest")

    with closing(connect(lab, site.address, "rest")) as early:
        early.request("GET", "/sticky")
        assert early.getresponse().read()
        site.kube.apply(
            ingress.ingress(home, "rest-late", host, {"/late": "api"}, {"denylist-source-range": "0.0.0.0/0"})
        )
        assert outcomes(scene.up())["rest"] == "onBoth"
        until(lambda: site.request(host, "/late").status == 403, "the new path")
        until(lambda: site.request(host, "/sticky/in").status == 200, "the closed path to be given back")
        with suppress(OSError):
            early.request("GET", "/late")
            assert early.getresponse().status == 403


@pytest.mark.drain("1s")
def test_the_gateway_answers_as_a_real_nginx_does(lab, site, tmp_path):
    home, other = site.unique("home"), site.unique("other")
    with ExitStack() as stack:
        web, api, *_ = (
            stack.enter_context(echo_service(site, ns, name)) for ns in (home, other) for name in ("web", "api")
        )
        site.add_certificate("tls", "tls", *(f"{host}.lab.test" for host in HOSTS), namespace=home)
        for name, content in (site.kube.secret(home, "tls") | {"users": b"ann:" + sha("right")}).items():
            (tmp_path / name).write_bytes(content)
        old = stack.enter_context(ingress.nginx(lab, tmp_path, NGINX.replace("WEB", web).replace("API", api)))
        secure = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        secure.load_cert_chain(tmp_path / "tls.crt", tmp_path / "tls.key")
        stack.enter_context(echo_service(site, home, "tls", secure))
        stack.enter_context(ingress.records(tmp_path))(f"tls.{home}.svc.cluster.local", lab.host_address)
        site.add_backend(home, "grpc")
        wide = deny_all(site.namespace, "wide", "Gateway", site.name)
        wide["spec"]["authorization"]["defaultAction"] = "Allow"
        site.kube.apply(wide, *ingress.installation())
        scene, entry = Scene(site), {"gateway": "public", "namespace": home, "certificate": {"secretName": "tls"}}
        scene.gateway["probe"]["ingressAddress"] = old
        for host, name in old_side(site, home, other).items():
            scene.apps[host] = entry | {"hostname": f"{host}.lab.test", "fromIngress": name}
        scene.apps["rest"]["probe"] = {"statusOnly": True}
        before = scene.snapshot()

        reports = scene.up()
        assert outcomes(reports) == dict.fromkeys(HOSTS, "onBoth") | {"hidden": "WouldBeOpen"}, reports
        # Every path of the host is open, and the first request to show that closes it.
        shown = r"GET https://hidden\.lab\.test/\S*, the Ingress answers 403, and the Gateway answers 200"
        assert re.search(shown, reports["hidden"]["message"])
        until(lambda: ask(lab, site.address, "hidden", "/")[0] == 500, "the open host to be closed again")

        def both(*request, **options):
            return [ask(lab, address, *request, **options) for address in (old, site.address)]

        paths = {
            "plain": "/ /api /apix /API /api/x?q=1 /dir /dir/ /dirx /exact /exact/ /old/x /a%2Fb",
            "regex": "/v1/x /V1 /v12 /v1/longer /V1/LONGERx /EXtra /strip /STRIP/a/b?c=d /stripx /none",
            "guarded": "/office /office/x /officex //office /%6fffice /x/../office /x/%2e%2e/office /banned /staff",
        }
        requests = [(host, path) for host, listed in paths.items() for path in listed.split()]
        requests += [("guarded", "/office", FORGED), ("guarded", "/staff", ANN), ("guarded", "/staff", WRONG)]
        requests += [("guarded", "/office", WEBSOCKET), ("plain", "/", WEBSOCKET), ("sso", "/a", {"x-beta": "always"})]
        requests += [("sso", "/a"), ("sso", "/a", {"cookie": "user=ann", "x-original-url": "https://evil.test/"})]
        requests += [("plain", "/", {}, "POST", b"x" * size) for size in (2**20, 2**20 + 1)]
        requests += [
            ("regex", "/v1", {"content-length": str(2**26 + 1)}, "POST"),
            ("regex", "/v1", {}, "POST", b"x" * 2**21),
        ]
        answers = {repr(each)[:100]: [gist(*answer) for answer in both(*each)] for each in requests}
        assert {request: pair for request, pair in answers.items() if pair[0] != pair[1]} == {}
        assert {pair[0][0] for pair in answers.values()} == {101, 200, 301, 302, 401, 403, 404, 413}

        for _, replied, seen in both("plain", "/", FORGED | {"x_under": "1", "x-forwarded-proto": "http"}):
            got = seen["headers"]
            assert (got["x-forwarded-host"], got["x-forwarded-proto"]) == ("plain.lab.test", "https")
            assert got["x-real-ip"] == got["x-forwarded-for"] != "192.0.2.1"
            assert not got.keys() & {"x_under", "proxy"}
            assert replied["strict-transport-security"] == "max-age=31536000; includeSubDomains"
        for cookie, user in (("user=ann", "ann"), ("user=", None)):
            answers = both("sso", "/", {"cookie": cookie, "x-user": "root"})
            assert [seen["headers"].get("x-user") for *_, seen in answers] == [user, user]
        identity = tmp_path / "tls.crt", tmp_path / "tls.key"
        assert [status for status, *_ in both("mtls", "/", identity=identity)] == [200, 200]
        with pytest.raises(OSError):
            ask(lab, site.address, "mtls", "/")

        def new(*request, **options):
            return ask(lab, site.address, *request, **options)

        assert [gist(*new("plain", path))[2:] for path in ("/%61pi", "/x/../api")] == [("api", "/api")] * 2
        assert gist(*new("guarded", "/x%2F..%2Foffice"))[:2] == (307, "/office")
        assert new("sso", "/", {"cookie": "user=ann", "x-beta": "always"})[2]["service"] == "api"
        assert "authorization" not in new("guarded", "/staff", ANN)[2]["headers"]
        assert new("mtls", "/", identity=identity)[2]["headers"]["ssl-client-verify"] == "SUCCESS"
        preflight = new("plain", "/", {"origin": "https://a.test", "access-control-request-method": "PUT"}, "OPTIONS")[
            1
        ]
        assert ("access-control-allow-origin" in preflight, "access-control-allow-credentials" in preflight) == (
            True,
            False,
        )
        assert new("regex", "/ex/sleep/2")[0] in (408, 504)
        assert new("rest", "/sticky")[1]["set-cookie"].startswith("seat=")
        rewritten = new("rest", "/as/x")[2]
        assert (rewritten["path"], rewritten["headers"]["host"]) == ("/x", "inner.test")
        assert site.request("rest.lab.test", "/grpc").body == f"{home}/grpc"
        assert new("rest", "/tls")[2]["service"] == "tls"

        del scene.apps["hidden"]
        guards_come_later(lab, scene, home)
        scene.assert_at_rest()
        scene.destroy()
        assert scene.snapshot() == before


def test_the_demo_fails_no_request_and_lets_none_through(lab, tmp_path, capsys):
    assert demo.run(lab, tmp_path) == []
    exported = list(yaml.safe_load_all((tmp_path / "exported/apps/office.yaml").read_text()))
    routes = {each["metadata"]["name"] for each in exported if "backendRefs" in str(each["spec"].get("rules"))}
    guards = [each["spec"] for each in exported if each["kind"] == "SecurityPolicy"]
    assert {each["targetRefs"][0]["name"] for each in guards if "192.0.2.0/24" in str(each)} == routes != set()
    assert {"ListenerSet", "ClientTrafficPolicy"} <= {each["kind"] for each in exported}
    assert (
        "# Will be held (NotConvertible): On the Gateway, legacy.lab.test would lose limit-conn"
        in capsys.readouterr().out
    )
