"""One entry, and what the cluster holds for it in this round."""

from dataclasses import dataclass
from functools import cached_property

from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, dig
from certshift.pki.kinds import CERTIFICATE
from certshift.pki.material import Material, material_in
from certshift.planning import World
from certshift.temporal.hierarchy import Hierarchy, Member
from certshift.temporal.model import TemporalIntent


@dataclass(frozen=True)
class View:
    intent: TemporalIntent
    world: World

    def __str__(self) -> str:
        return str(self.intent.target)

    @property
    def namespace(self) -> str:
        return self.intent.spec.namespace

    @property
    def live(self) -> Obj | None:
        return self.intent.target.live(self.world)

    @cached_property
    def tls(self) -> Obj:
        return {"mTLS": self.intent.spec.mtls()}

    @cached_property
    def present(self) -> Hierarchy:
        return Hierarchy(self.namespace, self.intent.name, dig(self.live, "spec") or {})

    @cached_property
    def wanted(self) -> Hierarchy:
        return Hierarchy(self.namespace, self.intent.name, self.intent.target.spec_after(self.tls, self.world))

    def secret(self, name: str) -> Obj | None:
        return self.world.cluster.get(SECRET, self.namespace, name)

    def certificate(self, name: str) -> Obj | None:
        return self.world.cluster.get(CERTIFICATE, self.namespace, name)

    def material(self, member: Member) -> Material | None:
        return material_in(self.secret(member.secret))
