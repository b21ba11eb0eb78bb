"""A Multigres cluster's part in a private CA's rotation. Its pods trust one root each, so trust cannot be widened."""

from certshift.multigres import issuer, rollout
from certshift.multigres.model import MultigresIntent
from certshift.multigres.planner import decide
from certshift.multigres.view import View, has_internal_tls
from certshift.pki.authority import Answer, Authority, Loaded, answer
from certshift.planning import Act, Done, Reason, Wait, World


def rotation_step(intent: MultigresIntent, authority: Authority, world: World) -> Answer:
    view = View(intent, world)
    if not has_internal_tls(view.live):
        return Loaded(False)
    unprobed = Loaded(False, [(view.namespace, name) for name in view.secrets])
    if authority.phase == "widen":
        # The last moment at which a hold costs nothing: the issuer still signs under the old root.
        root = authority.new_root
        if not authority.root_changes or (root and not issuer.leaves_root(view, root)):
            return unprobed
        window = issuer.window_hold(f"{authority.ref} would change its root", view)
        return answer([window, issuer.alias_strangers(view)], unprobed)
    decision = decide(view)
    if not isinstance(step := decision.step, Done):
        return answer([Wait(step.reason, step.message) if isinstance(step, Act | Wait) else step], unprobed)
    if not all((found := view.material(name)) and authority.signed(found.leaf) for name in view.secrets.values()):
        wait = Wait(Reason.CERTIFICATE_PENDING, f"the certificates of {view} are not under the new signer yet")
        return answer([wait], unprobed)
    if authority.phase != "narrow" or authority.old_witness is None:
        return Loaded(decision.probed, unprobed.certificates)
    verdict = rollout.verify(view, authority.old_witness)
    return answer([verdict], unprobed) if isinstance(verdict, Wait) else Loaded(verdict.probed, unprobed.certificates)
