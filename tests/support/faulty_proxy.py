"""A proxy on loopback that passes requests to a real API server, and spoils some of them."""

import json
import random
import socket
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx2 as httpx

from certshift.kube.client import Client
from certshift.kube.config import Target

FAULTS = ("409", "429", "503", "drop", "lost reply", "410", "expired token")


class FaultyProxy:
    """Spoils a `rate` of the requests with one of `faults`, or the next with those in `script`. Lists are paged."""

    def __init__(self, upstream_kubeconfig, folder, *, faults=(), rate=0.0, seed=0, page_size=2):
        self.upstream = Client(Target(str(upstream_kubeconfig)))
        self.faults, self.rate, self.page_size = faults, rate, page_size
        self.script = []
        self.injected = Counter()
        self.requests = []
        self.kubeconfig, self._token_file = folder / "proxied.yaml", folder / "token"
        self._random, self._lock = random.Random(seed), threading.Lock()
        self._watches = set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.socket.listen(128)
        self._server.proxy = self
        self._server.handle_error = lambda *_: None
        self.renew_token()
        config = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{self._server.server_port}"}}],
            "users": [{"name": "it", "user": {"tokenFile": str(self._token_file)}}],
        }
        self.kubeconfig.write_text(json.dumps(config))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        self.cut_watches()
        self.upstream.close()

    def renew_token(self):
        self.token = f"token-{self._random.random()}"
        fresh = self._token_file.with_suffix(".new")
        fresh.write_text(self.token)
        fresh.replace(self._token_file)

    def cut_watches(self):
        for connection in list(self._watches):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def choose(self, method, path, watch):
        write = method != "GET" and "selfsubject" not in path and not path.endswith("/events")
        unfit = {"409": not write, "lost reply": not write, "410": not watch}
        with self._lock:
            self.requests.append((method, path, watch))
            if self.script and not unfit.get(self.script[0]):
                fault = self.script.pop(0)
            else:
                # Writes and watches are few, so their own faults come first.
                unseen = [each for each in self.faults if unfit.get(each) is False and not self.injected[each]]
                fitting = [each for each in self.faults if not unfit.get(each)]
                chance = self._random.choice(fitting) if fitting and self._random.random() < self.rate else None
                fault = unseen[0] if unseen else chance
            self.injected[fault] += 1
            if fault == "expired token":
                self.renew_token()
            return fault


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle_any(self):
        proxy, target = self.server.proxy, urlsplit(self.path)
        query = dict(parse_qsl(target.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = proxy.choose(self.command, target.path, "watch" in query)
        if self.headers.get("Authorization") != f"Bearer {proxy.token}":
            return self.refuse(401)
        if fault in ("403", "409", "429", "503"):
            return self.refuse(int(fault), {"Retry-After": "1"} if fault == "429" else {})
        if fault == "410":
            return self.answer(200, b'{"type": "ERROR", "object": {"code": 410, "message": "too old"}}\n')
        self.close_connection = fault in ("drop", "lost reply") or "watch" in query
        if fault == "drop":
            return None
        query |= {"limit": str(proxy.page_size)} if "limit" in query else {}
        headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}
        request = {"params": query, "content": body, "headers": headers, "timeout": None}
        try:
            with proxy.upstream.borrow() as http, http.stream(self.command, target.path, **request) as response:
                if "watch" in query and response.is_success:
                    return self.stream(proxy, response)
                content = response.read()
        except (httpx.HTTPError, RuntimeError):
            self.close_connection = True
            return None
        return None if fault == "lost reply" else self.answer(response.status_code, content)

    do_GET = do_POST = do_PATCH = do_DELETE = handle_any

    def stream(self, proxy, response):
        proxy._watches.add(self.connection)
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            for chunk in response.iter_bytes():
                self.wfile.write(chunk)

    def refuse(self, code, headers=None):
        self.answer(code, json.dumps({"kind": "Status", "code": code, "message": f"injected {code}"}).encode(), headers)

    def answer(self, code, content, headers=None):
        self.send_response(code)
        for name, value in ({"Content-Length": str(len(content))} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
