"""Users who have the shipped roles of some sections, and no other right."""

from functools import cache
from pathlib import Path

import yaml

from certshift_lab.api_server import ClusterAccess
from certshift_lab.manifests import manifest
from certshift_lab.waiting import until

ROLES = Path(__file__).parents[2] / "deploy/rbac"
RBAC = "rbac.authorization.k8s.io"
SECTIONS = frozenset(path.stem for path in ROLES.glob("*.yaml"))


def sections_in(*configs):
    named = {key.removeprefix("certshift:") for config in configs for key in config or ()}
    return frozenset(named | ({"ingresses"} if "'fromIngress'" in repr(configs) else set())) & SECTIONS


def binding(role, user, namespace=None):
    return manifest(
        f"{RBAC}/v1",
        "RoleBinding" if namespace else "ClusterRoleBinding",
        namespace,
        f"{user}:{role}",
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        subjects=[{"apiGroup": RBAC, "kind": "User", "name": user}],
    )


def grant(access, user, sections, namespaces=(None,)):
    """Returns the user's kubeconfig, once the API server honours every binding."""
    for section in sorted(sections):
        wide, local = roles = list(yaml.safe_load_all((ROLES / f"{section}.yaml").read_text()))
        places = [(wide, None), *((local, namespace) for namespace in namespaces)]
        access.kube.apply(*roles, *(binding(role["metadata"]["name"], user, place) for role, place in places))
        for role, place in places:
            for rule in role["rules"]:
                until(lambda: _allows(access, user, rule, place), "the binding to count")  # noqa: B023
    return access.kubeconfig_for(user)


@cache
def least_kubeconfig(admin_kubeconfig, sections):
    return grant(ClusterAccess(Path(admin_kubeconfig).parent), "+".join(sorted(sections)), sections)


def _allows(access, user, rule, namespace):
    resource, _, subresource = rule["resources"][-1].partition("/")
    asked = {
        "group": rule["apiGroups"][0],
        "resource": resource,
        "subresource": subresource,
        "verb": rule["verbs"][-1],
        "name": rule.get("resourceNames", [""])[0],
        "namespace": namespace or "",
    }
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}}
    return access.kube.create(review | {"spec": {"user": user, "resourceAttributes": asked}})["status"]["allowed"]
