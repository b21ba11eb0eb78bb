"""A Valkey object's part in a private CA's rotation."""

from certshift.pki.authority import Loaded
from certshift.planning import Act, Done, Hold, Wait, World
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.planner import decide


def rotation_step(intent: ValkeyIntent, world: World) -> Loaded | Wait | Hold:
    """`decide` converges on the CA's present phase, so its being done is the answer."""
    decision = decide(intent, world)
    step = decision.step
    if isinstance(step, Done):
        return Loaded(decision.probed)
    return Wait(step.reason, step.message) if isinstance(step, Act | Wait) else step
