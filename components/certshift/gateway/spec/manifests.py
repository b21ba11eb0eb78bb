"""The objects that certshift makes for gateways and apps. A null asks `ensure` to remove that key."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, cast

from certshift.gateway.spec.api import ListenerSpec, ListenerTls, ParentRef, SecretRef
from certshift.gateway.spec.kinds import GATEWAY, GROUP, HTTP_ROUTE, LISTENER_SET, REFERENCE_GRANT
from certshift.gateway.spec.model import AppSpec, GatewaySpec
from certshift.kube.objects import Obj
from certshift.kube.writes import manifest
from certshift.pki.certificates import certificate_manifest
from certshift.pki.inheritance import Inherited, successor
from certshift.pki.sources import CertManager, IssuerRef
from certshift.planning.records import owned_labels
from certshift.values import short_hash

APP_LABEL = "certshift.io/app"
WITNESS_LABEL = "certshift.io/witness"
CURTAIN_LABEL = "certshift.io/curtain"
DRAIN_LABEL = "certshift.io/drain"
NEW_GUARD = "certshift.io/new-guard"
# A controller may apply a Gateway's listener policies to any set's listener of the same name, so avoid likely ones.
SET_LISTENER = "certshift"


class Host(NamedTuple):
    """One hostname of an app, which gets one listener on the app's set."""

    hostname: str
    port: int | None
    listener: str


class NamedApp(Protocol):
    """An app's spec, with the names that its intent derives."""

    @property
    def spec(self) -> AppSpec: ...
    @property
    def hosts(self) -> tuple[Host, ...]: ...
    @property
    def issuer(self) -> IssuerRef | None: ...
    @property
    def gateway_namespace(self) -> str: ...
    @property
    def gateway_name(self) -> str: ...
    @property
    def identity(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def host_name(self) -> str: ...
    @property
    def hostnames(self) -> tuple[str, ...]: ...
    @property
    def source(self) -> CertManager | None: ...
    @property
    def stated_algorithm(self) -> str: ...
    @property
    def issued_name(self) -> str: ...
    @property
    def secret(self) -> tuple[str, str]: ...


def app_labels(app: NamedApp, stack: str) -> dict[str, str]:
    return owned_labels(stack) | {APP_LABEL: short_hash(app.identity)}


def gateway(spec: GatewaySpec, labels: dict[str, str]) -> Obj:
    assert spec.create is not None
    body = {
        "gatewayClassName": spec.create.class_name,
        "listeners": list(spec.create.listeners),
        "infrastructure": spec.create.infrastructure,
    }
    return manifest(GATEWAY, spec.namespace, spec.name, {"labels": labels or None}, spec=body)


def certificate(
    app: NamedApp,
    labels: dict[str, str],
    owner: Obj | None,
    name: str,
    inherited: Inherited | None = None,
    *,
    main: bool = True,
) -> Obj:
    """The key that the stack file gives is for the main one only."""
    assert app.source is not None and app.issuer is not None
    plain = certificate_manifest(app.spec.namespace, name, app.source, app.issuer, app.hostnames, labels, owner=owner)
    return successor(plain, app.source, inherited, key_given=main and bool(app.stated_algorithm))


def set_listener(
    app: NamedApp,
    host: Host,
    port: int,
    allowed_routes: Obj,
    options: Obj | None = None,
    secrets: Sequence[tuple[str, str]] = (),
) -> ListenerSpec:
    refs: list[SecretRef] = [
        {"group": "", "kind": "Secret", "name": name, "namespace": namespace}
        for namespace, name in secrets or [app.secret]
    ]
    tls: ListenerTls = {"mode": "Terminate", "certificateRefs": refs}
    return {
        "name": host.listener,
        "protocol": "HTTPS",
        "port": port,
        "hostname": host.hostname,
        "tls": {**tls, "options": options} if options else tls,
        "allowedRoutes": allowed_routes,
    }


def listener_set(app: NamedApp, listeners: list[ListenerSpec], metadata: Obj) -> Obj:
    # A set inherits the Gateway's issuer annotation, and cert-manager would then issue over the user's own Secret.
    ignored = ",".join(each["name"] for each in listeners if each["name"].startswith(SET_LISTENER))
    annotations = {"cert-manager.io/ignore-tls-listeners": ignored} | metadata.get("annotations", {})
    parent = {"group": GROUP, "kind": "Gateway", "namespace": app.gateway_namespace, "name": app.gateway_name}
    spec = {"parentRef": parent, "listeners": listeners}
    return manifest(LISTENER_SET, app.spec.namespace, app.name, metadata | {"annotations": annotations}, spec=spec)


def set_parent(app: NamedApp, host: Host) -> ParentRef:
    return {
        "group": GROUP,
        "kind": LISTENER_SET.name,
        "namespace": app.spec.namespace,
        "name": app.name,
        "sectionName": host.listener,
    }


def route(app: NamedApp, parents: list[ParentRef], metadata: Obj) -> Obj:
    assert app.spec.service is not None
    backend = {"group": "", "kind": "Service", "name": app.spec.service.name, "port": app.spec.service.port}
    rule = {"matches": [{"path": {"type": "PathPrefix", "value": "/"}}], "backendRefs": [backend]}
    spec = {"parentRefs": parents, "hostnames": [app.spec.hostname], "rules": [rule]}
    return manifest(HTTP_ROUTE, app.spec.namespace, app.host_name, metadata, spec=spec)


def grant(app: NamedApp, namespace: str, from_kind: Obj, to: list[Obj], labels: dict[str, str]) -> Obj:
    """Lets one kind in the app's namespace refer to the named objects, and to nothing else."""
    name = f"certshift-{from_kind['kind'].lower()}-{short_hash(app.identity + repr(to))}"
    spec = {"from": [from_kind | {"namespace": app.spec.namespace}], "to": to}
    return manifest(REFERENCE_GRANT, namespace, name, {"labels": labels or None}, spec=spec)


def secret_grants(app: NamedApp, secrets: Sequence[tuple[str, str]], labels: dict[str, str]) -> list[Obj]:
    user = {"group": GROUP, "kind": LISTENER_SET.name}
    foreign = ((namespace, name) for namespace, name in secrets if namespace != app.spec.namespace)
    return [grant(app, home, user, [{"group": "", "kind": "Secret", "name": name}], labels) for home, name in foreign]


def declared(app: NamedApp) -> list[Obj]:
    """What the stack file alone says of an app. The set takes the rest, such as its port, from the old listener."""
    if app.spec.tls == "disabled" or app.spec.attach == "gateway":
        return []
    whole = (set_listener(app, host, host.port or 0, {}) for host in app.hosts)
    listeners = [cast(ListenerSpec, {key: value for key, value in each.items() if value}) for each in whole]
    found = (
        certificate(app, {}, None, app.issued_name) if app.issuer else None,
        *secret_grants(app, [app.secret], {}),
        listener_set(app, listeners, {}),
        route(app, [set_parent(app, app.hosts[0])], {}) if app.spec.service else None,
    )
    return [each for each in found if each]
