"""What served a host before its ListenerSet did."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from certshift.certs.kinds import CERTIFICATE, WATCHED
from certshift.gateway.observe.certificates import Served, chosen_for
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.topology import Listener, Route, most_specific
from certshift.gateway.spec.records import KEPT_NAME, Origin
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, annotations_of, contains, labels_of
from certshift.pki.inheritance import with_password


class Source(Protocol):
    @property
    def listener(self) -> Listener | None:
        """The Gateway's listener that the routes leave, even once it is gone. None for a source outside the Gateway."""

    @property
    def secrets(self) -> Sequence[tuple[str, str]]:
        """Where the certificates that it served are."""

    def routes(self, *, settled: bool) -> list[Route]:
        """Those that serve the host there. After the move, only those that still ask for this host or source."""

    def origin(self, routes: Sequence[Route]) -> Origin | None:
        """All that going back needs."""


@dataclass(frozen=True)
class _OnGateway:
    view: GatewayView
    listener: Listener
    hostname: str
    saved: Origin | None

    @property
    def secrets(self) -> Sequence[tuple[str, str]]:
        return self.listener.secrets

    def _parents(self, routes: Sequence[Route]) -> Obj:
        found = {
            route.key: [ref for ref in route.parents if self.listener.named_by(ref, route.namespace)]
            for route in routes
        }
        return (self.saved.parents if self.saved else {}) | {key: refs for key, refs in found.items() if refs}


@dataclass(frozen=True)
class OwnListener(_OnGateway):
    """A listener for this host alone, which the move removes."""

    present: bool

    def routes(self, *, settled: bool) -> list[Route]:
        return [
            route
            for route in self.view.topology.attached(self.listener)
            if not settled
            or self.hostname in route.hostnames
            or any(ref.get("sectionName") == self.listener.name for ref in route.parents)
        ]

    def origin(self, routes: Sequence[Route]) -> Origin | None:
        if not self.present:
            return self.saved
        names = self.view.first_order
        served = chosen_for(self.hostname, self.secrets, self.view.world.cluster)
        saved = list(filter(None, map(self._certificate_of, served)))
        return Origin(
            listener=self.listener.spec,
            after=tuple(names[: names.index(self.listener.name)]),
            parents=self._parents(routes),
            certificate=next(iter(saved), None),
            other_certificates=tuple(saved[1:]) or None,
        )

    def _certificate_of(self, served: Served) -> Obj | None:
        if live := self.view.survey.certificate_of(*served.place):
            return _to_save(live)
        # Somebody may have put the listener back after its Secret was retired. A copy may stand in for that by now.
        is_own = served.secret is None or contains(labels_of(served.secret), WATCHED)
        return self.saved.certificates_by_secret.get(served.place) if self.saved and is_own else None


def _to_save(certificate: Obj) -> Obj:
    spec = certificate["spec"]
    if secret := with_password(certificate):
        spec = spec | {"keystores": {kind: each for kind, each in spec["keystores"].items() if kind not in secret}}
    notes = annotations_of(certificate).items()
    annotations = {key: value for key, value in notes if "last-applied" not in key and not key.startswith(KEPT_NAME)}
    metadata = {key: certificate["metadata"].get(key) for key in ("name", "namespace", "labels", "ownerReferences")}
    metadata = {key: value for key, value in (metadata | {"annotations": annotations}).items() if value}
    return {
        "apiVersion": CERTIFICATE.api_version,
        "kind": CERTIFICATE.name,
        "metadata": metadata,
        "spec": spec,
    }


class SharedListener(_OnGateway):
    """A wildcard or hostless listener, which stays for its other hosts."""

    @property
    def secrets(self) -> Sequence[tuple[str, str]]:
        """A drain's copies have no Certificate to take after, unless cert-manager's Gateway shim has made them one."""
        view, live = self.view, self.listener.secrets
        if not view.is_on_copies(self.listener.name):
            return live
        refs = view.record.drains[self.listener.name].certificate_refs
        own = [(ref.get("namespace") or view.parent.namespace, ref["name"]) for ref in refs]
        are_kept = all(view.world.cluster.get(TLS_SECRET, *place) for place in own)
        return own if are_kept and not any(view.survey.certificate_of(*place) for place in live) else live

    def routes(self, *, settled: bool) -> list[Route]:
        hosts = self.view.topology.virtual_hosts(self.listener)
        routes = hosts.get(most_specific(self.hostname, hosts) or "", [])
        # Once the app's own routes have left, a catch-all is the best match there. It never served the host.
        if self.hostname not in hosts and self.saved:
            routes = [route for route in routes if route.key in self.saved.parents]
        return [route for route in routes if not settled or self.hostname in route.hostnames]

    def origin(self, routes: Sequence[Route]) -> Origin | None:
        return self.saved or Origin(listener=self.listener.spec, shared=True, parents=self._parents(routes))
