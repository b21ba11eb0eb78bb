"""An app as one of its hosts sees it: its labels, its ListenerSet and its owner."""

from functools import cached_property

from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.topology import Listener, Parent
from certshift.gateway.spec import manifests
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.spec.kinds import LISTENER_SET
from certshift.gateway.spec.records import SetRecord, record_key, under_own_key
from certshift.kube.kinds import NAMESPACE, Kind
from certshift.kube.objects import Obj, is_deleting, labels_of, owner_reference
from certshift.kube.writes import manifest


class AppView:
    def __init__(self, intent: AppIntent, view: GatewayView) -> None:
        self.intent, self.view, self.namespace = intent, view, intent.spec.namespace
        self.labels = manifests.app_labels(intent, view.world.stack)
        self.id = self.labels[manifests.APP_LABEL]
        self.shared_labels = manifests.app_labels(intent.for_host(intent.hostnames[0]), view.world.stack)
        """Of what all its hosts use: the set and the Certificates."""
        self.set_parent = Parent(LISTENER_SET.name, self.namespace, intent.name)
        self.holder = self.made(LISTENER_SET, intent.name)
        """The set, even if it has only the app's other hosts."""
        own, found = intent.host.listener, view.topology.listeners[self.set_parent] if self.holder else []
        self.siblings = [each for each in found if each.name.startswith(manifests.SET_LISTENER) and each.name != own]
        """The listeners of those other hosts."""
        absent = (intent.part_of or self.siblings) and all(each.name != own for each in found)
        self.set = None if absent else self.holder
        self.record_key = record_key(own)
        self.record = SetRecord.read(under_own_key(self.set, self.record_key)) or SetRecord()

    def note(self, record: SetRecord) -> dict[str, str]:
        """The annotation that stores this host's record on the set."""
        return {self.record_key: record.annotations(under_own_key(self.set, self.record_key))[SetRecord.annotation]}

    def made(self, kind: Kind, name: str) -> Obj | None:
        """An object in the app's namespace, if this stack made it for this app."""
        found = self.view.world.cluster.get(kind, self.namespace, name)
        return found if found and self.owns(found) else None

    @cached_property
    def set_to_be(self) -> Obj:
        """The set, or as much of the coming one as a selector looks at."""
        return self.holder or manifest(LISTENER_SET, self.namespace, self.intent.name, {"labels": self.shared_labels})

    @property
    def is_being_deleted(self) -> bool:
        found = self.view.world.cluster.get(NAMESPACE, None, self.namespace)
        return found is None or is_deleting(found)

    def owns(self, obj: Obj) -> bool:
        return any(each.items() <= labels_of(obj).items() for each in (self.labels, self.shared_labels))

    @property
    def policies_and_grants(self) -> list[tuple[Kind, Obj]]:
        """Those that this stack made for the app."""
        return [(kind, obj) for kind, obj in self.view.survey.made_for(self.id) if self.owns(obj)]

    @cached_property
    def own_listeners(self) -> list[Listener]:
        """A set that was handed to the stack has names of its first owner's choosing."""
        found = self.view.topology.listeners[self.set_parent] if self.set else []
        hostnames = {host.hostname for host in self.intent.hosts}
        named = [each for each in found if each.name.startswith(manifests.SET_LISTENER)]
        return named or [each for each in found if each.protocol == "HTTPS" and each.hostname in hostnames][:1]

    @property
    def added_listeners(self) -> list[Listener]:
        """What the app's team has put on the set, such as a listener for port 80."""
        found = self.view.topology.listeners[self.set_parent] if self.set else []
        return [each for each in found if each not in self.own_listeners]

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
