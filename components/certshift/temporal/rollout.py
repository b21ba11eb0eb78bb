"""Whether the operator has rolled every pod, and whether the servers answer over mTLS."""

from certshift.certs.material import to_pem
from certshift.kube.objects import Obj, annotations_of, condition, controller_of, describe, dig, labels_of, name_of
from certshift.planning import Hold, Wait
from certshift.planning.workloads import is_ready, mounted_secrets, not_rolled
from certshift.probes.grpc_call import HEALTH_CHECK, GrpcProbe
from certshift.probes.reach import Endpoint
from certshift.probes.verdict import Verdict, all_of, expect_answer, expect_refusal
from certshift.temporal.hierarchy import TEMPORAL_DEPLOYMENT, TEMPORAL_POD
from certshift.temporal.view import RESTART_ANNOTATION, View

SYSTEM_INFO = "/temporal.api.workflowservice.v1.WorkflowService/GetSystemInfo"
_SERVERS = ("frontend", "history", "matching", "worker", "internal-frontend")
_TOOLS = ("ui", "admintools")
_PORTS = {"frontend": 7233, "history": 7234, "matching": 7235}
_PROBED = {"frontend": ("frontend",), "internode": ("history", "matching")}


def not_ready(view: View) -> Wait | None:
    """By the condition's own generation. `ReconcileError` is never cleared, so it only adds to the message."""
    assert view.live is not None
    ready = condition(view.live, "Ready")
    if ready and ready.true:
        return None
    error = condition(view.live, "ReconcileError")
    said = f"{view} is {ready}" if ready else f"the operator has not judged the present spec of {view}"
    return Wait("ClusterNotReady", said + (f"; its last error was: {error.message}" if error and error.true else ""))


def rollout_pending(view: View) -> Wait | Hold | None:
    """`Ready` leaves out the UI and the admin tools, and says nothing of a restart, so each Deployment is read too."""
    assert view.live is not None
    restart = annotations_of(view.live).get(RESTART_ANNOTATION)
    for role in (*_SERVERS, *_TOOLS):
        deployment = view.world.cluster.get(TEMPORAL_DEPLOYMENT, view.namespace, f"{view.intent.name}-{role}")
        if deployment is None or _is_a_neighbours(deployment, view):
            continue
        template = deployment["spec"]["template"]
        restarted = dig(template, "metadata", "annotations", RESTART_ANNOTATION) == restart or restart is None
        if not (restarted and _has_its_mounts(role, mounted_secrets(template), view)):
            return Wait("OperatorPending", f"the operator has not updated {describe(deployment)} yet")
        if step := not_rolled(deployment, _pods(role, view)):
            return step
    return not_ready(view)


def verify(view: View) -> Verdict | Wait:
    """Each server must answer its own certificate, as the operator's client does, and refuse a caller with none."""
    settings, hierarchy = view.intent.spec.probe, view.present
    root = view.material(hierarchy.root)
    if root is None or settings.status_only:
        return Verdict(False, "probe.statusOnly is set" if root else f"{hierarchy.root.secret} cannot be read")
    verdicts: list[Verdict | Wait] = []
    for feature in hierarchy.features[-1:] if settings.address else hierarchy.features:
        name, secret = hierarchy.server_name(feature), (view.namespace, hierarchy.server(feature).secret)
        method = SYSTEM_INFO if feature == "frontend" else HEALTH_CHECK
        endpoints = server_endpoints(feature, view)
        if not endpoints:
            verdicts.append(Verdict(False, f"no ready {_PROBED[feature][0]} pod was found"))
        for endpoint in endpoints:
            verdicts += [
                expect(GrpcProbe(endpoint, name, client, method, roots=to_pem([root.leaf])), view.world)
                for expect, client in ((expect_answer, secret), (expect_refusal, None))
            ]
    return all_of(verdicts)


def _is_a_neighbours(deployment: Obj, view: View) -> bool:
    """`flow-internal-frontend` is also the name of the frontend of a cluster `flow-internal`."""
    owner = controller_of(deployment)
    return owner is not None and (owner["kind"], owner["name"]) != (view.intent.kind.name, view.intent.name)


def _has_its_mounts(role: str, mounted: set[str], view: View) -> bool:
    hierarchy = view.present
    if role in _TOOLS:
        return (hierarchy.client(role).secret in mounted) == hierarchy.has("frontend")
    served = _PROBED if role == "frontend" else ("internode",)
    return all((hierarchy.server(feature).secret in mounted) == hierarchy.has(feature) for feature in served)


def _pods(role: str, view: View) -> list[Obj]:
    wanted = {"app.kubernetes.io/name": view.intent.name, "app.kubernetes.io/component": role}
    pods = view.world.cluster.list(TEMPORAL_POD, view.namespace)
    return [pod for pod in pods if wanted.items() <= labels_of(pod).items()]


def server_endpoints(feature: str, view: View) -> list[Endpoint]:
    settings = view.intent.spec.probe
    ports = {role: dig(view.present.spec, "services", role, "port") or _PORTS[role] for role in _PROBED[feature]}
    if settings.address:
        return [Endpoint(settings, view.namespace, next(iter(ports.values())))]
    return [
        Endpoint(settings, view.namespace, port, pod=name_of(pod))
        for role, port in ports.items()
        for pod in _pods(role, view)
        if is_ready(pod)
    ]
