"""Requests to the API server, with the retries that are safe."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2 as httpx
from lightkube import ConfigError

from certshift.errors import ClusterError, UnreadableError
from certshift.kube.config import Target, open_http
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, describe, name_of, namespace_of
from certshift.kube.writes import Create, Delete, Write

_PAGE_SIZE = 500
_WATCH_SECONDS = 120
_STARTING_SECONDS = 60
_WRITE_OPTIONS = {"fieldManager": "certshift", "fieldValidation": "Strict"}
_METADATA = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadataList"
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class UnavailableError(ClusterError):
    """The API server gave no usable answer. Trying later may work."""


class FailingError(UnavailableError, UnreadableError):
    """The API server is well, and what it needs for this request is not, such as a webhook or an aggregated API."""


class RefusedError(ClusterError):
    """The API server answered no."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Client:
    """Safe across threads. Every write is guarded, so one whose reply was lost can be sent again."""

    def __init__(self, target: Target | None = None, *, patience: float = 5) -> None:
        self._target = target or Target()
        self._patience = patience
        self._closed, self._lock, self._borrowers = threading.Event(), threading.Lock(), 0
        self._maybe_starting_until = 0.0
        self.http = open_http(self._target)
        self.server = str(self.http.base_url)

    def close(self) -> None:
        """Requests and watches that are under way keep their connections until they end."""
        with self._lock:
            self._closed.set()
            if not self._borrowers:
                self.http.close()

    @contextmanager
    def borrow(self) -> Iterator[httpx.Client]:
        """If a TLS socket is closed under a reader, that thread goes on with whichever socket gets its descriptor."""
        with self._lock:
            if self._closed.is_set():
                raise RuntimeError("The client is closed.")
            self._borrowers += 1
        try:
            yield self.http
        finally:
            with self._lock:
                self._borrowers -= 1
                if self._closed.is_set() and not self._borrowers:
                    self.http.close()

    def get(self, kind: Kind, namespace: str | None, name: str) -> Obj | None:
        try:
            return self.request("GET", kind.path(namespace, name))
        except RefusedError as error:
            if error.code == 404:
                return None
            raise

    def list(self, kind: Kind, namespace: str | None = None, name: str | None = None) -> tuple[list[Obj], str]:
        """All matching objects, and the resource version from which to watch them."""
        items: list[Obj] = []
        query = _selectors(kind, name) | {"limit": str(_PAGE_SIZE)}
        while True:
            try:
                page = self.request("GET", kind.path(namespace), query=query)
            except RefusedError as error:
                if error.code != 410 or "continue" not in query:
                    raise
                items, query = [], _selectors(kind, name)
                continue
            items += ({"apiVersion": kind.api_version, "kind": kind.name} | item for item in page.get("items") or [])
            if not page["metadata"].get("continue"):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = page["metadata"]["continue"]

    def count(self, kind: Kind) -> int:
        """How many the whole cluster has, whatever the kind's selectors. It costs the server one object's metadata."""
        page = self.request("GET", kind.path(), query={"limit": "1"}, headers={"Accept": _METADATA})
        return len(page.get("items") or ()) + int(page["metadata"].get("remainingItemCount", 0))

    def watch(self, kind: Kind, namespace: str | None, name: str | None, version: str) -> Iterator[tuple[str, Obj]]:
        """Changes since a resource version, after one `CONNECTED` event. Code 410 means: list again."""
        query = _selectors(kind, name) | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        timeout = httpx.Timeout(_WATCH_SECONDS + 15, connect=5)
        try:
            with (
                self.borrow() as http,
                http.stream("GET", kind.path(namespace), params=query, timeout=timeout) as response,
            ):
                if response.is_error:
                    response.read()
                    raise RefusedError(response.status_code, _explain(response))
                yield "CONNECTED", {}
                pending = b""
                # Not iter_lines: it also splits at Unicode line breaks, which may stand inside a JSON string.
                for chunk in response.iter_bytes():
                    *lines, pending = (pending + chunk).split(b"\n")
                    for event in map(json.loads, filter(None, lines)):
                        if event["type"] == "ERROR":
                            raise RefusedError(event["object"].get("code", 500), event["object"].get("message", ""))
                        yield event["type"], event["object"]
        except (httpx.HTTPError, ValueError, ConfigError, OSError) as error:
            self._note_outage()
            raise UnavailableError(f"The watch on {kind.resource} broke: {error}") from None

    def write(self, write: Write) -> Obj | None:
        """Apply a write and return the object as stored, or None once it is gone. Code 409 means: look again."""
        kind, obj = write.kind, write.obj
        path = kind.path(namespace_of(obj), name_of(obj))
        try:
            if isinstance(write, Create):
                return self.request("POST", kind.path(namespace_of(obj)), query=_WRITE_OPTIONS, body=obj)
            guard = {"resourceVersion": obj["metadata"]["resourceVersion"]}
            if isinstance(write, Delete):
                left = self.request("DELETE", path, body={"preconditions": guard, "propagationPolicy": "Background"})
                return left if left["kind"] != "Status" and left["metadata"].get("finalizers") else None
            return self.request(
                "PATCH",
                f"{path}/{write.subresource}" if write.subresource else path,
                query=_WRITE_OPTIONS,
                body=write.changes | {"metadata": write.changes.get("metadata", {}) | guard},
                headers={"Content-Type": "application/merge-patch+json"},
            )
        except RefusedError as error:
            # A decoding error quotes the whole object.
            cause = f"HTTP {error.code}" if kind.name == "Secret" and "data" in str(error) else str(error)
            verb = type(write).__name__.lower()
            raise RefusedError(error.code, f"The API server refused to {verb} {describe(obj)}: {cause}") from None

    def kinds(self) -> tuple[Kind, ...]:
        """Every kind that the cluster serves, with each group's preferred version first."""
        found = []
        for root in ("/api", "/apis"):
            listing = self.request("GET", root, headers={"Accept": f"{_DISCOVERY},application/json"})
            if "items" not in listing:
                raise ClusterError(f"The cluster at {self.server} is too old: certshift needs Kubernetes 1.31.")
            for group in listing["items"]:
                prefix = f"{group['metadata']['name']}/" if group["metadata"].get("name") else ""
                found += [
                    Kind(prefix + version["version"], shape["kind"], item["resource"], item["scope"] == "Namespaced")
                    for version in group.get("versions") or []
                    for item in version.get("resources") or []
                    if (shape := item.get("responseKind")) and "list" in (item.get("verbs") or ())
                ]
        return tuple(found)

    def allows(self, verb: str, kind: Kind, namespace: str | None, subresource: str = "") -> bool:
        attributes = {"verb": verb, "group": kind.group, "resource": kind.plural, "subresource": subresource}
        review = self.request(
            "POST",
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            body={"spec": {"resourceAttributes": attributes | {"namespace": namespace or ""}}},
        )
        return bool(review["status"]["allowed"])

    def request(
        self,
        method: str,
        path: str,
        *,
        query: dict[str, str] | None = None,
        body: Obj | None = None,
        headers: dict[str, str] | None = None,
    ) -> Obj:
        give_up, pause, reloaded = time.monotonic() + self._patience, 0.05, False
        while True:
            code = 0
            try:
                with self.borrow() as http:
                    response = http.request(method, path, params=query, json=body, headers=headers)
                if response.is_success:
                    answer: Obj = response.json()
                    return answer
                if response.status_code == 403 and time.monotonic() < self._maybe_starting_until:
                    self._require_started()
                    continue
            except (ConfigError, OSError, KeyError) as error:
                raise ClusterError(f"The kubeconfig's credentials cannot be obtained: {error}") from None
            except (httpx.HTTPError, ValueError) as error:
                fault = f"cannot be reached: {str(error) or type(error).__name__}"
                if isinstance(error, httpx.TransportError):
                    self._note_outage()
            else:
                if response.status_code == 401 and not reloaded:
                    # The token or the certificate may have been renewed since. Open watches keep the old client.
                    self.http, reloaded = open_http(self._target), True
                    continue
                if response.status_code == 401:
                    raise RefusedError(401, f"The cluster at {self.server} refused the kubeconfig's credentials.")
                if response.status_code != 429 and response.status_code < 500:
                    raise RefusedError(response.status_code, _explain(response))
                code, fault = response.status_code, f"answers {response.status_code} for {path}: {_explain(response)}"
                if (asked := response.headers.get("Retry-After", "")).isdigit():
                    pause = min(float(asked), 30)
            if time.monotonic() > give_up or self._closed.wait(pause):
                failing = code >= 500 and self._is_ready()
                raise (FailingError if failing else UnavailableError)(f"The cluster at {self.server} {fault}")
            pause = min(pause * 2, 1)

    def _is_ready(self) -> bool:
        try:
            return self._readiness() == 200
        except (httpx.HTTPError, RuntimeError):
            return False

    def _readiness(self) -> int:
        with self.borrow() as http:
            return http.get("/readyz").status_code

    def _note_outage(self) -> None:
        self._maybe_starting_until = time.monotonic() + _STARTING_SECONDS

    def _require_started(self) -> None:
        """An API server that has just started forbids all that RBAC allows, until it has read the roles."""
        code = self._readiness()
        if code == 403 or code >= 500:
            raise httpx.HTTPError("it is not ready yet")
        self._maybe_starting_until = 0


def _selectors(kind: Kind, name: str | None) -> dict[str, str]:
    fields = ",".join(filter(None, (kind.fields, f"metadata.name={name}" if name else "")))
    return {key: value for key, value in (("fieldSelector", fields), ("labelSelector", kind.labels)) if value}


def _explain(response: httpx.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return response.reason_phrase
