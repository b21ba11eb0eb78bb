"""Where a host's certificate comes from today, as the stack file would say it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cryptography import x509

from certshift.adopt.hosts import Host
from certshift.certs.kinds import CERTIFICATE, CERTIFICATE_NAME
from certshift.certs.material import Material, chain_fault, material_in, signed_by
from certshift.gateway.observe.certificates import chosen_for
from certshift.gateway.observe.topology import Listener
from certshift.gateway.spec.manifests import APP_LABEL, SET_LISTENER
from certshift.gateway.steps.shim import is_shims
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, annotations_of, describe, dig, labels_of, merge_patch
from certshift.pki.certificates import certificate_manifest
from certshift.pki.inheritance import CertificateRecord, as_written, successor
from certshift.pki.issuers import find_issuer, issuer_kind, signing_certificates
from certshift.pki.lifetimes import in_words
from certshift.pki.sources import CertManager, IssuerRef, PrivateKey
from certshift.planning import World
from certshift.planning.records import owned_labels
from certshift.values import parse_duration

_MOST_HOSTS = 16


@dataclass(frozen=True)
class Source:
    values: Obj
    """Under `certManager` if there is an issuer, and else under `certificate`."""
    issuer: IssuerRef | None = None
    notes: Sequence[str] = ()


class Certificates:
    def __init__(self, world: World) -> None:
        self._world = world
        self._by_secret: dict[str, dict[str, Obj]] = {}

    def source_of(self, host: Host, listener: Listener) -> Source:
        place = self._secret_for(host, listener)
        provided = {"secretName": place[1]} | ({"namespace": place[0]} if place[0] != host.namespace else {})
        certificate = self._certificate_of(*place)
        if certificate is None:
            secret = self._world.cluster.get(TLS_SECRET, *place)
            if secret and CERTIFICATE_NAME in annotations_of(secret):
                why = f"cert-manager issued {describe(secret)}, but no Certificate renews it any more."
                return Source(provided, notes=[why])
            return Source(provided)
        if host.own_set and APP_LABEL not in labels_of(certificate):
            return Source(provided)
        ref = IssuerRef.of(certificate)
        if self._stays_in_place(certificate, ref, place[0], host):
            why = f"{ref} signs only in namespace {place[0]}, so {describe(certificate)} goes on renewing it there."
            return Source(provided, notes=[why])
        values = _key(certificate["spec"]) | _lifetime(certificate["spec"])
        return Source(values | (_stated(certificate, host) if host.own_set else {}), ref)

    def shared_by(self, hosts: Sequence[Host]) -> list[list[Host]]:
        """The hosts, with those together that are one app: on one set, or all the names of one Certificate."""
        groups: dict[object, list[Host]] = defaultdict(list)
        for host in sorted(hosts, key=lambda each: (_is_extra(each), len(each.hostname), each.hostname)):
            own = host.listener if host.listener and host.listener.hostname == host.hostname else None
            key = own and (host.namespace, host.port, own.parent if host.own_set else self._secret_for(host, own))
            groups[key or id(host)].append(host)
        return [
            each for group in groups.values() for each in ([group] if self._is_one_app(group) else [[h] for h in group])
        ]

    def _is_one_app(self, group: Sequence[Host]) -> bool:
        first = group[0]
        if first.own_set or first.listener is None or len(group) == 1:
            return True
        certificate = self._certificate_of(*self._secret_for(first, first.listener))
        return len(group) <= _MOST_HOSTS and set(dig(certificate, "spec", "dnsNames") or ()) == {
            each.hostname for each in group
        }

    def roots_for(self, hosts: Iterable[Host], system: Sequence[x509.Certificate]) -> list[x509.Certificate]:
        """The roots of all these hosts' certificates, if some are private. Otherwise the system's will do."""
        private, public = [], []
        for material in (self._material(self._secret_for(host, host.listener)) for host in hosts if host.listener):
            if material is None:
                continue
            if self._leads_to(material, system):
                public += [root for root in system if any(signed_by(each, root) for each in material.chain)]
            else:
                offered = (each for each in (*material.ca, *material.chain[::-1]) if each != material.leaf)
                private += [root for root in offered if self._leads_to(material, [root])][:1]
        return list(dict.fromkeys(private + public)) if private else []

    def _leads_to(self, material: Material, roots: Sequence[x509.Certificate]) -> bool:
        return chain_fault(material.leaf, material.chain, roots, self._world.now) is None

    def _stays_in_place(self, certificate: Obj, ref: IssuerRef, namespace: str, host: Host) -> bool:
        """An issuer of the same name in the app's namespace may be another CA, so only an equal one is used."""
        if namespace == host.namespace or not issuer_kind(ref, self._world).namespaced:
            return False
        # The Gateway's annotation keeps a Certificate only for as long as a listener names its Secret.
        if is_shims(certificate) and host.listener and host.listener.hostname == host.hostname:
            return False
        here, there = (find_issuer(ref, each, self._world) for each in (namespace, host.namespace))
        if here is None or there is None or here["spec"] != there["spec"]:
            return True
        return signing_certificates(here, self._world) != signing_certificates(there, self._world)

    def _secret_for(self, host: Host, listener: Listener) -> tuple[str, str]:
        return chosen_for(host.hostname, listener.secrets, self._world.cluster)[0].place

    def _material(self, place: tuple[str, str]) -> Material | None:
        return material_in(self._world.cluster.get(TLS_SECRET, *place))

    def _certificate_of(self, namespace: str, secret: str) -> Obj | None:
        """Without the right to list them this fails: every Secret would pass for the user's own."""
        if namespace not in self._by_secret:
            found = self._world.cluster.list(CERTIFICATE, namespace)
            self._by_secret[namespace] = {each["spec"]["secretName"]: each for each in found}
        return self._by_secret[namespace].get(secret)


