"""A Valkey object's part in a private CA's rotation."""

from certshift.pki.authority import Authority, Loaded
from certshift.planning import Act, Done, Pending, Reason, Wait, World
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.planner import decide
from certshift.valkey.view import ValkeyView, observe


def rotation_step(intent: ValkeyIntent, authority: Authority, world: World) -> Loaded | Pending:
    """`decide` converges on the CA's present phase, so its being done is the answer."""
    decision = decide(intent, world)
    step = decision.step
    if isinstance(step, Done):
        return Loaded(decision.probed)
    if isinstance(step, Act | Wait):
        return Wait(step.reason, step.message)
    seen = observe(intent, world)
    # An object that is absent, or held in plaintext, has nothing to load.
    without_tls = (
        step.reason in (Reason.CLUSTER_NOT_FOUND, Reason.DATA_LOSS) and isinstance(seen, ValkeyView) and not seen.in_use
    )
    return Loaded(False) if without_tls else step
