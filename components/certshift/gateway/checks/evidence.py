"""Real requests before and after a change, and whether the answers got worse."""

from collections.abc import Sequence

from certshift.certs.material import Material, read_material
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import probe_paths
from certshift.gateway.observe.topology import Listener
from certshift.gateway.spec.records import Reading
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import dig
from certshift.planning import Hold, Reason, Wait
from certshift.probes.https import Answer, HttpsProbe
from certshift.values import split_address

Baseline = tuple[Reading, ...]
_TRIES = 3
_TRIES_FOR_PROXY = 20
"""About half a minute, for the proxy to take a configuration that the controller has already reported."""
_MOST_NEIGHBOURS = 20


def probes_wanted(move: Move) -> bool:
    return not (move.view.intent.spec.probe.status_only or move.intent.spec.probe.status_only)


def probe_for(move: Move, hostname: str, path: str, occasion: str, key: str | None = None) -> HttpsProbe | None:
    """None while the Gateway has no address."""
    given = move.view.intent.spec.probe.address
    published = [each["value"] for each in dig(move.view.gateway, "status", "addresses") or []]
    if not given and not published:
        return None
    address, port = split_address(given) if given else (published[0], None)
    return HttpsProbe(address, port or move.port, hostname, path, move.view.intent.roots, occasion, key)


def take_baseline(move: Move, serving: Listener | None, occasion: str, *, strict: bool) -> Baseline | Wait | Hold:
    """`strict` also asks for a certificate that is the listener's own, which shows the address to be right."""
    if not probes_wanted(move):
        return ()
    paths = [move.intent.spec.probe.path] if move.intent.spec.probe.path else probe_paths(move)
    wanted: list[tuple[str, str, str | None]] = [(move.probe_hostname, path, None) for path in paths]
    wanted += [(move.probe_hostname, paths[0], key) for key in _key_types(move)]
    wanted += [(host, "/", None) for host in neighbours(move)]
    expected = _fingerprints(move, serving) if strict else None
    readings, missing = [], []
    for hostname, path, key in wanted:
        probe = probe_for(move, hostname, path, occasion, key)
        if probe is None:
            return _no_baseline(move, f"{move.view.parent} has no address in its status")
        own, answers = hostname == move.probe_hostname, move.world.results(probe)
        fault = _unfit(answers[-1], expected if own else None) if answers else "no answer yet"
        if not fault:
            last = answers[-1]
            trusted = not last.distrust
            readings.append(
                Reading(hostname=hostname, path=path, status=last.status, alpn=last.alpn, trusted=trusted, key=key)
            )
        elif len(answers) < _TRIES:
            missing.append(probe)
        elif own and not key:
            return _no_baseline(move, fault)
    return (
        Wait(Reason.PROBING, f"asking https://{move.hostname} how it answers now", missing)
        if missing
        else tuple(readings)
    )


def _key_types(move: Move) -> list[str]:
    """A client that can use both gets ECDSA, so only one that cannot shows that the other is served."""
    now = {each.algorithm for each in move.serving.certificates} & {"RSA", "ECDSA"}
    return sorted(now & {slot.algorithm for slot in move.certificates}) if len(now) > 1 else []


def neighbours(move: Move) -> list[str]:
    """The other hosts of a shared listener, whose connections a move drains."""
    if not (move.shared and move.source_listener):
        return []
    hosts = move.topology.virtual_hosts(move.source_listener)
    served = (host for host in hosts if not move.topology.claims(move.view.parent, host, move.port))
    return sorted(host for host in served if host != move.hostname and "*" not in host)[:_MOST_NEIGHBOURS]


