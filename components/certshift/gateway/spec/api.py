"""The parts of the Gateway API that certshift reads and writes. An object may have more keys, and they are kept."""

from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import GetPydanticSchema

from certshift.kube.objects import Obj


class ParentRef(TypedDict):
    name: str
    group: NotRequired[str]
    kind: NotRequired[str]
    namespace: NotRequired[str]
    sectionName: NotRequired[str]
    port: NotRequired[int]


class SecretRef(TypedDict):
    name: str
    group: NotRequired[str]
    kind: NotRequired[str]
    namespace: NotRequired[str]


class ListenerTls(TypedDict, total=False):
    mode: str
    certificateRefs: list[SecretRef]
    options: dict[str, str]


class ListenerSpec(TypedDict):
    name: str
    protocol: str
    port: int
    hostname: NotRequired[str]
    tls: NotRequired[ListenerTls]
    allowedRoutes: NotRequired[Obj]


class RouteMatch(TypedDict, total=False):
    path: dict[str, str]
    method: Any
    """A verb in an HTTPRoute, and a service and method in a GRPCRoute."""
    headers: list[dict[str, str]]


class RouteRule(TypedDict, total=False):
    name: str
    matches: list[RouteMatch]


# In a record these are plain JSON, since validating them would drop the keys that are not listed here.
_AS_JSON = GetPydanticSchema(lambda _, handler: handler(dict[str, Any]))
StoredListener = Annotated[ListenerSpec, _AS_JSON]
StoredParent = Annotated[ParentRef, _AS_JSON]
StoredSecret = Annotated[SecretRef, _AS_JSON]


def with_secrets(listener: ListenerSpec, refs: list[SecretRef]) -> ListenerSpec:
    return {**listener, "tls": {**listener["tls"], "certificateRefs": refs}}
