"""The words of previews and outputs."""

from collections.abc import Mapping

from certshift.certs.material import covers, dns_names, signed_by, stored_certificates
from certshift.kube.objects import describe, dig
from certshift.pki.issuers import find_issuer, signers_of
from certshift.planning import Act, Done, Reason, Step, Wait
from certshift.valkey.contents import Slots
from certshift.valkey.issuing import Feed
from certshift.valkey.reloading import Reloading, configured
from certshift.valkey.view import ValkeyView

_ISSUING = (Reason.ISSUER_PENDING, Reason.ISSUING_CERTIFICATE, Reason.CERTIFICATE_PENDING, Reason.REISSUING)
_ROLL = "the operator restarts the pods one at a time"


def tls_condition(step: Step) -> dict[str, object]:
    """The operator has no condition for TLS, so the output gives one."""
    on = isinstance(step, Done) and step.reason != Reason.TLS_OFF
    return {"TLSConfigured": {"status": str(on), "reason": str(step.reason)}}


def change(seen: ValkeyView, names: Mapping[str, str], reloading: Reloading) -> tuple[str, str]:
    secret = f"Secret {names['server']}" + (", with certificate reloading" if reloading.on else "")
    if seen.live is None:
        return "Creating", f"Creating {seen} with {secret}"
    if not seen.names:
        return "TurningTlsOn", f"Turning TLS on for {seen} with {secret}, which empties it"
    if names != seen.names:
        return "ChangingSecret", f"Changing {seen} to {secret}; {_ROLL}"
    if reloading.value != configured(seen.spec):
        way = f"to every {reloading.value} s" if reloading.on else "off"
        return "SettingReload", f"Setting certificate reloading {way} for {seen}; {_ROLL}"
    return "WritingSpec", f"Writing the spec of {seen}"


def preview(seen: ValkeyView, step: Act | Wait) -> str:
    steps = [step.message.rstrip(".")]
    if step.reason in (*_ISSUING, Reason.RECORDING_SECRET):
        steps.append("check the certificates' names, usages and chains")
        if seen.live is None:
            steps.append(f"create {seen} with TLS at {seen.layout}")
        elif not seen.names:
            steps.append(f"turn TLS on at {seen.layout}, which empties {seen}")
        elif _leaves_root(seen) and not seen.intent.spec.bridge_roots:
            if not seen.intent.spec.allow_data_loss:
                return "; then ".join(steps) + "; then hold, since the issuer has another root: see bridgeRoots."
            steps.append(f"roll the nodes onto another root, which empties {seen}")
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
    if seen.intent.spec.allow_data_loss:
        found.append("allowDataLoss is still set. Remove it, so that a later change cannot empty the cluster.")
    return tuple(found)