def got_worse(move: Move, baseline: Baseline, serving: Listener, occasion: str, passes: int = 1) -> Wait | Hold | None:
    expected, again = _fingerprints(move, serving), []
    for before in baseline if probes_wanted(move) else ():
        probe = probe_for(move, before.hostname, before.path, occasion, before.key)
        if probe is None:
            return Wait(Reason.GATEWAY_PENDING, f"{move.view.parent} has no address in its status")
        answers = move.world.results(probe)
        faults = [_worse(move, before, answer) for answer in answers]
        if faults and (_opened(before, answers[-1]) or (len(faults) >= _TRIES and all(faults[-_TRIES:]))):
            return _worse_hold(before, faults[-1])
        stale = bool(answers) and before.hostname == move.probe_hostname and answers[-1].fingerprint not in expected
        if stale and len(answers) >= _TRIES_FOR_PROXY:
            return _worse_hold(before, f"the certificate served is not the one in the Secret of {serving}")
        if stale or len(faults) < passes or any(faults[-passes:]):
            again.append(probe)
    return Wait("Verifying", f"checking that https://{move.hostname} answers as before", again) if again else None


def not_answering(move: Move, serving: Listener, occasion: str) -> Wait | Hold | None:
    """For a new app, which has no baseline: any reply under the app's own certificate will do."""
    if not probes_wanted(move):
        return None
    probe = probe_for(move, move.probe_hostname, move.intent.spec.probe.path or "/", occasion)
    if probe is None:
        return Wait(Reason.GATEWAY_PENDING, f"{move.view.parent} has no address in its status yet")
    answers = move.world.results(probe)
    if answers and answers[-1].fingerprint in _fingerprints(move, serving):
        return None
    if len(answers) < _TRIES_FOR_PROXY:
        return Wait("Verifying", f"checking that https://{move.hostname} answers", [probe])
    cause = answers[-1].error or "another certificate is served"
    return Hold(Reason.NOT_ANSWERING, f"https://{move.hostname} does not answer: {cause}", _PROBE_FIX)


def answers_now(move: Move) -> bool | Wait:
    """Whether bytes come back from an app that is not being changed."""
    path = move.intent.spec.probe.path or "/"
    probe = probe_for(move, move.probe_hostname, path, "at rest") if probes_wanted(move) else None
    answers = move.world.results(probe) if probe else ()
    if probe and not answers:
        return Wait(Reason.PROBING, f"asking https://{move.hostname} how it answers now", [probe])
    return bool(answers) and answers[-1].status is not None


_PROBE_FIX = "set the gateway's probe.address and probe.caFile, or accept status alone with probe.statusOnly"


def _no_baseline(move: Move, cause: str) -> Hold:
    return Hold("NoBaseline", f"A request to https://{move.hostname} shows nothing to compare: {cause}", _PROBE_FIX)


def _worse_hold(before: Reading, fault: str) -> Hold:
    client = f" for a client that needs {before.key}" if before.key else ""
    cause = f"After the change, https://{before.hostname}{before.path} got worse{client}, so it was undone: {fault}"
    return Hold(Reason.PROBE_WORSE, cause, "find what differs between the two listeners, then run `pulumi up` again")


def _fingerprints(move: Move, listener: Listener | None) -> Sequence[str]:
    secrets = (move.cluster.get(TLS_SECRET, *place) for place in (listener.secrets if listener else ()))
    found = (read_material(secret) for secret in secrets if secret)
    return [material.fingerprint for material in found if isinstance(material, Material)]


def _unfit(answer: Answer, expected: Sequence[str] | None) -> str:
    if answer.status is None:
        return answer.error
    if expected is not None and answer.fingerprint not in expected:
        return "the certificate served is not its listener's, so the address leads elsewhere"
    return ""


def _opened(before: Reading, answer: Answer) -> bool:
    return before.status in (401, 403) and answer.status is not None and answer.status < 300


def _worse(move: Move, before: Reading, answer: Answer) -> str:
    if answer.status is None:
        return f"there is no answer ({answer.error})"
    recovered = before.status >= 500 and answer.status != 404
    if answer.status != before.status and not recovered:
        return f"the status went from {before.status} to {answer.status}"
    if before.alpn == "h2" != answer.alpn and not move.intent.spec.allow_http1:
        return f"ALPN went from h2 to {answer.alpn}"
    distrusted = before.trusted and answer.distrust and not move.intent.spec.allow_untrusted_certificate
    return f"its certificate is no longer trusted ({answer.distrust})" if distrusted else ""
