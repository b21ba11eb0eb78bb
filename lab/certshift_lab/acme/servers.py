"""Pebble, Let's Encrypt's test server, and the two DNS servers that it can ask."""

import json
import socket
import ssl
from pathlib import Path

import httpx2

from certshift_lab import programs
from certshift_lab.credentials import Credentials
from certshift_lab.processes import Server
from certshift_lab.programs.debian import library_path

TEST_DNS, BIND = "127.0.0.1:8053", "127.0.0.1:8054"
BLOCKED = "blocked.lab.test"
"""Pebble refuses an order for this name, as a CA's policy might."""


def listens(address: str) -> bool:
    host, _, port = address.partition(":")
    with socket.socket() as attempt:
        return attempt.connect_ex((host, int(port))) == 0


def test_dns(gateway: str, logs: Path) -> Server:
    """Pebble's own DNS server, which gives the Gateway's address for every name."""
    off = [f"-{each}=" for each in ("defaultIPv6", "http01", "https01", "tlsalpn01", "doh")]
    flags = [f"-dnsserver={TEST_DNS}", f"-defaultIPv4={gateway}", "-management=127.0.0.1:8055", *off]
    server = Server("pebble-challtestsrv", [programs.path("pebble-challtestsrv"), *flags], logs)
    server.start()
    server.wait_until(lambda: listens(TEST_DNS))
    return server


def bind(zone: str, folder: Path, logs: Path) -> Server:
    """The authority for one zone, which takes RFC 2136 updates from this machine."""
    host, _, port = BIND.partition(":")
    (folder / "zone").write_text(f"$TTL 1\n@ SOA ns admin 1 60 60 600 1\n@ NS ns\nns A {host}\n")
    (folder / "named.conf").write_text(
        f"""options {{
            directory "{folder}"; pid-file none; session-keyfile none; recursion no; notify no; dnssec-validation no;
            listen-on port {port} {{ {host}; }}; listen-on-v6 {{ none; }};
        }};
        controls {{ }};
        zone "{zone}" {{ type primary; file "zone"; allow-update {{ {host}; }}; }};"""
    )
    named = programs.path("bind")
    flags = ["-g", "-n", "1", "-c", str(folder / "named.conf")]
    server = Server("bind", [named, *flags], logs, {"LD_LIBRARY_PATH": library_path(named)})
    server.start()
    server.wait_until(lambda: listens(BIND))
    return server


class Pebble:
    """Each start makes a new root. It validates every order afresh, so no earlier proof can hide a broken solver."""

    def __init__(self, name: str, port: int, dns: str, credentials: Credentials, logs: Path) -> None:
        self.directory = f"https://localhost:{port}/dir"
        management, config = f"127.0.0.1:{port + 1}", credentials.folder / f"{name}.json"
        settings = {
            "listenAddress": f"127.0.0.1:{port}",
            "managementListenAddress": management,
            "certificate": str(credentials.server_file),
            "privateKey": str(credentials.server_file),
            "httpPort": 80,
            "tlsPort": 443,
            "domainBlocklist": [BLOCKED],
            "retryAfter": {"authz": 1, "order": 1},
            "profiles": {"default": {"description": "90 days", "validityPeriod": 90 * 86400}},
        }
        config.write_text(json.dumps({"pebble": settings}))
        variables = {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0", "PEBBLE_AUTHZREUSE": "0"}
        self.server = Server(name, [programs.path("pebble"), f"-config={config}", f"-dnsserver={dns}"], logs, variables)
        self.server.log.unlink(missing_ok=True)
        self.server.start()
        self.server.wait_until(lambda: listens(management))
        trust = ssl.create_default_context(cafile=credentials.ca_file)
        self.root = httpx2.get(f"https://{management}/roots/0", verify=trust, trust_env=False).content

    @property
    def orders(self) -> int:
        """How many it has taken, by its own log."""
        return self.server.log.read_text().count("Added order ")
