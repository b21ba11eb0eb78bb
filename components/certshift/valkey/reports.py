"""The words of previews and outputs."""

from collections.abc import Mapping

from certshift.certs.material import covers, dns_names, signed_by, stored_certificates
from certshift.kube.objects import describe, dig
from certshift.pki.issuers import find_issuer, signers_of
from certshift.planning import Act, Done, Reason, Step, Wait
from certshift.valkey.contents import Slots
from certshift.valkey.issuing import Feed
from certshift.valkey.reloading import Reloading, configured
from certshift.valkey.safety import accepts_split
from certshift.valkey.view import ValkeyView

_ISSUING = (Reason.ISSUER_PENDING, Reason.ISSUING_CERTIFICATE, Reason.CERTIFICATE_PENDING, Reason.REISSUING)
_ROLL = "the operator restarts the pods one at a time"


def tls_condition(step: Step, seen: ValkeyView | None) -> dict[str, object]:
    """The operator has no condition for TLS, so the output gives one. It is about the nodes, whatever is held."""
    nodes = {bool(each) for each in seen.mounts or [seen.names.get("server")]} if seen else set()
    status = str(nodes.pop()) if len(nodes) == 1 else "Unknown"
    return {"TLSConfigured": {"status": status, "reason": str(step.reason)}}


def spec_change(seen: ValkeyView) -> str:
    edits = ", ".join(seen.restarting_edits)
    return f"Writing the spec of {seen}" + (f"; for {edits}, {_roll(seen)}" if edits else "")


def _roll(seen: ValkeyView) -> str:
    return _ROLL if seen.survives_restart else f"{_ROLL}, which empties it"


def _split(seen: ValkeyView) -> str:
    return "empties it" if seen.lost_on_disk else "fails commands until every pod has restarted"


def change(seen: ValkeyView, names: Mapping[str, str], reloading: Reloading, splits: bool) -> tuple[str, str]:
    secret = f"Secret {names['server']}" + (", with certificate reloading" if reloading.on else "")
    if seen.live is None:
        return "Creating", f"Creating {seen} with {secret}"
    if not seen.names:
        return "TurningTlsOn", f"Turning TLS on for {seen} with {secret}, which {_split(seen)}"
    if splits:
        return "ChangingSecret", f"Rolling {seen} onto another root with {secret}, which {_split(seen)}"
    if names != seen.names:
        return "ChangingSecret", f"Changing {seen} to {secret}; {_roll(seen)}"
    if reloading.value != configured(seen.spec):
        way = f"to every {reloading.value} s" if reloading.on else "off"
        return "SettingReload", f"Setting certificate reloading {way} for {seen}; {_roll(seen)}"
    return "WritingSpec", spec_change(seen)


def preview(seen: ValkeyView, step: Act | Wait) -> str:
    steps = [step.message.rstrip(".")]
    if step.reason in (*_ISSUING, Reason.RECORDING_SECRET):
        steps.append("check the certificates' names, usages and chains")
        if seen.live is None:
            steps.append(f"create {seen} with TLS at {seen.layout}")
        elif not seen.names:
            steps.append(f"turn TLS on at {seen.layout} of {seen}, which {_split(seen)}")
        elif _leaves_root(seen) and not seen.bridging.given:
            if not accepts_split(seen):
                return "; then ".join(steps) + "; then hold, since the issuer has another root: see bridgeRoots."
            steps.append(f"roll {seen} onto another root, which {_split(seen)}")
        else:
            steps.append(f"have the nodes load them, by a reload or else a roll that keeps the data ({_ROLL})")
    steps.append("wait until the operator reports it healthy")
    if seen.intent.spec.tls and not seen.intent.spec.probe.status_only:
        steps.append("compare what each pod serves with the Secret")
    return "; then ".join(steps) + "."


def _leaves_root(seen: ValkeyView) -> bool:
    """Whether it is known already that the nodes will not trust what the issuer signs."""
    issuer, roots = seen.intent.issuers.get("server"), stored_certificates(seen.server_secret, "ca.crt")
    if issuer is None or not roots or "serverCA" in seen.names:
        return False
    signers = signers_of(issuer, seen.namespace, seen.world)
    if not signers:
        return issuer.made_by is not None and find_issuer(issuer, seen.namespace, seen.world) is None
    return not any(each in roots or signed_by(each, root) for each in signers for root in roots)


def done(seen: ValkeyView, reloading: Reloading, why_not: str) -> Done:
    secret, address = f"Secret {seen.names['server']}", seen.intent.spec.probe.address
    renewals = (
        f"Renewals are reloaded within {reloading.value} s of reaching a pod."
        if reloading.on
        else f"A renewal is served after the next `pulumi up`, which restarts the pods ({reloading.why_not})."
    )
    if why_not:
        return Done("ConfiguredByStatus", f"{seen} uses {secret}, by its status alone ({why_not}). {renewals}")
    return Done("Serving", f"{address or 'Each pod'} of {seen} answered with the certificate in {secret}. {renewals}")


def warnings(seen: ValkeyView, goal: Slots, feeds: Mapping[str, Feed]) -> tuple[str, ...]:
    found, server = [], goal["server"]
    if dig(seen.spec, "exporter", "enabled") and not covers(dns_names(server.chain[0]), "localhost"):
        found.append(f"The certificate in {describe(server.secret)} is not for localhost, which the exporter may dial.")
    if feeds["server"].fills or server.composed:
        found.append("While two roots are trusted, a renewal reaches the pods only through `pulumi up`.")
    return tuple(found)
