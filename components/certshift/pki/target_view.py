"""An operator's object, and the Certificates and Secrets that the operator keeps beside it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj
from certshift.pki.consent import Consent
from certshift.planning import Done, Hold, Reason, World
from certshift.planning.notes import Notes
from certshift.planning.targets import TargetIntent
from certshift.probes.verdict import Verdict

IntentT = TypeVar("IntentT", bound=TargetIntent)


@dataclass(frozen=True)
class TargetView(Generic[IntentT]):
    intent: IntentT
    world: World

    def __str__(self) -> str:
        return str(self.intent.target)

    @property
    def namespace(self) -> str:
        return self.intent.target.namespace

    @property
    def live(self) -> Obj | None:
        return self.intent.target.live(self.world)

    @property
    def removed(self) -> Done:
        """For an entry that has left the stack."""
        return Done("Removed", f"{self} is left as it is." if self.live else f"{self} is gone.")

    @cached_property
    def other_writer(self) -> str | None:
        return self.intent.target.other_writer(self.world)

    def with_writer(self, preview: str) -> str:
        note = f" A change to the spec is left to {self.other_writer}, and the run ends there."
        return preview + note if preview and self.other_writer else preview

    @cached_property
    def notes(self) -> Notes:
        target = self.intent.target
        readable = self.world.cluster.can_list(target.kind, target.namespace)
        return Notes(self.world, target.namespace, target.kind.name, target.name, self.live if readable else None)

    @cached_property
    def disruption(self) -> Consent:
        return Consent(self.intent, self.notes, "allowDisruption", self.intent.spec.allow_disruption)

    def disruption_hold(self, cause: str, other_fix: str = "") -> Hold | None:
        accept = f"set {self.disruption.setting} on {self.intent.entry}"
        fix = f"{other_fix}, or {accept}" if other_fix else accept
        return self.disruption.hold(Reason.DISRUPTION_NOT_ALLOWED, cause, fix)

    def switch_hold(self, change: str, harm: str) -> Hold | None:
        return self.disruption_hold(f"This would {change} on the running {self}. It has no mixed mode, so {harm}")

    def mtls_on(self, what: str, verdict: Verdict, seen: str) -> Done:
        proof = seen if verdict.probed else f"Checked by status alone: {verdict.why_not.rstrip('.')}."
        return Done("MtlsOn", f"{self} has {what} mTLS. {proof}")

    def certificate(self, name: str) -> Obj | None:
        return self.world.cluster.get(CERTIFICATE, self.namespace, name)

    def secret(self, name: str) -> Obj | None:
        return self.world.cluster.get(SECRET, self.namespace, name)
