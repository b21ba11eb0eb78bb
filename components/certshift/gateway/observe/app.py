"""What all the hosts of one app share: its labels, its ListenerSet and its owner."""

from functools import cached_property

from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.topology import Parent
from certshift.gateway.spec import manifests
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.spec.kinds import LISTENER_SET
from certshift.gateway.spec.records import SetRecord
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, labels_of, owner_reference


class AppView:
    def __init__(self, intent: AppIntent, view: GatewayView) -> None:
        self.intent, self.view, self.namespace = intent, view, intent.spec.namespace
        self.labels = manifests.app_labels(intent, view.world.stack)
        self.id = self.labels[manifests.APP_LABEL]
        self.set_parent = Parent(LISTENER_SET.name, self.namespace, intent.name)
        self.set = self.made(LISTENER_SET, intent.name)
        self.record = SetRecord.read(self.set) or SetRecord()

    def made(self, kind: Kind, name: str) -> Obj | None:
        """An object in the app's namespace, if this stack made it for this app."""
        found = self.view.world.cluster.get(kind, self.namespace, name)
        return found if found and self.owns(found) else None

    def owns(self, obj: Obj) -> bool:
        return self.labels.items() <= labels_of(obj).items()

    @cached_property
    def owner(self) -> Obj | None:
        """The reference to the app's `owner`, if it has one and that exists."""
        owner = self.intent.spec.owner
        kind = self.view.survey.kind(owner.api_version, owner.kind) if owner else None
        found = self.view.world.cluster.get(kind, self.namespace, owner.name) if owner and kind else None
        return owner_reference(found) if found else None

    @property
    def metadata(self) -> Obj:
        return {"labels": self.labels, "ownerReferences": [self.owner] if self.owner else None}
