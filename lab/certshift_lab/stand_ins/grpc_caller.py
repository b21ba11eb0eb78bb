"""One gRPC call on a new connection, for stand-ins and tests. It shares no code with the product's probe."""

from collections.abc import Mapping

import grpc


def call(address: str, method: str, name: str, files: Mapping[str, bytes] | None, request: bytes = b"") -> str:
    """The status code's name. Without `files` the call is plaintext, and with only `ca.crt` it has no certificate."""
    options: list[tuple[str, object]] = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    if files is None:
        channel = grpc.insecure_channel(address, options)
    else:
        credentials = grpc.ssl_channel_credentials(files["ca.crt"], files.get("tls.key"), files.get("tls.crt"))
        channel = grpc.secure_channel(address, credentials, [*options, ("grpc.ssl_target_name_override", name)])
    with channel:
        try:
            channel.unary_unary(method)(request, timeout=30)
        except grpc.RpcError as error:
            return str(error.code().name)
    return "OK"


def answers(address: str, method: str, name: str, files: Mapping[str, bytes] | None) -> bool:
    return call(address, method, name, files) == "OK"
