"""Trying a certificate against every member of etcd."""

from contextlib import suppress

from certshift.certs.material import to_pem
from certshift.etcd.authority import Authority
from certshift.etcd.find import Found
from certshift.etcd.model import endpoint_address
from certshift.kube.objects import describe
from certshift.planning import Hold, Wait, World
from certshift.probes.etcd import ClientPair, EtcdHealth


def prove(pair: ClientPair, what: str, found: Found, authority: Authority, world: World) -> Wait | Hold | bool:
    """True once a member has accepted it and none has refused it. False if none could be asked."""
    settings, probes = found.intent.spec.probe, {}
    roots = to_pem((*authority.trusted, *authority.certificates))
    for endpoint in () if settings.status_only else settings.endpoints or found.endpoints:
        with suppress(ValueError):
            probes[endpoint] = EtcdHealth(*endpoint_address(endpoint), roots, pair)
    if asking := [probe for probe in probes.values() if not _is_settled(probe, world)]:
        return Wait("Proving", f"trying {what} against etcd", asking)
    answers = {endpoint: world.results(probe)[-1] for endpoint, probe in probes.items()}
    for endpoint, answer in answers.items():
        if answer.outcome == "refused":
            return Hold(
                "EtcdRefused",
                f"etcd at {endpoint} refuses {what}, although it is under the CA in {describe(authority.secret)}"
                + (f": {answer.detail}" if answer.detail else ""),
                "compare that CA with the member's --trusted-ca-file, and check its allowed names and its clock",
            )
        if answer.outcome == "untrusted":
            return Hold(
                "EtcdNotTrusted",
                f"etcd at {endpoint} does not verify under the CA in {describe(authority.secret)}: {answer.detail}",
                "renew the member's own certificate if it has expired; otherwise correct the endpoint or the CA",
            )
    accepted = any(answer.outcome == "accepted" for answer in answers.values())
    if settings.required and not accepted:
        tried = ", ".join(f"{endpoint} ({answer.detail})" for endpoint, answer in answers.items())
        return Hold(
            "EtcdUnreachable",
            f"probe.required is set, and no member of etcd can be reached: {tried or 'no endpoint is known'}",
            "give probe.endpoints that this machine can reach, or drop probe.required",
        )
    return accepted


def _is_settled(probe: EtcdHealth, world: World) -> bool:
    """A member that restarts drops a connection just as one that refuses it, so a refusal is asked again."""
    answers = world.results(probe)
    return bool(answers) and (answers[-1].outcome != "refused" or len(answers) > 1)
