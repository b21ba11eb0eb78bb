"""The certificates that a host's listener on the set should have, and the Secret in which each is to be now.

A Certificate whose Secret is served is never reshaped. Its successor is issued under a second name, and the listener
changes to that. The first name, now free, then adopts a copy, and the listener changes back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import Material, covers, key_type, material_in
from certshift.gateway.observe.app import AppView
from certshift.gateway.observe.topology import within
from certshift.gateway.spec import manifests
from certshift.gateway.spec.intents import ASIDE
from certshift.gateway.spec.records import Origin, records_on
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, dig, labels_of
from certshift.pki.inheritance import CertificateRecord, Inherited, inherit, reshaping_fields
from certshift.pki.sources import IssuerRef
from certshift.planning.world import Objects

Place = tuple[str, str]
_USAGES = ["digital signature", "server auth"]


class Served(NamedTuple):
    """A certificate that a host gets now."""

    place: Place
    secret: Obj | None
    material: Material | None

    @staticmethod
    def at(place: Place, cluster: Objects) -> "Served":
        secret = cluster.get(TLS_SECRET, *place) if cluster.can_list(TLS_SECRET, place[0]) else None
        return Served(place, secret, material_in(secret))

    @property
    def algorithm(self) -> str:
        return key_type(self.material.leaf)[0] if self.material else ""

    @property
    def names(self) -> tuple[str, ...]:
        return self.material.names if self.material else ()


class Serving(NamedTuple):
    hostname: str
    certificates: Sequence[Served]
    on_set: bool
    shared: bool
    """They are a shared listener's, so their other names are other hosts'."""
    origin: Origin | None


@dataclass(frozen=True)
class Slot:
    """One of the listener's `certificateRefs`."""

    place: Place
    algorithm: str
    replaces: Served | None
    wanted: Obj | None = None
    """Its Certificate, if certshift has it issued."""
    inherited: Inherited | None = None
    model: Served | None = None
    """What that Certificate would adopt. In an app of several hosts, it may be another host's."""
    blocked: bool = False
    """It must be reshaped, and both its names are served."""


def chosen_for(hostname: str, places: Sequence[Place], cluster: Objects) -> list[Served]:
    """As the proxy picks: for each type of key the exact name, or else a wildcard, and failing all the first."""
    found = [Served.at(place, cluster) for place in places]
    fitting = [each for each in found if covers(each.names, hostname)]
    # Where none names the host, as behind a CDN, the first one's names are the ones that clients ask for.
    fitting = fitting or [each for each in found if each.names == found[0].names]
    best: dict[str, Served] = {}
    for each in sorted(fitting, key=lambda each: hostname not in each.names):
        best.setdefault(each.algorithm, each)
    return [each for each in fitting if best[each.algorithm] is each]


def slots_of(app: AppView, own: Serving, lead: Serving) -> list[Slot]:
    """`lead` is the host that the app's Certificates take after, so that all its hosts agree on them."""
    intent = app.intent
    if intent.issuer:
        model = _first(lead, intent.stated_algorithm)
        slots = [_issued(app, intent.issued_name, own, lead, model, main=True)]
    else:
        algorithm = Served.at(intent.secret, app.view.world.cluster).algorithm
        model = _first(own, algorithm)
        slots = [Slot(intent.secret, algorithm, model)]
    if intent.spec.drop_other_certificates:
        return slots
    for other in lead.certificates if intent.issuer else ():
        name = intent.issued_name_for(other.algorithm or _lost_algorithm(app, lead, other))
        if other is not model and name != intent.issued_name and _is_issued_alike(app, lead, other, model):
            second = _issued(app, name, own, lead, other, main=False)
            slots += [second] if second.algorithm != slots[0].algorithm else []
    replaced, taken = [slot.replaces for slot in slots], {slot.algorithm for slot in slots}
    staying = (each for each in own.certificates if each not in replaced and each.algorithm not in taken)
    return slots + [Slot(each.place, each.algorithm, each) for each in staying]


def _first(serving: Serving, algorithm: str) -> Served | None:
    """The one that the entry's `certificate` stands for."""
    alike = (each for each in serving.certificates if each.algorithm == algorithm and not serving.on_set)
    return next(alike, next(iter(serving.certificates), None))


def _lost_algorithm(app: AppView, lead: Serving, served: Served) -> str:
    """Of a Secret that is gone."""
    named = (key for key in ("RSA", "ECDSA") if served.place[1].startswith(app.intent.issued_name_for(key)))
    saved = _saved(app, lead, served)
    return next(named, (dig(saved, "spec", "privateKey", "algorithm") or "RSA") if saved else "")


