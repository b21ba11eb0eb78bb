"""One entry, and what the cluster holds for it in this round."""

from functools import cached_property

from certshift.certs.material import Material, material_in
from certshift.kube.objects import Obj, dig
from certshift.pki.target_view import TargetView
from certshift.temporal.hierarchy import Hierarchy, Member
from certshift.temporal.model import TemporalIntent


class View(TargetView[TemporalIntent]):
    @cached_property
    def tls(self) -> Obj:
        return {"mTLS": self.intent.spec.mtls()}

    @cached_property
    def present(self) -> Hierarchy:
        return Hierarchy(self.namespace, self.intent.name, dig(self.live, "spec") or {})

    @cached_property
    def wanted(self) -> Hierarchy:
        return Hierarchy(self.namespace, self.intent.name, self.intent.target.spec_after(self.tls, self.world))

    def material(self, member: Member) -> Material | None:
        return material_in(self.secret(member.secret))
