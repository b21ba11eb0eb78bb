"""Whether a roll keeps the data. The operator fails over only nodes that it can reach, and restarts the rest empty."""

from certshift.certs.clients import Face, lost_names, rare_key
from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import read_certificates, stored_certificates
from certshift.planning import Hold, Reason, Wait
from certshift.valkey.contents import Loadout, Slots, distrust, loadout_of
from certshift.valkey.evidence import handshakes, probes_each_pod
from certshift.valkey.mounting import started_before
from certshift.valkey.reloading import reloads_now
from certshift.valkey.view import ValkeyView


def accepts_split(seen: ValkeyView) -> bool:
    """Whether the stack file accepts a roll in which old and new pods cannot talk."""
    return seen.data_loss.given or (seen.disruption.given and not seen.lost_on_disk)


def split_hold(seen: ValkeyView, reason: str, cause: str, other_fix: str = "") -> Hold | None:
    """For such a roll. It loses the data, unless each node finds that on its own volume."""
    consent = seen.data_loss if seen.lost_on_disk else seen.disruption
    accept = f"{'back up the data' if seen.lost_on_disk else 'plan a window'} and set `{consent.setting}`"
    fix = f"{other_fix}, or {accept}" if other_fix else accept
    return None if accepts_split(seen) else consent.hold(reason, cause, fix)


def split_harm(seen: ValkeyView) -> str:
    return "loses its data" if seen.lost_on_disk else "fails commands until every pod has restarted"


def switch_hold(seen: ValkeyView, way: str) -> Hold | None:
    """For turning TLS `on` or `off`."""
    if seen.live is None:
        return None
    cause = f"Turning TLS {way} for {seen} {split_harm(seen)}"
    if seen.lost_on_disk:
        cause += f": old and new pods cannot talk and {seen.lost_on_disk}, so each one restarts empty"
    else:
        cause += ", and until each client has switched too. Its volumes keep the data"
    reason = Reason.DATA_LOSS if seen.lost_on_disk else Reason.DISRUPTION_NOT_ALLOWED
    return split_hold(seen, reason, cause, "copy the data to a new cluster")


def restart_hold(seen: ValkeyView) -> Hold | None:
    if seen.live is None or seen.survives_restart:
        return None
    change = f"The change of {', '.join(seen.restarting_edits)}" if seen.restarting_edits else "The change"
    cause = f"{change} restarts the pods of {seen}, which has no replica to keep its data, and {seen.lost_on_disk}"
    return split_hold(seen, Reason.DATA_LOSS, cause, "add a replica in a run of its own" * seen.intent.is_cluster)


def client_hold(seen: ValkeyView, coming: Face, served: Face | None = None) -> Hold | None:
    """For a new server certificate, before any node can load it. `served` is what a connection showed."""
    present = served or _present_face(seen)
    if present is None or seen.data_loss.given:
        return None
    if lost := lost_names(present.names, coming.names):
        fix = "keep that under dnsNames" if "server" in seen.intent.issuers else "give a Secret that has it"
        return seen.disruption_hold(f"The certificate of {seen} {lost}", fix)
    rare = rare_key(present.key, coming.key)
    return seen.disruption_hold(f"The certificate of {seen} {rare}", "keep the type of key") if rare else None


def _present_face(seen: ValkeyView) -> Face | None:
    """A deleted Secret leaves the nodes with what its Certificate asked for."""
    recorded = seen.record.loaded if seen.record and seen.record.secrets == seen.names else None
    chain = read_certificates(recorded.chains[0].encode()) if recorded else stored_certificates(seen.server_secret)
    if chain:
        return Face.of(chain[0])
    name = seen.names.get("server")
    certificate = seen.certificate(name) if name and seen.world.cluster.can_list(CERTIFICATE, seen.namespace) else None
    return Face.asked_by(certificate["spec"]) if certificate and "spec" in certificate else None


def roll_hold(seen: ValkeyView, slots: Slots) -> Hold | Wait | None:
    """For a roll from one TLS setup to another."""
    if seen.live is None or accepts_split(seen):
        return None
    if hold := restart_hold(seen):
        return hold
    answers = handshakes(seen, slots)
    if answers.wait:
        return answers.wait
    coming, served = Face.of(slots["server"].chain[0]), [each.served for _, each in answers.results if each.served]
    if served and (hold := client_hold(seen, coming, Face.of(served[0][0]))):
        return hold
    refused = next(((probe, result) for probe, result in answers.results if result.outcome == "refused"), None)
    fault = f"a node with the new Secret fails against {refused[0].endpoint}: {refused[1].detail}" if refused else None
    if not fault and (answers.why_not or not probes_each_pod(seen) or seen.rolling):
        running = _running(seen)
        if running is None:
            cause = f"Nothing shows which root the pods of {seen} have loaded, and a roll to another one "
            return split_hold(seen, "RootUnknown", cause + split_harm(seen), "let the probe reach each pod")
        fault = next(filter(None, (distrust(each, loadout_of(slots), seen.world.now) for each in running)), None)
    if fault is None:
        return None
    if seen.server_secret is None:
        cause = f"Secret {seen.names['server']} of {seen} is gone, and a roll to the new one {split_harm(seen)}"
        return split_hold(seen, "SecretNotFound", cause, "restore it, or name the Secret that the nodes had before")
    if seen.rolling:
        return Wait(Reason.ROLLING_OUT, f"{seen} must finish its roll before the next change")
    cause = f"Rolling {seen} {split_harm(seen)}, because {fault}"
    if "expired" in fault:
        fix = "renew the Secret that the pods mount and run `CONFIG SET tls-cert-file /tls/tls.crt` on each node"
        return split_hold(seen, "ServedCertificateExpired", cause, fix)
    fix = f"give it in a new Secret with `{seen.bridging.setting}`"
    if "server" in seen.intent.issuers:
        fix = f"set `{seen.bridging.setting}`"
    fix = f"keep the present root; or, once clients trust the new one, {fix}"
    return split_hold(seen, "RootChange", cause, fix)


def splits(seen: ValkeyView, slots: Slots) -> bool:
    """Whether the certificates show that old and new pods could not talk, in a roll that is accepted anyway."""
    running = _running(seen) if seen.names and accepts_split(seen) else None
    return any(distrust(each, loadout_of(slots), seen.world.now) for each in running or ())


def _running(seen: ValkeyView) -> list[Loadout] | None:
    """All that some node may have loaded, by the Secrets and the record."""
    recorded = seen.record.loaded if seen.record and seen.record.secrets == seen.names else None
    found = [recorded] if recorded else []
    if None in seen.mounts:
        return None
    for name in sorted({seen.names["server"], *filter(None, seen.mounts)}):
        if recorded and name == seen.names["server"]:
            continue
        names = seen.names | {"server": name}
        secrets = {slot: seen.secret(each) for slot, each in names.items()}
        chains = [stored_certificates(secrets[slot], "tls.crt") for slot in ("server", "outbound") if slot in secrets]
        roots = stored_certificates(secrets.get("serverCA", secrets["server"]), "ca.crt")
        if not (all(chains) and roots):
            return None
        if not (reloads_now(seen) or seen.rolling) and started_before(seen, chains[0][0].not_valid_before_utc):
            return None
        found.append(Loadout.of(chains, roots))
    return found
