"""A Valkey object's part in a private CA's rotation."""

from certshift.pki.authority import Answer, Authority, Loaded, answer
from certshift.planning import Act, Done, Hold, Reason, Wait, World
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.planner import decide
from certshift.valkey.view import ValkeyView, observe

_NOT_TURNED_ON = (Reason.CLUSTER_NOT_FOUND, Reason.DATA_LOSS, Reason.DISRUPTION_NOT_ALLOWED)


def rotation_step(intent: ValkeyIntent, authority: Authority, world: World) -> Answer:
    """`decide` converges on the CA's present phase, so its being done is the answer for the nodes."""
    decision, seen = decide(intent, world), observe(intent, world)
    step = decision.step
    made = [(intent.namespace, name) for slot in intent.issuers for name in intent.certificate_names(slot)]
    # An object that is absent, or held in plaintext, has nothing to load.
    without_tls = isinstance(seen, ValkeyView) and not seen.in_use
    if without_tls and isinstance(step, Hold) and step.reason in _NOT_TURNED_ON:
        return Loaded(False, made)
    own = Wait(step.reason, step.message) if isinstance(step, Act | Wait) else step
    nodes = None if isinstance(own, Done) else own
    probed = decision.probed and (authority.new_witness is not None or not authority.root_changes)
    return answer([nodes, _clients_unseen(intent, authority)], Loaded(probed, made))


def _clients_unseen(intent: ValkeyIntent, authority: Authority) -> Hold | None:
    """It holds in `widen`, the last phase in which the nodes present a certificate under the old root."""
    served = intent.issuers.get("server")
    if served is None or served.name != authority.ref.name or not authority.root_changes or authority.phase != "widen":
        return None
    if authority.is_vouched(str(intent.entry)):
        return None
    return Hold(
        "ClientsUnseen",
        f"What the clients of {intent.target} trust cannot be seen, and one that has only the old root would refuse "
        "every node",
        f"give them both roots (the issuer's output trustBundle), then {authority.vouching(str(intent.entry))}",
    )
