"""Whether a roll keeps the data. The operator fails over only nodes that it can reach, and restarts the rest empty."""

from certshift.certs.material import stored_certificates
from certshift.planning import Hold, Reason, Wait
from certshift.valkey.contents import Loadout, Slots, distrust, loadout_of
from certshift.valkey.evidence import handshakes, probes_each_pod
from certshift.valkey.mounting import started_before
from certshift.valkey.reloading import reloads_now
from certshift.valkey.view import ValkeyView

ACCEPT = "back up the data and set `allowDataLoss: true`"


def switch_hold(seen: ValkeyView, way: str) -> Hold | None:
    """For turning TLS `on` or `off`."""
    if seen.live is None or seen.intent.spec.allow_data_loss:
        return None
    return Hold(
        Reason.DATA_LOSS,
        f"Turning TLS {way} for {seen} loses its data: old and new pods cannot talk, so each one restarts empty",
        f"copy the data to a new cluster, or {ACCEPT}",
    )


def roll_hold(seen: ValkeyView, slots: Slots) -> Hold | Wait | None:
    """For a roll from one TLS setup to another."""
    if seen.live is None or seen.intent.spec.allow_data_loss:
        return None
    if not seen.survives_restart:
        cause = f"The change restarts the pods of {seen}, which has no replica and no persistence to keep its data"
        return Hold(Reason.DATA_LOSS, cause, f"add a replica, or {ACCEPT}" if seen.intent.is_cluster else ACCEPT)
    answers = handshakes(seen, slots)
    if answers.wait:
        return answers.wait
    refused = next(((probe, result) for probe, result in answers.results if result.outcome == "refused"), None)
    fault = f"a node with the new Secret fails against {refused[0].endpoint}: {refused[1].detail}" if refused else None
    if not fault and (answers.why_not or not probes_each_pod(seen) or seen.rolling):
        running = _running(seen)
        if running is None:
            cause = f"Nothing shows which root the pods of {seen} have loaded, and a roll to another one loses the data"
            return Hold("RootUnknown", cause, f"let the probe reach each pod, or {ACCEPT}")
        fault = next(filter(None, (distrust(each, loadout_of(slots), seen.world.now) for each in running)), None)
    if fault is None:
        return None
    if seen.rolling:
        return Wait(Reason.ROLLING_OUT, f"{seen} must finish its roll before the next change")
    cause = f"Rolling {seen} would lose its data, because {fault}"
    if "expired" in fault:
        fix = "renew the Secret that the pods mount and run `CONFIG SET tls-cert-file /tls/tls.crt` on each node"
        return Hold("ServedCertificateExpired", cause, f"{fix}, or {ACCEPT}")
    fix = "keep the present root; or, once clients trust the new one, give it in a new Secret with `bridgeRoots: true`"
    if "server" in seen.intent.issuers:
        fix = "keep the present root; or, once clients trust the new one, set `bridgeRoots: true`"
    return Hold("RootChange", cause, f"{fix}; or {ACCEPT}")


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
