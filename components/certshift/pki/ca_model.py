"""A `privateCA` as the stack file says it, and the record of where its rotation stands."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from cryptography import x509
from pydantic import Field, model_validator

from certshift.certs.material import first_certificate
from certshift.pki.lifetimes import Lifetime, chain_faults
from certshift.pki.sources import PrivateKey
from certshift.planning.records import Record, Stored
from certshift.values import DnsLabel, Duration, Model

Phase = Literal["stable", "widen", "move", "narrow"]
Count = Annotated[int, Field(ge=1, le=999_999)]


class RootSpec(Model):
    duration: Duration = timedelta(days=7300)
    """The certificate's lifetime. A renewal keeps the key."""
    renew_before: Duration | None = None
    """How long before expiry to renew, and so the longest life of what it signs. The default is 52% of the lifetime."""
    private_key: PrivateKey = PrivateKey()
    """The key's type. A change applies from the next generation."""

    def lifetime(self, name: str) -> Lifetime:
        default = timedelta(minutes=self.duration // timedelta(minutes=1) * 52 // 100)
        return Lifetime(name, self.duration, default if self.renew_before is None else self.renew_before)


class IntermediateSpec(RootSpec):
    generation: Count = 1
    """Raise this to replace the intermediate and every leaf, under the same root."""
    duration: Duration = timedelta(days=3650)
    """The certificate's lifetime. A renewal keeps the key."""


class PrivateCA(Model):
    """A root, an intermediate that signs, and a trust bundle."""

    generation: Count = 1
    """Raise this to rotate the root. Until trust is narrowed, lowering it again goes back."""
    name: DnsLabel | None = None
    """The ClusterIssuer's name, and the start of the other objects' names. The default is the entry's key."""
    root: RootSpec = RootSpec()
    """The root's lifetime and key."""
    intermediate: IntermediateSpec = IntermediateSpec()
    """The intermediate's generation, lifetime and key."""
    stop_after: Literal["widen", "move", "narrow"] | None = None
    """Take a rotation no further than this phase."""
    other_certificates: Literal["hold", "reissue", "ignore"] = "hold"
    """What a rotation does about Certificates that use this issuer and belong to no entry of the stack."""
    start_anew: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    """The fingerprint of a lost root, as its hold gives it. Makes a new CA of this name, which nobody trusts yet."""

    @model_validator(mode="after")
    def _lifetimes_fit(self) -> Self:
        if faults := chain_faults(self.root.lifetime("the root"), self.intermediate.lifetime("the intermediate")):
            raise ValueError(". Also, ".join(f"{fault.cause}; {fault.fix}" for fault in faults))
        return self

    @property
    def wanted(self) -> "Generation":
        return Generation(root=self.generation, intermediate=self.intermediate.generation)


class Generation(Stored):
    root: int
    intermediate: int

    def __str__(self) -> str:
        return f"generation {self.root}" + (f", intermediate {self.intermediate}" if self.intermediate > 1 else "")


class CaRecord(Record):
    """On the trust bundle, so that one write changes both the phase and what is trusted."""

    annotation = "certshift.io/private-ca"
    phase: Phase = "stable"
    new: Generation
    """Where the rotation leads. When stable, the only generation."""
    old: Generation | None = None
    returning: bool = False
    """The rotation was turned round, so `new` is the generation that it began from."""
    revision: int | None = None
    """Raised at each step, so that a copy from a backup is known to be the older one."""

    @property
    def signer(self) -> Generation:
        return self.old if self.old and self.phase == "widen" else self.new

    @property
    def generations(self) -> tuple[Generation, ...]:
        return (self.new, self.old) if self.old else (self.new,)

    @property
    def root_changes(self) -> bool:
        return self.old is not None and self.old.root != self.new.root

    @property
    def trusted_roots(self) -> list[int]:
        """Highest first: some servers notice a changed bundle only by its first certificate."""
        trusted = (self.new,) if self.phase == "narrow" else self.generations
        return sorted({generation.root for generation in trusted}, reverse=True)


class CaIdentity(Record):
    """Which CA this is. It is on the ClusterIssuer, which outlives the CA's namespace and which every stack can read.

    The trust bundle is written first, and consumers follow this copy. So all that they have seen is stored twice.
    """

    annotation = "certshift.io/ca-identity"
    namespace: str
    record: CaRecord
    roots: dict[int, str]
    """The PEM of each root that `record` names, as published."""

    @property
    def revision(self) -> int:
        return self.record.revision or 0

    @property
    def bundle(self) -> str:
        return "".join(self.roots.get(root, "") for root in self.record.trusted_roots)

    def root(self, root: int) -> x509.Certificate | None:
        return first_certificate(self.roots.get(root, "").encode())


class CaLoaded(Record):
    """On a Certificate of another stack than the CA's: its users have loaded this step of the rotation."""

    annotation = "certshift.io/ca-loaded"
    step: str
