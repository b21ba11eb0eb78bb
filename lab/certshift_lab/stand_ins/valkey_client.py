"""A Valkey client that never retries. It shares nothing with the product's probe."""

import socket
import ssl
from typing import Any, Self

PORT = 6379


class ReplyError(OSError):
    """The server answered with an error."""


def trusting(ca: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=ca.decode())
    return context


class Connection:
    """Plaintext without a context. Every failure is an OSError."""

    def __init__(
        self, address: str, context: ssl.SSLContext | None = None, server_name: str | None = None, timeout: float = 60
    ) -> None:
        self._socket = socket.create_connection((address, PORT), timeout)
        if context is not None:
            self._socket = context.wrap_socket(self._socket, server_hostname=server_name)
        self._replies = self._socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def call(self, *words: object) -> Any:
        encoded = [str(word).encode() for word in words]
        self._socket.sendall(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in encoded))
        return self._reply()

    def info(self, section: str) -> dict[str, str]:
        return dict(line.split(":", 1) for line in self.call("INFO", section).splitlines() if ":" in line)

    def _reply(self) -> Any:
        line = self._replies.readline().decode().rstrip("\r\n")
        match line[:1], line[1:]:
            case "+", text:
                return text
            case ":", number:
                return int(number)
            case "$", "-1":
                return None
            case "$", size:
                return self._replies.read(int(size) + 2)[:-2].decode()
            case "*", count:
                return [self._reply() for _ in range(int(count))]
            case "-", text:
                raise ReplyError(text)
        raise ConnectionError("the server closed the connection")
