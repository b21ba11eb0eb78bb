"""Kinds of Kubernetes object, and the built-in ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True
    fields: str = ""
    """A field selector that narrows what is read."""
    labels: str = ""
    """A label selector that narrows what is read."""
    by_name: bool = False
    """Read single objects one at a time, because the whole kind is large or sensitive."""

    @cached_property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @cached_property
    def resource(self) -> str:
        """The name that RBAC and CRDs use, such as `certificates.cert-manager.io`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def labelled(self, selector: str) -> "Kind":
        return replace(self, labels=selector, by_name=False)

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        parts = ["apis" if self.group else "api", self.api_version]
        if namespace and self.namespaced:
            parts += ["namespaces", quote(namespace, safe="")]
        parts.append(self.plural)
        if name:
            parts.append(quote(name, safe=""))
        return "/" + "/".join(parts)


NAMESPACE = Kind("v1", "Namespace", "namespaces", namespaced=False)
SECRET = Kind("v1", "Secret", "secrets", by_name=True)
TLS_SECRET = Kind("v1", "Secret", "secrets", fields="type=kubernetes.io/tls")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", by_name=True)
SERVICE = Kind("v1", "Service", "services")
POD = Kind("v1", "Pod", "pods")
EVENT = Kind("v1", "Event", "events")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
CRD = Kind(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False, by_name=True
)
