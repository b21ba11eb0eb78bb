"""What the user wants."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj
from certshift.planning.steps import Entry
from certshift.values import DnsLabel, Duration, Model

READ = ("get", "list", "watch")
_SECTIONS = ("issuers", "gateways", "apps", "clusters", "multigres", "temporal", "valkey", "etcd")
WRITE = (*READ, "create", "patch", "delete")


def _entry_name(text: str) -> str:
    section, _, name = text.partition(".")
    if not name or section not in _SECTIONS:
        raise ValueError(f"{text!r} is not SECTION.NAME, such as apps.blog")
    return text


class Settings(Model):
    """What applies to a whole run."""

    timeout: Duration = timedelta(minutes=10)
    """One deadline for all the waits of a run."""
    on_hold: Literal["warn", "fail"] = "warn"
    """Whether a held entry makes `pulumi up` fail, once the others are finished."""
    allow_delete: tuple[str, ...] = ()
    """Entries, as `SECTION.NAME` or a `NAME` that only one has, whose objects may be deleted with no way back."""
    cluster_resource_namespace: DnsLabel = "cert-manager"
    """Where cert-manager keeps the Secrets of ClusterIssuers."""
    release: tuple[Annotated[str, AfterValidator(_entry_name)], ...] | None = Field(
        None, exclude_if=lambda v: v is None
    )
    """Entries, as `SECTION.NAME`, that leave the stack and stay on the cluster as they are."""


@dataclass(frozen=True)
class Need:
    """A kind that the cluster must serve, and the verbs that the user must have on it."""

    kind: Kind
    verbs: tuple[str, ...]
    namespace: str | None = None
    subresource: str = ""


class Intent(Model):
    """An entry of the stack with its references resolved. It is stored in Pulumi state, so fields are only added."""

    section: ClassVar[str]
    key: str
    """The entry's name in the stack file."""
    hidden: tuple[str, ...] | None = None
    """Those of its values that are secrets. With any, Pulumi stores the whole entry encrypted."""

    @property
    def entry(self) -> Entry:
        return Entry(self.section, self.key)

    @property
    def identity(self) -> str:
        """Which thing on the cluster this is. It leaves out `key` where it can, so that a rename changes nothing."""
        raise NotImplementedError

    @property
    def claim(self) -> str:
        """What no two entries of a section may share, in words for an error."""
        return self.identity

    def parts(self) -> Sequence["Intent"]:
        """The entries that the loop plans for this one."""
        return [self]

    @property
    def declared_as(self) -> Entry:
        """The entry that this is one of the `parts` of."""
        return self.entry

    @property
    def title(self) -> str:
        """What a reader knows it by."""
        return str(self.entry)

    def manifests(self) -> Sequence[Obj]:
        """The objects that this asks for, as far as they are known without a cluster. Policies judge these."""
        return ()


def ambiguous_deletes(listed: Iterable[str], intents: Sequence[Intent]) -> list[str]:
    """One sentence for each bare name in `allowDelete` that fits several entries."""
    fits = {name: sorted({str(each.entry) for each in intents if each.key == name}) for name in listed}
    return [f"{name!r} in allowDelete fits {' and '.join(found)}" for name, found in fits.items() if len(found) > 1]


def clashes(intents: Iterable[Intent]) -> list[str]:
    """One sentence for each entry that repeats another's name or claim."""
    problems = []
    names: set[Entry] = set()
    claims: dict[tuple[str, str], Intent] = {}
    identities: dict[tuple[str, str], Intent] = {}
    for intent in intents:
        first = claims.setdefault((intent.section, intent.claim), intent)
        namesake = identities.setdefault((intent.section, intent.identity), intent)
        if intent.entry in names:
            problems.append(f"{intent.entry}: it is declared twice")
        elif first is not intent:
            problems.append(f"{intent.entry}: {first.entry} already claims {intent.claim}; keep one of them")
        elif namesake is not intent:
            problems.append(f"{intent.entry}: {namesake.entry} also gets the name {intent.identity}; keep one of them")
        names.add(intent.entry)
    return problems
