"""An operator's object, and the Certificates and Secrets that the operator keeps beside it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj
from certshift.planning import Done, Hold, Reason, World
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

    def switch_hold(self, change: str, harm: str) -> Hold:
        cause = f"This would {change} on the running {self}. It has no mixed mode, so {harm}"
        return Hold(Reason.DISRUPTION_NOT_ALLOWED, cause, f"set allowDisruption: true on {self.intent.entry}")

    def mtls_on(self, what: str, verdict: Verdict, seen: str) -> Done:
        proof = seen if verdict.probed else f"Checked by status alone: {verdict.why_not.rstrip('.')}."
        return Done("MtlsOn", f"{self} has {what} mTLS. {proof}")

    def certificate(self, name: str) -> Obj | None:
        return self.world.cluster.get(CERTIFICATE, self.namespace, name)

    def secret(self, name: str) -> Obj | None:
        return self.world.cluster.get(SECRET, self.namespace, name)
