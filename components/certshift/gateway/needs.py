"""The CRDs and permissions that a gateway or an app takes."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.spec.kinds import GATEWAY, GRPC_ROUTE, HTTP_ROUTE, LISTENER_SET, REFERENCE_GRANT
from certshift.gateway.spec.model import GatewaySpec
from certshift.ingress.kinds import DAEMON_SET, INGRESS, INGRESS_CLASS
from certshift.kube.kinds import CONFIG_MAP, DEPLOYMENT, EVENT, NAMESPACE, SECRET, SERVICE
from certshift.pki.certificates import reissue_need
from certshift.pki.issuers import issuer_needs
from certshift.planning import READ, WRITE, Need, World


def needs(intent: GatewayIntent | AppIntent, world: World) -> Iterator[Need]:
    """What the stack file alone shows. `found_needs` adds what depends on the cluster."""
    return _app_needs(intent, world) if isinstance(intent, AppIntent) else _gateway_needs(intent.spec)


def _gateway_needs(spec: GatewaySpec) -> Iterator[Need]:
    yield from (Need(kind, READ) for kind in (GATEWAY, LISTENER_SET, NAMESPACE))
    yield Need(GATEWAY, ("patch", "create", "delete") if spec.create else ("patch",), spec.namespace)
    yield Need(EVENT, ("create",), spec.namespace)


def _app_needs(app: AppIntent, world: World) -> Iterator[Need]:
    home = app.spec.namespace
    yield from (Need(kind, READ) for kind in (GATEWAY, LISTENER_SET, HTTP_ROUTE, REFERENCE_GRANT))
    if world.cluster.serves(GRPC_ROUTE):
        yield Need(GRPC_ROUTE, READ)
    yield Need(LISTENER_SET, WRITE, home)
    yield Need(HTTP_ROUTE, WRITE if app.spec.service else ("patch",), home)
    yield Need(EVENT, ("create",), home)
    if app.spec.from_ingress:
        yield from (Need(kind, READ) for kind in (INGRESS, INGRESS_CLASS, DEPLOYMENT, DAEMON_SET, SERVICE))
    yield Need(SECRET, READ, app.secret[0])
    yield Need(SECRET, READ, app.gateway_namespace)
    yield Need(CONFIG_MAP, WRITE, app.gateway_namespace)
    if app.secret[0] != home:
        yield Need(REFERENCE_GRANT, WRITE, app.secret[0])
    if app.issuer:
        yield from issuer_needs(app.issuer, home, world)
        yield from (Need(kind, WRITE, home) for kind in (CERTIFICATE, SECRET))
        if app.issuer.made_by:
            yield reissue_need(home)
