"""Where a host's certificate comes from today, as the stack file would say it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cryptography import x509

from certshift.adopt.hosts import Host
from certshift.certs.kinds import CERTIFICATE, GROUP
from certshift.certs.material import Material, chain_fault, covers, material_in, signed_by
from certshift.gateway.observe.topology import Listener
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, annotations_of, describe, dig, owners_of
from certshift.pki.issuers import find_issuer, issuer_kind, signing_certificates
from certshift.pki.lifetimes import DEFAULT_DURATION, in_words
from certshift.pki.sources import IssuerRef, PrivateKey
from certshift.planning import World
from certshift.values import parse_duration

_NOT_CARRIED = (
    *("subject", "literalSubject", "ipAddresses", "uris", "emailAddresses", "otherNames"),
    *("keystores", "additionalOutputFormats", "signatureAlgorithm"),
)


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
        several = len(listener.secrets) > 1
        notes = [f"Its listener has several certificates, and its ListenerSet gets only one: {place[1]}."] * several
        provided = {"secretName": place[1]} | ({"namespace": place[0]} if place[0] != host.namespace else {})
        certificate = self._certificate_of(*place)
        if certificate is None:
            secret = self._world.cluster.get(TLS_SECRET, *place)
            if secret and f"{GROUP}/certificate-name" in annotations_of(secret):
                notes.append(f"cert-manager issued {describe(secret)}, but no Certificate renews it any more.")
            return Source(provided, notes=notes)
        if host.own_set and place != (host.namespace, f"{listener.parent.name}-listener-tls"):
            return Source(provided, notes=notes)
        ref = IssuerRef.of(certificate)
        if self._stays_in_place(certificate, ref, place[0], host):
            why = f"{ref} signs only in namespace {place[0]}, so {describe(certificate)} goes on renewing it there."
            return Source(provided, notes=[*notes, why])
        if lost := [key for key in _NOT_CARRIED if certificate["spec"].get(key)]:
            notes.append(f"The new Certificate will not have these fields of the old one: {', '.join(lost)}.")
        return Source(_key(certificate["spec"]) | _lifetime(certificate["spec"]), ref, notes)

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
        owners = {owner["kind"] for owner in owners_of(certificate)}
        if "Gateway" in owners and host.listener and host.listener.hostname == host.hostname:
            return False
        here, there = (find_issuer(ref, each, self._world) for each in (namespace, host.namespace))
        if here is None or there is None or here["spec"] != there["spec"]:
            return True
        return signing_certificates(here, self._world) != signing_certificates(there, self._world)

    def _secret_for(self, host: Host, listener: Listener) -> tuple[str, str]:
        fitting = (
            place
            for place in listener.secrets
            if (material := self._material(place)) and covers(material.names, host.hostname)
        )
        return next(fitting, listener.secrets[0])

    def _material(self, place: tuple[str, str]) -> Material | None:
        return material_in(self._world.cluster.get(TLS_SECRET, *place))

    def _certificate_of(self, namespace: str, secret: str) -> Obj | None:
        """Without the right to list them this fails: every Secret would pass for the user's own."""
        if namespace not in self._by_secret:
            found = self._world.cluster.list(CERTIFICATE, namespace)
            self._by_secret[namespace] = {each["spec"]["secretName"]: each for each in found}
        return self._by_secret[namespace].get(secret)


def _key(spec: Obj) -> Obj:
    """cert-manager's default is RSA and certshift's is ECDSA. With another key type the certificate is not kept."""
    algorithm, size = dig(spec, "privateKey", "algorithm") or "RSA", dig(spec, "privateKey", "size")
    usual = algorithm == "Ed25519" or (algorithm, size) in (("RSA", 2048), ("ECDSA", 256))
    key = {"algorithm": algorithm} | ({"size": size} if size and not usual else {})
    return {} if key == {"algorithm": PrivateKey().algorithm} else {"privateKey": key}


def _lifetime(spec: Obj) -> Obj:
    values = {key: spec[key] for key in ("duration", "renewBefore") if spec.get(key)}
    # What does not parse is passed on, for the stack's own check to name.
    with suppress(ValueError):
        times = {key: parse_duration(text) for key, text in values.items()}
        if share := spec.get("renewBeforePercentage"):
            times["renewBefore"] = times.get("duration", DEFAULT_DURATION) * share / 100
        values = {key: in_words(time) for key, time in times.items()}
    return values
