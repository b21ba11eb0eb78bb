"""Which parts of a move are Git's to write."""

import json
from dataclasses import dataclass
from functools import cached_property

from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.topology import Listener
from certshift.gateway.spec.intents import AppIntent
from certshift.kube.objects import Obj
from certshift.planning.writers import Tool, outlasts_commit, tool_of

ADMISSION = ("f:allowedListeners",)


def listener_path(listener: Listener) -> tuple[str, str]:
    """In `managedFields`."""
    return "f:listeners", "k:" + json.dumps({"name": listener.name}, separators=(",", ":"))


@dataclass(frozen=True)
class Git:
    """As one app sees it. With `ignoreOtherWriters`, Git owns nothing."""

    app: AppIntent
    view: GatewayView

    @property
    def ignored(self) -> bool:
        return self.app.spec.ignore_other_writers or self.view.intent.spec.ignore_other_writers

    def tool(self, obj: Obj, *path: str) -> Tool | None:
        return None if self.ignored else tool_of(obj, *path)

    @cached_property
    def has_gateway(self) -> bool:
        return self.tool(self.view.gateway) is not None

    def has_listener(self, listener: Listener) -> bool:
        return self.has_gateway and self.tool(self.view.gateway, *listener_path(listener)) is not None

    def alone_has(self, path: tuple[str, ...]) -> bool:
        """Whether a commit can remove this field of the Gateway."""
        gateway = self.view.gateway
        return self.tool(gateway, *path) is not None and not outlasts_commit(gateway, *path)

    @property
    def may_be_admitting(self) -> bool:
        """Whether a commit that admits the app's namespace has been offered, and so may arrive at any time."""
        namespace = self.app.spec.namespace
        offered = self.has_gateway and namespace in self.view.record.admitted
        return offered and not self.view.topology.admits(self.view.parent, namespace)
