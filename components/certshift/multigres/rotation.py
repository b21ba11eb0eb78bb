"""A Multigres cluster's part in a private CA's rotation. Its pods trust one root each, so trust cannot be widened."""

from certshift.multigres import issuer, rollout
from certshift.multigres.model import MultigresIntent
from certshift.multigres.planner import decide
from certshift.multigres.view import View, has_internal_tls
from certshift.pki.authority import Authority, Loaded
from certshift.planning import Done, Hold, Reason, Wait, World


def rotation_step(intent: MultigresIntent, authority: Authority, world: World) -> Loaded | Wait | Hold:
    view = View(intent, world)
    if not has_internal_tls(view.live):
        return Loaded(False)
    certificates = [(view.namespace, name) for name in view.secrets]
    if authority.phase == "widen":
        # The last moment at which a hold costs nothing: the issuer still signs under the old root.
        moves = authority.root_changes and issuer.leaves_root(view, authority.new_root)
        hold = moves and (
            issuer.window_hold(f"{authority.ref} would change its root", view) or issuer.alias_strangers(view)
        )
        return hold or Loaded(False, certificates)
    decision = decide(view)
    if isinstance(decision.step, Hold):
        return decision.step
    if not isinstance(decision.step, Done):
        return Wait(decision.step.reason, decision.step.message)
    if not all((found := view.material(name)) and authority.signed(found.leaf) for name in view.secrets.values()):
        return Wait(Reason.CERTIFICATE_PENDING, f"the certificates of {view} are not under the new signer yet")
    if authority.phase != "narrow" or authority.old_witness is None:
        return Loaded(decision.probed, certificates)
    verdict = rollout.verify(view, authority.old_witness)
    return verdict if isinstance(verdict, Wait) else Loaded(verdict.probed, certificates)
