"""Real `Status` calls to the poolers, with the operator's own client certificate and the poolers' exact name."""

from dataclasses import replace

from certshift.certs.material import to_pem
from certshift.kube.objects import Obj, dig, name_of
from certshift.multigres import kinds
from certshift.multigres.view import View
from certshift.planning import Wait
from certshift.planning.workloads import is_ready, started_at
from certshift.probes.grpc_call import GrpcProbe
from certshift.probes.reach import Endpoint
from certshift.probes.verdict import Verdict, all_of, expect_answer, expect_refusal

STATUS = "/multipoolermanager.MultipoolerManager/Status"


def pod_probe(pod: Obj, view: View) -> GrpcProbe | None:
    """None where a call cannot be aimed at this very pod."""
    settings = view.intent.spec.probe
    if settings.status_only or settings.address or not is_ready(pod):
        return None
    return _probe(name_of(pod), [pod], view)


def verify(view: View, stranger: tuple[str, str] | None = None) -> Verdict | Wait:
    """Each pooler must answer with the Secret's certificate, and refuse a client with `stranger`'s, or with none."""
    settings = view.intent.spec.probe
    if settings.status_only:
        return Verdict(False, "probe.statusOnly is set")
    probes = [_probe("", view.poolers, view)] if settings.address else [pod_probe(pod, view) for pod in view.poolers]
    verdicts: list[Verdict | Wait] = []
    for probe in filter(None, probes):
        verdicts += [_answers(probe, view), expect_refusal(replace(probe, client_secret=stranger), view.world)]
    return all_of(verdicts)


def _answers(probe: GrpcProbe, view: View) -> Verdict | Wait:
    verdict, wanted = expect_answer(probe, view.world), view.material(view.identity(kinds.POOLER))
    for result in verdict.results if isinstance(verdict, Verdict) else ():
        if wanted and result.served and result.served[0] != wanted.leaf:
            return Wait("OldCertificateServed", f"{probe.endpoint} serves another certificate than its Secret", [probe])
    return verdict


def _probe(pod_name: str, pods: list[Obj], view: View) -> GrpcProbe:
    name, client = view.identity(kinds.POOLER), view.identity(kinds.OPERATOR)
    server, own = view.material(name), view.material(client)
    epoch = [f"{dig(pod, 'metadata', 'uid')}@{started_at(pod)}" for pod in pods]
    epoch += [found.fingerprint for found in (server, own) if found]
    endpoint = Endpoint(view.intent.spec.probe, view.namespace, kinds.POOLER_PORT, pod=pod_name)
    return GrpcProbe(
        endpoint, name, (view.namespace, client), STATUS, roots=to_pem(own.ca if own else ()), epoch=",".join(epoch)
    )
