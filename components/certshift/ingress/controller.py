"""The ingress-nginx that serves a class: its flags, its ConfigMap and its Ingresses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from certshift.acme.solvers import SOLVER_LABEL
from certshift.ingress.kinds import DAEMON_SET, INGRESS, INGRESS_CLASS
from certshift.kube.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE
from certshift.kube.objects import Obj, annotations_of, describe, dig, labels_of, name_of, namespace_of
from certshift.planning import Hold
from certshift.planning.world import Objects

_CONTROLLER = "k8s.io/ingress-nginx"
_CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_USUAL_CONFIG_MAP = "ingress-nginx/ingress-nginx-controller"
_TRUE = ("1", "t", "T", "true", "TRUE", "True")
_FALSE = ("0", "f", "F", "false", "FALSE", "False")


def truth(text: str) -> bool | None:
    """As Go reads it."""
    return True if text in _TRUE else False if text in _FALSE else None


def class_of(ingress: Obj) -> str:
    return ingress["spec"].get("ingressClassName") or annotations_of(ingress).get(_CLASS_ANNOTATION, "")


def key_of(obj: Obj) -> str:
    return f"{namespace_of(obj)}/{name_of(obj)}"


@dataclass(frozen=True)
class Nginx:
    cluster: Objects
    classes: frozenset[str]
    """Those that it serves. The empty name stands for an Ingress with no class."""
    flags: Mapping[str, str] = field(default_factory=dict)
    workload: str = ""
    """Empty if no Deployment or DaemonSet runs it."""
    services: Sequence[Obj] = ()
    """The load balancers before it."""

    @property
    def config_map(self) -> tuple[str, str] | None:
        namespace, _, name = self.flags.get("configmap", "" if self.workload else _USUAL_CONFIG_MAP).partition("/")
        return (namespace, name) if name else None

    @cached_property
    def live_config_map(self) -> Obj | None:
        return self.cluster.get(CONFIG_MAP, *self.config_map) if self.config_map else None

    @property
    def settings(self) -> Mapping[str, str]:
        return dig(self.live_config_map, "data") or {}

    def annotations(self, ingress: Obj) -> dict[str, str]:
        """Those that it reads, without their prefix. No other changes what it does."""
        prefix = self.flags.get("annotations-prefix", "nginx.ingress.kubernetes.io") + "/"
        found = annotations_of(ingress).items()
        return {key.removeprefix(prefix): value.strip() for key, value in found if key.startswith(prefix)}

    def is_on(self, ingress: Obj, annotation: str) -> bool:
        return bool(truth(self.annotations(ingress).get(annotation, "")))

    def is_canary(self, ingress: Obj) -> bool:
        return self.is_on(ingress, "canary")

    @cached_property
    def ingresses(self) -> list[Obj]:
        """In the order in which they claim a path: the oldest first, and then the last by name."""
        watched = self.flags.get("watch-namespace")
        found = [
            each
            for each in self.cluster.list(INGRESS)
            if class_of(each) in self.classes
            and watched in (None, "", namespace_of(each))
            and SOLVER_LABEL not in labels_of(each)
        ]
        by_name = sorted(found, key=key_of, reverse=True)
        return sorted(by_name, key=lambda each: each["metadata"].get("creationTimestamp") or "")

    @cached_property
    def by_host(self) -> Mapping[str, list[Obj]]:
        """The empty host has the Ingresses that answer for any other."""
        found = defaultdict(list)
        for ingress in self.ingresses:
            for host in dict.fromkeys(rule.get("host", "") for rule in ingress["spec"].get("rules") or [{}]):
                found[host].append(ingress)
        return dict(found)

    @cached_property
    def aliases(self) -> Mapping[str, str]:
        """Hosts that are served as another is."""
        found: dict[str, str] = {}
        for host, ingresses in self.by_host.items():
            listed = (self.annotations(each).get("server-alias") for each in ingresses if not self.is_canary(each))
            for alias in next(filter(None, listed), "").replace(",", " ").split():
                found.setdefault(alias.lower(), host)
        return {alias: host for alias, host in found.items() if host and alias not in self.by_host}

    @cached_property
    def redirected(self) -> Mapping[str, str]:
        """Hosts that only redirect to another, with or without `www`."""
        found = {
            host.removeprefix("www.") if host.startswith("www.") else f"www.{host}": host
            for host, ingresses in self.by_host.items()
            if host and any(self.is_on(each, "from-to-www-redirect") for each in ingresses)
        }
        return {other: host for other, host in found.items() if other not in self.by_host}

    @cached_property
    def hosts(self) -> Mapping[str, list[Obj]]:
        """Every host that it answers for, with the Ingresses that make it do so."""
        others = {**self.redirected, **self.aliases}
        return {**self.by_host, **{other: self.by_host[host] for other, host in others.items()}}


def find_nginx(cluster: Objects, class_name: str) -> Nginx | Hold:
    controllers = {name_of(each): each["spec"].get("controller", "") for each in cluster.list(INGRESS_CLASS)}
    controller = controllers.get(class_name)
    running = [each for each in _running(cluster, controllers) if class_name in each.classes]
    if len({each.config_map for each in running}) > 1:
        cause = f"{' and '.join(each.workload for each in running)} serve the same class with different ConfigMaps"
        return Hold("IngressControllerUnknown", cause, "give each controller a class of its own")
    if running:
        return running[0]
    if controller == _CONTROLLER or (controller is None and class_name == "nginx"):
        same = {name for name, other in controllers.items() if other == _CONTROLLER}
        return Nginx(cluster, frozenset({class_name, *same}))
    what = f"the class {class_name} ({controller or 'no IngressClass'})" if class_name else "an Ingress with no class"
    cause = f"No ingress-nginx serves {what}, and another controller gives paths and annotations other meanings"
    return Hold("IngressControllerUnknown", cause, "move that host by hand, or correct its class")


def _running(cluster: Objects, controllers: Mapping[str, str]) -> Iterator[Nginx]:
    for workload in (*cluster.list(DEPLOYMENT), *cluster.list(DAEMON_SET)):
        for container in dig(workload, "spec", "template", "spec", "containers") or []:
            words = " ".join([*(container.get("command") or []), *(container.get("args") or [])])
            if "nginx-ingress-controller" not in words and "--controller-class" not in words:
                continue
            values = {each["name"]: each.get("value") or namespace_of(workload) for each in container.get("env") or []}
            values.setdefault("POD_NAMESPACE", namespace_of(workload))
            for name, value in values.items():
                words = words.replace(f"$({name})", value)
            flags = {name: value or "true" for name, value in re.findall(r"--([\w-]+)(?:[= ](?!--)(\S+))?", words)}
            classes = {name for name, each in controllers.items() if each == flags.get("controller-class", _CONTROLLER)}
            classes |= {flags.get("ingress-class", "nginx")}
            classes |= {""} if truth(flags.get("watch-ingress-without-class", "")) else set()
            yield Nginx(cluster, frozenset(classes), flags, describe(workload), _balancers(cluster, workload))


def _balancers(cluster: Objects, workload: Obj) -> list[Obj]:
    pods = dig(workload, "spec", "template", "metadata", "labels") or {}
    found = (each for each in cluster.list(SERVICE, namespace_of(workload)) if dig(each, "spec", "selector"))
    selecting = (each for each in found if each["spec"]["selector"].items() <= pods.items())
    return [each for each in selecting if each["spec"].get("type") == "LoadBalancer"]