def _key(spec: Obj) -> Obj:
    """It would be inherited. A key that is not certshift's usual one is still worth showing."""
    algorithm, size = dig(spec, "privateKey", "algorithm") or "RSA", dig(spec, "privateKey", "size")
    usual = algorithm == "Ed25519" or (algorithm, size) in (("RSA", 2048), ("ECDSA", 256))
    key = {"algorithm": algorithm} | ({"size": size} if size and not usual else {})
    return {} if key == {"algorithm": PrivateKey().algorithm} else {"privateKey": key}


def _lifetime(spec: Obj) -> Obj:
    values = {key: spec[key] for key in ("duration", "renewBefore") if spec.get(key)}
    # What does not parse is passed on, for the stack's own check to name.
    with suppress(ValueError):
        times = {key: parse_duration(text) for key, text in values.items()}
        values = {key: in_words(time) for key, time in times.items()}
    return values


def _is_extra(host: Host) -> bool:
    return host.listener is not None and host.listener.name != SET_LISTENER


def _stated(certificate: Obj, host: Host) -> Obj:
    """What the stack file must have said, for the stack's own Certificate to be as it is."""
    record = CertificateRecord.peek(certificate)
    if record is None:
        return {}
    spec, ref = certificate["spec"], IssuerRef.of(certificate)
    key = {"algorithm": spec["privateKey"]["algorithm"], "size": spec["privateKey"].get("size")}
    source = CertManager.model_validate({"privateKey": key} | _lifetime(spec))
    hosts = [
        each["hostname"] for each in dig(host.own_set, "spec", "listeners") if each["name"].startswith(SET_LISTENER)
    ]
    names = [name for name in spec["dnsNames"] if name in hosts]
    marks = {key: value for key, value in labels_of(certificate).items() if key in (*owned_labels(""), APP_LABEL)}
    plain = certificate_manifest(host.namespace, spec["secretName"], source, ref, names, marks)
    rekeyed = record.inherited is not None and record.inherited.key_type != (key["algorithm"], source.private_key.bits)
    given = bool(_key(spec)) or rekeyed
    unstated = successor(plain, source, record.inherited, key_given=given)
    written = as_written(certificate)
    found = {
        part: merge_patch(unstated["metadata"].get(part, {}), written["metadata"].get(part, {}))
        for part in ("labels", "annotations")
    }
    found["spec"] = merge_patch(unstated["spec"], written["spec"])
    found["privateKey"] = {"algorithm": key["algorithm"]} if rekeyed and not _key(spec) else None
    return {part: _nulls_as_text(value) for part, value in found.items() if value}


def _nulls_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _nulls_as_text(each) for key, each in value.items()}
    return "" if value is None else value
