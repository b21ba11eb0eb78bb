"""The whole stack file, and the intents that it resolves to."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field

from certshift.cluster.model import ClusterIntent, ClusterSpec
from certshift.etcd.model import EtcdIntent, EtcdSpec
from certshift.files.mistakes import nearest
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.spec.model import AppEntry, GatewaySpec
from certshift.multigres.model import MultigresSpec
from certshift.pki.model import IssuerSpec
from certshift.pki.sources import IssuerRef
from certshift.planning import Intent, Settings
from certshift.planning.intent import ambiguous_deletes, clashes
from certshift.temporal.model import TemporalSpec
from certshift.valkey.model import ValkeyIntent, ValkeySpec

EntryT = TypeVar("EntryT")


class StackFile(Settings):
    """The `certshift:` keys of a Pulumi stack file, with its includes merged in."""

    include: tuple[str, ...] = ()
    """Files, or patterns, with more of these keys, without the prefix. Relative to the project."""
    wave_size: Annotated[int, Field(ge=1)] | None = None
    """The `waveSize` of each gateway that gives none."""
    issuers: dict[str, IssuerSpec] = Field(default_factory=dict)
    """What signs certificates."""
    gateways: dict[str, GatewaySpec] = Field(default_factory=dict)
    """Shared Gateways."""
    apps: dict[str, AppEntry] = Field(default_factory=dict)
    """Hosts that get a ListenerSet of their own."""
    clusters: dict[str, ClusterSpec] = Field(default_factory=dict)
    """Clusters of any operator that get a server identity and a client certificate for that operator."""
    multigres: dict[str, MultigresSpec] = Field(default_factory=dict)
    """MultigresClusters, by name, that get internal mTLS."""
    temporal: dict[str, TemporalSpec] = Field(default_factory=dict)
    """TemporalClusters, by name, that get internode and frontend mTLS."""
    valkey: dict[str, ValkeySpec] = Field(default_factory=dict)
    """Clusters and standalone nodes of the Valkey operator, by name, that get TLS."""
    etcd: dict[str, EtcdSpec] = Field(default_factory=dict)
    """Cluster API clusters with an external etcd, by name, whose etcd client certificate is kept fresh."""

    def settings(self) -> Settings:
        return Settings.model_validate({name: getattr(self, name) for name in Settings.model_fields})

    def resolve(self, project: Path) -> tuple[list[Intent], list[str]]:
        """The entries that resolve, and a sentence that begins `SECTION.NAME: ` for each of the others."""
        sections: dict[str, Callable[[str, Any], Intent]] = {
            "issuers": lambda key, spec: spec.intent(key),
            "gateways": lambda key, spec: GatewayIntent.of(
                key, spec.model_copy(update={"wave_size": spec.wave_size or self.wave_size}), project
            ),
            "apps": lambda key, spec: AppIntent.of(
                key, spec, _look_up("gateway", self.gateways, spec.gateway), self._issuer
            ),
            "clusters": lambda key, spec: ClusterIntent.of(key, spec, self._issuer),
            "multigres": lambda key, spec: spec.intent(key, self._issuer),
            "temporal": lambda key, spec: spec.intent(key),
            "valkey": lambda key, spec: ValkeyIntent.of(key, spec, self._issuer),
            "etcd": lambda key, spec: EtcdIntent.of(key, spec, self._issuer),
        }
        intents, problems = list[Intent](), []
        for section, resolve in sections.items():
            for key, spec in getattr(self, section).items():
                try:
                    intents += resolve(key, spec).parts()
                except ValueError as error:
                    problems.append(f"{section}.{key}: {error}")
        unclear = ambiguous_deletes(self.allow_delete, intents)
        problems += [f"allowDelete: {each}; list the one that you mean" for each in unclear]
        return intents, problems + clashes(intents)

    def _issuer(self, key: str | None) -> IssuerRef:
        if key is None:
            raise ValueError("certManager needs an issuer: the key of an entry under certshift:issuers")
        return _look_up("issuer", self.issuers, key).intent(key).ref


def _look_up(what: str, entries: Mapping[str, EntryT], key: str) -> EntryT:
    if key not in entries:
        meant = nearest(key, entries)
        raise ValueError(
            f"{what} {key!r} is not under certshift:{what}s" + (f"; did you mean {meant!r}?" if meant else "")
        )
    return entries[key]
