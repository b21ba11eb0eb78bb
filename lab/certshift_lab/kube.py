"""A small Kubernetes client over plain dicts. It shares nothing with the product, whose work it checks."""

import base64
import builtins
import json
import ssl
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from certshift_lab.errors import LabError
from certshift_lab.waiting import until

Object = dict[str, Any]
CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
NEXT_PRIVATE_KEY = "cert-manager.io/next-private-key"


class ApiError(LabError):
    """The API server refused a request. The status is 0 if it did not answer."""

    def __init__(self, status: int, message: str) -> None:
        self.status = status
        super().__init__(message)


def is_true(holder: Object | None, condition: str) -> bool:
    """Whether an object, or one entry of its status, has this condition at True."""
    conditions = (holder or {}).get("status", holder or {}).get("conditions") or []
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


class Kube:
    def __init__(self, kubeconfig: Path, manager: str = "lab") -> None:
        self._manager = manager
        config = json.loads(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        context = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        with tempfile.NamedTemporaryFile(buffering=0) as pem:
            pem.write(base64.b64decode(user["client-certificate-data"]) + base64.b64decode(user["client-key-data"]))
            context.load_cert_chain(pem.name)
        self.server: str = cluster["server"]
        self._http = httpx2.Client(
            base_url=self.server, verify=context, trust_env=False, timeout=120, headers={"user-agent": manager}
        )
        self._resources: dict[tuple[str, str], Object] = {}

    def close(self) -> None:
        self._http.close()

    def is_ready(self) -> bool:
        try:
            return self._http.get("/readyz").is_success
        except httpx2.TransportError:
            return False

    def apply(self, *manifests: Object, manager: str | None = None) -> builtins.list[Object]:
        """Server-side apply, in order. Returns the stored objects."""
        stored = []
        for manifest in manifests:
            metadata = manifest["metadata"]
            path = self._path(manifest["apiVersion"], manifest["kind"], metadata.get("namespace"), metadata["name"])
            stored.append(
                self._send(
                    "PATCH", path, manifest, "apply-patch+yaml", fieldManager=manager or self._manager, force="true"
                )
            )
        return stored

    def create(self, manifest: Object) -> Object:
        path = self._path(manifest["apiVersion"], manifest["kind"], manifest["metadata"].get("namespace"))
        return self._send("POST", path, manifest)

    def get(self, api_version: str, kind: str, namespace: str | None, name: str) -> Object | None:
        return self._unless_missing("GET", self._path(api_version, kind, namespace, name))

    def list(self, api_version: str, kind: str, namespace: str | None = None) -> builtins.list[Object]:
        """Leaves out the Secrets in which cert-manager keeps a key while it issues: it deletes them after Ready."""
        items = self._send("GET", self._path(api_version, kind, namespace))["items"]
        lasting = (item for item in items if NEXT_PRIVATE_KEY not in item["metadata"].get("labels", {}))
        return [{"apiVersion": api_version, "kind": kind, **item} for item in lasting]

    def patch(
        self,
        api_version: str,
        kind: str,
        namespace: str | None,
        name: str,
        body: Object | builtins.list[Object],
        subresource: str | None = None,
        manager: str | None = None,
    ) -> Object:
        """A dict is a merge patch, and a list is a JSON patch."""
        path = self._path(api_version, kind, namespace, name) + (f"/{subresource}" if subresource else "")
        style = "merge-patch+json" if isinstance(body, dict) else "json-patch+json"
        return self._send("PATCH", path, body, style, fieldManager=manager or self._manager)

    def delete(self, api_version: str, kind: str, namespace: str | None, name: str) -> None:
        """Ask for deletion. An object that is already gone is no error."""
        self._unless_missing("DELETE", self._path(api_version, kind, namespace, name))

    def watch(self, api_version: str, kind: str, namespace: str | None = None) -> Iterator[Object]:
        """Yield events, starting with the present objects, until the server ends the stream."""
        path = self._path(api_version, kind, namespace)
        try:
            with self._http.stream("GET", path, params={"watch": "true"}, timeout=None) as response:
                if not response.is_success:
                    raise ApiError(response.status_code, f"watch {path}: {response.read().decode()}")
                for event in map(json.loads, response.iter_lines()):
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], f"watch {path}: {event['object']['message']}")
                    yield event
        except httpx2.TransportError as error:
            raise ApiError(0, f"watch {path}: {error}") from None

    def secret(self, namespace: str, name: str) -> dict[str, bytes]:
        """A Secret's decoded data, which is empty if there is no such Secret."""
        data = (self.get("v1", "Secret", namespace, name) or {}).get("data", {})
        return {key: base64.b64decode(value) for key, value in data.items()}

    def install_crds(self, *crds: Object) -> None:
        """Create or replace CRDs, and wait until they are served."""

        def install(crd: Object) -> None:
            name, spec = crd["metadata"]["name"], crd["spec"]
            if self.get(*CRD, None, name):
                self.apply(crd)
            else:
                self.create(crd)
            for version in (each["name"] for each in spec["versions"] if each["served"]):
                served = (f"{spec['group']}/{version}", spec["names"]["kind"])
                until(lambda served=served: self._discover(*served), f"the CRD {name}")  # type: ignore[misc]

        with ThreadPoolExecutor(4) as pool:
            builtins.list(pool.map(install, crds))

    def columns(self, api_version: str, kind: str) -> builtins.list[str]:
        """The columns that `kubectl get -o wide` would show."""
        table = {"accept": "application/json;as=Table;g=meta.k8s.io;v=v1"}
        answer = self._http.get(self._path(api_version, kind, None), headers=table, params={"limit": "1"})
        return [column["name"] for column in answer.json().get("columnDefinitions", [])]

    def _discover(self, api_version: str, kind: str) -> Object | None:
        if (api_version, kind) not in self._resources:
            for resource in (self._unless_missing("GET", _prefix(api_version)) or {}).get("resources", []):
                if "/" not in resource["name"]:
                    self._resources[api_version, resource["kind"]] = resource
        return self._resources.get((api_version, kind))

    def _path(self, api_version: str, kind: str, namespace: str | None, name: str | None = None) -> str:
        resource = self._discover(api_version, kind)
        if resource is None:
            raise ApiError(404, f"the API server has no kind {kind} in {api_version}")
        if resource["namespaced"] and name and not namespace:
            raise LabError(f"{kind} {name} needs a namespace")
        scope = ["namespaces", namespace] if resource["namespaced"] and namespace else []
        parts = [*scope, resource["name"], *([name] if name else [])]
        return "/".join([_prefix(api_version), *(quote(part, safe="") for part in parts)])

    def _unless_missing(self, method: str, path: str) -> Object | None:
        try:
            return self._send(method, path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _send(self, method: str, path: str, body: object = None, style: str = "json", **query: str) -> Object:
        content = None if body is None else json.dumps(body, ensure_ascii=False)
        headers = {"content-type": f"application/{style}"}
        try:
            response = self._http.request(method, path, content=content, headers=headers, params=query)
        except httpx2.TransportError as error:
            raise ApiError(0, f"{method} {path}: {error}") from None
        if not response.is_success:
            raise ApiError(response.status_code, f"{method} {path}: {response.status_code} {response.text}")
        answer: Object = response.json()
        return answer


def _prefix(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
