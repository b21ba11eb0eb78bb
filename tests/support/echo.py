"""A backend that answers with the request as it got it, and an auth service beside it."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from certshift_lab import manifests


class _Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        status, extra = 200, {}
        if self.path == "/check":
            known = self.headers.get("cookie") in ("user=ann", "user=")
            status = 200 if known and self.headers["x-original-url"].startswith("https://sso.") else 401
            extra = {"x-user": "ann"} if self.headers.get("cookie") == "user=ann" else {}
        elif "/sleep/" in self.path:
            time.sleep(float(self.path.rpartition("/")[2]))
        elif self.headers.get("upgrade"):
            status, extra = 101, {"upgrade": "websocket", "connection": "upgrade"}
        headers = {name.lower(): ",".join(self.headers.get_all(name)) for name in self.headers}
        body = json.dumps({"service": self.server.name, "path": self.path, "headers": headers}).encode()
        self.send_response(status)
        for name, value in (extra if status == 101 else extra | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (status != 101))

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def echo_service(site, namespace, name, tls=None):
    """Yields its HOST:PORT. With TLS it is dialled by name, and so listens on the Service's own port."""
    with ThreadingHTTPServer((site.lab.host_address, 80 if tls else 0), _Echo) as server:
        server.name, server.handle_error = name, lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        service, endpoints = manifests.backend(site.add_namespace(namespace), name, site.lab.host_address)
        port = endpoints["ports"][0]["port"] = service["spec"]["ports"][0]["targetPort"] = server.server_port
        site.kube.apply(service, endpoints)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"{site.lab.host_address}:{port}"
        server.shutdown()