def _is_issued_alike(app: AppView, lead: Serving, other: Served, model: Served | None) -> bool:
    """Then the entry's issuer takes it over as well. Any other stays where it is, and is renewed there."""
    if other.place[0] == app.namespace and other.place[1] in app.intent.issued_names:
        return True
    found = [app.view.survey.certificate_of(*each.place) or _saved(app, lead, each) for each in (other, model) if each]
    refs = [IssuerRef.of(each) for each in found if each]
    return len(refs) == 2 and refs[0] == refs[1]


def _issued(app: AppView, name: str, own: Serving, lead: Serving, model: Served | None, *, main: bool) -> Slot:
    inherited = _inherited(app, lead, model) if model and (app.intent.inherits or not main) else None

    @cache
    def wanted(as_name: str) -> Obj:
        return manifests.certificate(app.intent, app.shared_labels, app.owner, as_name, inherited, main=main)

    def is_free(as_name: str) -> bool:
        live = app.made(CERTIFICATE, as_name)
        if live and not reshaping_fields(live, wanted(as_name)):
            return True
        return not is_in_use(app, as_name) or not (live or app.made(TLS_SECRET, as_name))

    free = next(filter(is_free, (name, name + ASIDE)), None)
    certificate = wanted(free or name)
    algorithm = certificate["spec"]["privateKey"]["algorithm"]
    alike = (each for each in own.certificates if each.algorithm == algorithm)
    replaces = model if own is lead else _first(own, algorithm) if main else next(alike, None)
    if free is None:
        place = _common_secret(app, name, model if lead.on_set else None)
        if own.on_set and replaces and covers(replaces.names, own.hostname) and not certifies(app, place, own.hostname):
            place = replaces.place
        return Slot(place, algorithm, replaces, blocked=True)
    return Slot((app.namespace, free), algorithm, replaces, certificate, inherited, model)


def _common_secret(app: AppView, name: str, preferred: Served | None) -> Place:
    """All hosts change to it, which frees the other name. After a kill, only one of the two may name them all."""
    places = [*([preferred.place] if preferred else []), (app.namespace, name), (app.namespace, name + ASIDE)]
    return max(places, key=lambda place: sum(certifies(app, place, host) for host in app.intent.hostnames))


def certifies(app: AppView, place: Place, hostname: str) -> bool:
    return covers(Served.at(place, app.view.world.cluster).names, hostname)


def is_in_use(app: AppView, name: str) -> bool:
    """Whether a listener names the Secret, or may yet have to return to it."""
    earlier = (ref for record in records_on(app.holder) for ref in record.previous_secrets)
    return (app.namespace, name) in app.view.topology.secret_users or any(ref["name"] == name for ref in earlier)


def _inherited(app: AppView, lead: Serving, model: Served) -> Inherited | None:
    old = app.view.survey.certificate_of(*model.place)
    if old and manifests.APP_LABEL in labels_of(old):
        return (CertificateRecord.peek(old) or CertificateRecord()).inherited
    old = old or _saved(app, lead, model)
    if old is None:
        if model.material is None:
            return None
        algorithm, size = key_type(model.material.leaf)
        usages = _USAGES + ["key encipherment"] * (algorithm == "RSA")
        key = {"algorithm": algorithm, "size": size, "rotationPolicy": "Always"}
        old = {"metadata": {}, "spec": {"privateKey": key, "usages": usages}}
    names = dig(old, "spec", "dnsNames") or []
    if names and not lead.shared and not covers(names, lead.hostname):
        return inherit(old, lead.hostname, names, names_origin=True)
    others = [] if lead.shared else [name for name in names if _is_nobodys(app, name)]
    return inherit(old, lead.hostname, others, names_origin=False)


def _saved(app: AppView, lead: Serving, model: Served) -> Obj | None:
    """Where the app's own Certificate was deleted, or the old one is retired, the record of the move still has it."""
    own = model.place[0] == app.namespace and model.place[1] in app.intent.issued_names
    for saved in lead.origin.certificates if lead.origin else ():
        alike = model.algorithm in ("", dig(saved, "spec", "privateKey", "algorithm") or "RSA")
        if alike and (own or saved["spec"]["secretName"] == model.place[1]):
            return saved
    return None


def _is_nobodys(app: AppView, name: str) -> bool:
    """A name that another listener serves stays behind. It would make the two certificates overlap."""
    if name in app.intent.hostnames or name.startswith("*"):
        return False
    view = app.view
    near = [*view.topology.claims(view.parent, name), *view.shared_listeners]
    return not any(each.protocol == "HTTPS" and within(name, each.hostname) for each in near)
