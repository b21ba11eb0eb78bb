"""The whole stack file, and the intents that it resolves to."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field

from certshift.cluster.model import ClusterIntent, ClusterSpec
from certshift.errors import InputError
from certshift.etcd.model import EtcdIntent, EtcdSpec
from certshift.files.mistakes import nearest
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.spec.model import AppEntry, GatewaySpec
from certshift.multigres.model import MultigresSpec
from certshift.pki.model import IssuerSpec
from certshift.pki.sources import IssuerRef
from certshift.planning import Entry, Intent, Settings
from certshift.planning.intent import clashes
from certshift.rules.intents import broken_rules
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

    def intents(self, project: Path) -> list[Intent]:
        """Raises one InputError with every reference that leads nowhere, and every rule that is broken."""
        intents, problems = self.resolve(project)
        if problems := problems + broken_rules(intents):
            raise InputError(*problems)
        return intents

    def resolve(self, project: Path) -> tuple[list[Intent], list[str]]:
        """The entries that resolve, and a sentence that begins `SECTION.NAME: ` for each of the others."""
        intents, problems = [], []
        for entry, resolve in self._resolvers(project):
            try:
                intents.append(resolve())
            except ValueError as error:
                problems.append(f"{entry}: {error}")
        return intents, problems + clashes(intents)

    def _resolvers(self, project: Path) -> Iterator[tuple[Entry, Callable[[], Intent]]]:
        for key, issuer in self.issuers.items():
            yield Entry("issuers", key), partial(issuer.intent, key)
        for key, gateway in self.gateways.items():
            spec = gateway.model_copy(update={"wave_size": gateway.wave_size or self.wave_size})
            yield Entry("gateways", key), partial(GatewayIntent.of, key, spec, project)
        for key, app in self.apps.items():
            yield Entry("apps", key), partial(self._app, key, app)
        for key, cluster in self.clusters.items():
            yield Entry("clusters", key), partial(ClusterIntent.of, key, cluster, self._issuer)
        for key, multigres in self.multigres.items():
            yield Entry("multigres", key), partial(multigres.intent, key, self._issuer)
        for key, temporal in self.temporal.items():
            yield Entry("temporal", key), partial(temporal.intent, key)
        for key, valkey in self.valkey.items():
            yield Entry("valkey", key), partial(ValkeyIntent.of, key, valkey, self._issuer)
        for key, etcd in self.etcd.items():
            yield Entry("etcd", key), partial(EtcdIntent.of, key, etcd, self._issuer)

    def _app(self, key: str, app: AppEntry) -> AppIntent:
        return AppIntent.of(key, app, _look_up("gateway", self.gateways, app.gateway), self._issuer)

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
