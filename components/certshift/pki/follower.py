"""A stack's part in the rotation of a private CA that another stack owns: it loads each phase, and says so."""

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER
from certshift.kube.writes import annotate
from certshift.pki.authority import read_authority
from certshift.pki.ca_model import CaLoaded
from certshift.pki.consumers import blockers, combine, poll_entries
from certshift.pki.model import IssuerIntent
from certshift.planning import Act, Decision, Done, World
from certshift.planning.records import is_ours


def follow_rotation(intent: IssuerIntent, world: World) -> Decision | None:
    """None unless the `existing` issuer is such a CA, and is rotating."""
    authority = read_authority(intent.ref, world)
    if authority is None or authority.record.old is None:
        return None
    issuer = world.cluster.get(CLUSTER_ISSUER, None, intent.ref.name)
    if issuer is None or is_ours(issuer, world.stack):
        return None
    poll, what = poll_entries(authority, world), f"phase {authority.phase} of the rotation of {intent.ref}"
    details = {"phase": authority.phase, "trustBundle": authority.bundle.decode()}
    if poll.lags:
        preview = f"Load {what}, and tell the stack that owns it. {blockers(poll.lags)}".strip()
        return Decision(intent.entry, combine(poll.lags, authority), details=details, preview=preview)
    loaded = CaLoaded(step=authority.step)
    writes = [
        annotate(CERTIFICATE, found, loaded.annotations(found))
        for place in sorted(poll.certificates)
        if (found := world.cluster.get(CERTIFICATE, *place))
        and is_ours(found, world.stack)
        and found["spec"]["issuerRef"]["name"] == intent.ref.name
        and CaLoaded.read(found) != loaded
    ]
    if writes:
        return Decision(intent.entry, Act("ReportingPhase", f"Recording that this stack has loaded {what}", writes))
    done = Done("Following", f"This stack has loaded {what}. Run `pulumi up` in the stack that owns it, and then here.")
    return Decision(intent.entry, done, poll.probed, details)
