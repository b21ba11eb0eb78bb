"""What a move records on the cluster, so that any run can finish or undo it. docs/stored.md lists them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from certshift.gateway.spec.api import StoredListener, StoredParent, StoredSecret
from certshift.gateway.spec.manifests import SET_LISTENER
from certshift.kube.objects import Obj, annotations_of, namespace_of
from certshift.planning.records import Record, Stored

Json = dict[str, Any]
Rewrite = Literal["bare", "fenced", "widened"]
KEPT_NAME = "certshift.io/kept-name"
"""On a Certificate of cert-manager's Gateway shim, with a dot and an app's label appended."""


class Reading(Stored):
    """How one request was answered before a change."""

    hostname: str
    path: str
    status: int
    alpn: str
    trusted: bool
    address: str | None = None
    amid: str | None = None
    """A digest of others' routes and policies at the time."""
    unrouted: bool | None = None
    key: str | None = None
    """The only type of key that the client could use."""


class Origin(Stored):
    """Where an app was served before it had a ListenerSet."""

    listener: StoredListener
    shared: bool = False
    """The listener has a wildcard or no hostname, and stays on the Gateway."""
    after: tuple[str, ...] = ()
    """The listeners that stood before it, counting those that had left and may return."""
    parents: dict[str, list[StoredParent]] = Field(default_factory=dict)
    """By route, the `parentRefs` that led to it."""
    certificate: Json | None = None
    """The Certificate that renewed its Secret."""
    certified: tuple[str, ...] | None = None
    """The names in its certificate, if the host was not among them, as behind a CDN."""
    other_certificates: tuple[Json, ...] | None = None
    """Those of its Secrets with another type of key."""

    @property
    def certificates(self) -> list[Json]:
        return [self.certificate, *(self.other_certificates or ())] if self.certificate else []

    @property
    def certificates_by_secret(self) -> dict[tuple[str, str], Json]:
        return {(namespace_of(each), each["spec"]["secretName"]): each for each in self.certificates}


class Failure(Stored):
    """The harm that a switch by commit did."""

    reason: str
    cause: str


class SetRecord(Record):
    """On the app's ListenerSet."""

    annotation = "certshift.io/move"
    origin: Origin | None = None
    baseline: tuple[Reading, ...] | None = None
    """Present until the last change has been compared with it."""
    previous_secret: StoredSecret | None = None
    """The `certificateRefs` entry to return to if a new one proves worse."""
    previous_others: tuple[StoredSecret, ...] | None = None
    """The entries that followed it."""
    moved_at: datetime | None = None
    probed: bool = False
    failure: Failure | None = None
    alike: bool | None = None
    """No request could tell the set's listener from the old one."""

    @property
    def previous_secrets(self) -> list[StoredSecret]:
        return [self.previous_secret, *(self.previous_others or ())] if self.previous_secret else []


def record_key(listener: str) -> str:
    """The annotation for the host of this listener of a set."""
    return SetRecord.annotation + listener.removeprefix(SET_LISTENER)


def under_own_key(listener_set: Obj | None, key: str) -> Obj | None:
    """Each extra host has its record under a key of its own. This is the set as if that were the usual key."""
    if listener_set is None or key == SetRecord.annotation:
        return listener_set
    text = annotations_of(listener_set).get(key)
    annotations = {SetRecord.annotation: text} if text else {}
    return listener_set | {"metadata": listener_set["metadata"] | {"annotations": annotations}}


def records_on(listener_set: Obj | None) -> list[SetRecord]:
    """The readable records of all the set's hosts."""
    keys = [key for key in annotations_of(listener_set) if key.startswith(SetRecord.annotation)] if listener_set else []
    return [record for key in keys if (record := SetRecord.peek(under_own_key(listener_set, key)))]


class HostRecord(Record):
    """On a ConfigMap in the Gateway's namespace, where it outlives the app's."""

    annotation = "certshift.io/host"
    origin: Origin | None = None
    copied: dict[str, str] = Field(default_factory=dict)
    """By resource, the old listener's policy that was carried over."""
    own: dict[str, str] = Field(default_factory=dict)
    """By resource, the app's own policy that decided on the set."""
    name_reused: bool | None = None
    """The old listener's name has since been another host's, and so may the policies that name it."""


class PolicyEdit(Record):
    """On a policy's copy, while an edit is unproven or refused."""

    annotation = "certshift.io/policy-edit"
    previous: Json | None = None
    """The spec to return to."""
    refused: str | None = None
    """A digest of the edit that was undone, which is not tried again."""
    cause: str | None = None


class RouteRecord(Record):
    """On a route, only while it is rewritten. One app at a time may rewrite a route, or several in one commit."""

    annotation = "certshift.io/route"
    stack: str
    app: str
    hostname: str
    mask: Rewrite
    hostnames: list[str]
    parents: list[StoredParent]
    masked_hostnames: list[str]
    masked_parents: list[StoredParent]
    """What was written. If the route says something else, another writer has changed it, and its word counts."""
    guests: dict[str, str] | None = None
    """The hostnames of the other apps in that commit, by their labels."""

    @property
    def hosts(self) -> dict[str, str]:
        return {self.app: self.hostname} | (self.guests or {})


class IngressRecord(Record):
    """On each route that was made from an Ingress, for as long as it has its backends."""

    annotation = "certshift.io/ingress"
    sources: tuple[str, ...] = ()
    """The host's Ingresses, canaries apart."""
    ingress_class: str | None = None
    controller: str | None = None
    config_map: str | None = None
    """These two as they existed. Without them the Ingresses would seem to have lost guards."""
    compared: str | None = None
    """A digest of the conversion that was last found to answer as they do."""
    probed: bool = False
    unasked: tuple[str, ...] | None = None
    """The Gateway's addresses that were out of reach for that."""


class RefusalRecord(Record):
    """On routes that were closed again, so that no later run opens them only to find the same."""

    annotation = "certshift.io/would-be-open"
    digest: str
    scheme: str
    path: str
    """Of the request that the Ingress refused, and the Gateway served."""
    cause: str


class Drain(Stored):
    """A shared listener that points at copies of its Secrets, so that the proxy ends its open connections."""

    certificate_refs: list[StoredSecret]
    hostnames: tuple[str, ...]
    by_commit: bool | None = None
    """Git points the listener, and this record is there before it does."""


class Plaintext(Stored):
    """An app with `tls: disabled`."""

    origin: Origin | None = None
    parents: dict[str, list[StoredParent]] = Field(default_factory=dict)
    """By route, all its `parentRefs` before."""


class GatewayRecord(Record):
    """On the Gateway, shared by all stacks."""

    annotation = "certshift.io/gateway"
    admitted: tuple[str, ...] = ()
    """Namespaces that certshift added to `allowedListeners`."""
    allowed_listeners: Json | None = None
    """What that field said before the first was added."""
    drains: dict[str, Drain] = Field(default_factory=dict)
    plaintext: dict[str, Plaintext] = Field(default_factory=dict)
    declared_listeners: tuple[str, ...] = ()
    """On a Gateway that a stack made, the listeners that came from its stack file."""
