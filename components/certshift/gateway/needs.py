"""The CRDs and permissions that an app takes."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.spec.kinds import GATEWAY, GRPC_ROUTE, HTTP_ROUTE, LISTENER_SET, REFERENCE_GRANT
from certshift.kube.kinds import EVENT, SECRET
from certshift.pki.issuers import issuer_needs
from certshift.planning import READ, WRITE, Need, World


def app_needs(app: AppIntent, world: World) -> Iterator[Need]:
    """What the stack file alone shows. `found_needs` adds what depends on the cluster."""
    home = app.spec.namespace
    yield from (Need(kind, READ) for kind in (GATEWAY, LISTENER_SET, HTTP_ROUTE, REFERENCE_GRANT))
    if world.cluster.serves(GRPC_ROUTE):
        yield Need(GRPC_ROUTE, READ)
    yield Need(LISTENER_SET, WRITE, home)
    yield Need(HTTP_ROUTE, WRITE if app.spec.service else ("patch",), home)
    yield Need(EVENT, ("create",), home)
    yield Need(SECRET, READ, app.secret[0])
    yield Need(SECRET, READ, app.gateway_namespace)
    if app.secret[0] != home:
        yield Need(REFERENCE_GRANT, WRITE, app.secret[0])
    if app.issuer:
        yield from issuer_needs(app.issuer, home, world)
        yield from (Need(kind, WRITE, home) for kind in (CERTIFICATE, SECRET))
