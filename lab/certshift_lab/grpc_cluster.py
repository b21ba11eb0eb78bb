"""A cluster of real gRPC servers behind pod objects, and clients that call it without ever retrying."""

import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Self

import grpc

from certshift import ClientResolver, ClusterTarget, GrpcClient
from certshift_lab.api_server import ClusterAccess
from certshift_lab.grpc_server import HEALTH_CHECK, SERVING, Files, GrpcServer, mounted
from certshift_lab.kube import Object
from certshift_lab.load import Sample
from certshift_lab.stand_in_port_forward import StandInPortForward
from certshift_lab.waiting import until

_LONGEST_LOAD_SECONDS = 600
_PAUSE_SECONDS = 0.02


class GrpcCluster:
    """Its servers read what a `clusters` entry of the same name makes. Each has a loopback address of its own."""

    def __init__(self, lab: ClusterAccess, name: str = "orders", namespace: str | None = None) -> None:
        self.lab, self.kube, self.name = lab, lab.kube, name
        self.namespace = namespace or f"grpc-{uuid.uuid4().hex[:8]}"
        self.servers: list[GrpcServer] = []
        self.target = ClusterTarget(self.namespace, name)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self.kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
        self.forwarder = self._stack.enter_context(StandInPortForward(self.lab))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def entry(self, issuer: str) -> Object:
        return {"namespace": self.namespace, "issuer": issuer, "service": {"port": 443}}

    def files(self) -> Files:
        return mounted(self.kube, self.namespace, f"{self.name}-server-tls", f"{self.name}-ca-bundle")

    def client_files(self) -> Files:
        return mounted(self.kube, self.namespace, f"{self.name}-operator-client-tls", f"{self.name}-ca-bundle")

    def start(self, *delays: float | None, require_client_certificate: bool = True) -> None:
        """A server for each delay, after which changed files reach it. With None they never do."""
        for delay in delays:
            host, port = f"127.0.9.{len(self.servers) + 1}", self.servers[0].port if self.servers else 0
            server = GrpcServer(self.files(), host, port, require_client_certificate=require_client_certificate)
            self.servers.append(self._stack.enter_context(server))
            if delay is not None:
                server.follow(self.files, delay)
            self.forwarder.add_pod(self.namespace, f"{self.name}-{len(self.servers)}", host, {"app": self.name})
        ports = [{"port": 443, "targetPort": self.servers[0].port}]
        spec = {"clusterIP": "None", "selector": {"app": self.name}, "ports": ports}
        metadata = {"namespace": self.namespace, "name": self.name}
        self.kube.apply({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})

    def resolver(self, refresh: float = 0.5) -> ClientResolver:
        """The operator's side, which has loaded its first client."""
        resolver = self._stack.enter_context(ClientResolver(str(self.lab.kubeconfig), refresh=refresh))
        resolver.client(self.target)
        return resolver

    def accepts(self, files: Files, server: GrpcServer) -> bool:
        """Whether a client with this certificate and key gets a reply. It trusts what the server trusts."""
        assert server.files is not None
        tls = grpc.ssl_channel_credentials(server.files["ca.crt"], files["tls.key"], files["tls.crt"])
        options = [
            ("grpc.ssl_target_name_override", f"{self.name}.{self.namespace}.svc"),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", 0),
        ]
        with grpc.secure_channel(server.address, tls, options) as channel:
            return _failure(channel) is None

    def load(self, resolver: ClientResolver) -> "GrpcLoad":
        """To each server: calls on the resolver's channel, and calls on a new connection with its credentials."""

        def kept(address: str) -> str | None:
            return _failure(resolver.client(self.target).channel(address))

        def new(address: str) -> str | None:
            current = resolver.client(self.target)
            client = GrpcClient(current.server_name, current.credentials)
            try:
                return _failure(client.channel(address))
            finally:
                client.close()

        ways = {"kept channel": kept, "new connection": new}
        return GrpcLoad(
            {
                (f"{self.name}-{number}", way): partial(call, server.address)
                for number, server in enumerate(self.servers, 1)
                for way, call in ways.items()
            }
        )


class GrpcLoad:
    """One thread for each pair of a server and a way to call it. A call returns why it failed."""

    def __init__(self, calls: Mapping[tuple[str, str], Callable[[], str | None]]) -> None:
        self.timeline: list[Sample] = []
        self._calls = calls
        self._started = time.monotonic()
        self._stopped = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=[row], daemon=True) for row in calls]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        self.wait_for_round()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self.wait_for_round()
        finally:
            self._stopped.set()
            for thread in self._threads:
                thread.join()

    def __repr__(self) -> str:
        return f"{len(self.failures):,} of {len(self.timeline):,} calls failed"

    @property
    def failures(self) -> list[Sample]:
        return [sample for sample in self.timeline if sample.cause]

    def now(self) -> float:
        return time.monotonic() - self._started

    def wait_for_round(self) -> None:
        since = self.now()
        until(
            lambda: {(each.host, each.client) for each in self.timeline if each.time > since} == set(self._calls),
            "a call from every client",
        )

    def _run(self, row: tuple[str, str]) -> None:
        while not self._stopped.wait(_PAUSE_SECONDS) and (started := self.now()) < _LONGEST_LOAD_SECONDS:
            try:
                cause = self._calls[row]()
            except Exception as error:
                cause = repr(error)
            self.timeline.append(Sample(started, *row, cause))


def _failure(channel: grpc.Channel) -> str | None:
    try:
        reply = channel.unary_unary(HEALTH_CHECK)(b"", timeout=60)
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"
    return None if reply == SERVING else f"unexpected reply {reply!r}"
