"""What goes into the slots, and whether Valkey can work with it. Valkey itself serves even an expired certificate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from cryptography import x509

from certshift.certs.material import (
    USAGES,
    allows,
    chain_fault,
    read_certificates,
    serving_material,
    stored_certificates,
    to_pem,
)
from certshift.kube.objects import Obj, describe, encode_data, name_of, namespace_of
from certshift.planning import Hold
from certshift.planning.records import Record, Stored


class Loadout(Stored):
    """The public half of what servers load at start-up, as PEM."""

    chains: tuple[str, ...]
    """The server's first."""
    roots: str

    @classmethod
    def of(cls, chains: Iterable[Iterable[x509.Certificate]], roots: Iterable[x509.Certificate]) -> "Loadout":
        return cls(chains=tuple(to_pem(chain).decode() for chain in chains), roots=to_pem(roots).decode())


class TlsRecord(Record):
    """An annotation outlives a change of CRD, and the TLS field does not."""

    annotation = "certshift.io/valkey-tls"
    stack: str
    generation: int
    """Of the fields in which `secrets` were last seen."""
    secrets: dict[str, str]
    """By slot. Empty once TLS was turned off on purpose."""
    owns_reload: bool = False
    """Whether the reload key in `spec.config` is certshift's."""
    loaded: Loadout | None = None
    """Kept for servers that do not reload, since their Secret forgets what they started with."""
    written_at: datetime | None = None
    """When certshift last changed the spec."""
    spared: tuple[str, ...] | None = None
    """Secrets that an offered commit names, or that the revert of the last one would."""


Certificates = tuple[x509.Certificate, ...]


@dataclass(frozen=True)
class Contents:
    """The certificate and key of a Secret, with the roots that go beside them. These need not be the Secret's own."""

    secret: Obj = field(repr=False)
    chain: Certificates
    """Empty for a Secret that gives only trust."""
    roots: Certificates

    @property
    def place(self) -> tuple[str, str]:
        return namespace_of(self.secret), name_of(self.secret)

    @property
    def composed(self) -> bool:
        return set(self.roots) != set(stored_certificates(self.secret, "ca.crt"))

    def data(self) -> dict[str, str]:
        pair = {key: self.secret["data"][key] for key in ("tls.crt", "tls.key")} if self.chain else {}
        return pair | encode_data({"ca.crt": to_pem(self.roots)})


Slots = Mapping[str, Contents]


def read_contents(slot: str, secret: Obj, names: Sequence[str], now: datetime) -> Contents | Hold:
    if slot == "serverCA":
        return Contents(secret, (), stored_certificates(secret, "ca.crt"))
    material = serving_material(secret, names, now)
    return material if isinstance(material, Hold) else Contents(secret, material.chain, material.ca)


def trust_of(slots: Slots) -> Contents:
    return slots.get("serverCA", slots["server"])


def peer_of(slots: Slots) -> Contents:
    """What a node presents when it dials another."""
    return slots.get("outbound", slots["server"])


def loadout_of(slots: Slots) -> Loadout:
    chains = (contents.chain for slot, contents in slots.items() if slot in ("server", "outbound"))
    return Loadout.of(chains, trust_of(slots).roots)


def unusable(slots: Slots, now: datetime) -> Hold | None:
    """Why servers with these Secrets could not form a cluster."""
    trust = trust_of(slots)
    if not trust.roots:
        return Hold(
            "SecretWithoutCA",
            f"{describe(trust.secret)} has no certificate in ca.crt, so the operator would dial in plaintext",
            "add the root to it, or use an issuer that gives one",
        )
    for slot, contents in slots.items():
        if not contents.chain:
            continue
        what, needed = describe(contents.secret), ["server auth"] if slot == "server" else ["client auth"]
        if fault := chain_fault(contents.chain[0], contents.chain, trust.roots, now):
            cause = f"The certificate in {what} does not lead to ca.crt of {describe(trust.secret)}: {fault}"
            return Hold("SecretUntrusted", cause, "store its root in ca.crt, and any intermediate in tls.crt")
        if slot == "server" and "outbound" not in slots:
            needed.append("client auth")
        if missing := [usage for usage in needed if not allows(contents.chain[0], USAGES[usage])]:
            cause = f"The certificate in {what} lacks the usage `{missing[0]}`, without which no cluster forms"
            return Hold("SecretWrongUsage", cause, f"issue it with {' and '.join(needed)}")
    return None


def distrust(running: Loadout, coming: Loadout, now: datetime) -> str | None:
    """Why old and new nodes could not replicate from each other during a roll."""
    for presents, trusts, words in (
        (coming, running, "the running nodes would not accept the new certificate"),
        (running, coming, "the new nodes would not accept the running certificate"),
    ):
        roots = read_certificates(trusts.roots.encode())
        for chain in (read_certificates(pem.encode()) for pem in presents.chains):
            if not chain:
                return words
            if now > chain[0].not_valid_after_utc:
                return f"{words}, which expired on {chain[0].not_valid_after_utc:%F}"
            if chain_fault(chain[0], chain, roots, now):
                return f"{words}, which is from {chain[-1].issuer.rfc4514_string() or 'another CA'}"
    return None


def leads_to(chain: Certificates, roots: Iterable[x509.Certificate]) -> bool:
    """Whether the chain is under one of the roots, expired or not."""
    return bool(chain) and not chain_fault(chain[0], chain, tuple(roots), max(c.not_valid_before_utc for c in chain))
