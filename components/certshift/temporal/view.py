"""One entry, and what the cluster holds for it in this round."""

from functools import cached_property

from certshift.certs.material import Material, material_in
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, dig
from certshift.kube.writes import annotate
from certshift.pki.target_view import TargetView
from certshift.planning import Act
from certshift.planning.records import Record
from certshift.temporal.hierarchy import Hierarchy, Member
from certshift.temporal.model import TemporalIntent
from certshift.values import short_hash

RESTART_ANNOTATION = "certshift.io/restarted-for"
"""On the TemporalCluster, whose annotations the operator copies to every pod."""


class CaRecord(Record):
    """Where a rotation stands. On the root's Secret, since any new annotation on the cluster restarts all its pods."""

    annotation = "certshift.io/temporal-ca"
    generation: int = 1
    intermediate_generation: int = 1
    retired: tuple[str, ...] = ()
    """Fingerprints of certificates to replace, with all that they signed. Emptied once the restart is asked for."""
    changes_root: bool = False

    @property
    def restart_token(self) -> str:
        return short_hash(",".join(self.retired))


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

    @property
    def record(self) -> CaRecord:
        return CaRecord.read(self.secret(self.wanted.root.secret)) or CaRecord()

    def note(self, record: CaRecord, reason: str, message: str) -> Act:
        secret = self.secret(self.wanted.root.secret)
        assert secret is not None
        return Act(reason, message, [annotate(SECRET, secret, record.annotations(secret))])

    def material(self, member: Member) -> Material | None:
        return material_in(self.secret(member.secret))
