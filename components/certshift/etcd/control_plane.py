"""The KubeadmControlPlane in both API versions: pausing it, releasing it and rolling it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from certshift.etcd.kinds import CONTROL_PLANES, PAUSED, SKIP_PAUSE
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, annotations_of, condition, describe, dig, name_of, namespace_of
from certshift.kube.writes import Patch
from certshift.planning.records import Record, Stored

_PAUSE_PREFIX = "certshift:"


class Pause(Stored):
    stack: str
    added_skip: bool = False
    """The skip annotation is certshift's to remove. The pause annotation says whose it is in its own value."""


class EtcdRecord(Record):
    """On the KubeadmControlPlane, where one write changes the note and the pause together."""

    annotation = "certshift.io/etcd"

    rollout: str = ""
    """The mark of the last etcd rollout that the certificate answers for. Empty while one is unanswered."""
    serial: str = ""
    since: datetime | None = None
    """A machine made before this time has an older certificate."""
    renewed: bool = False
    """The certificate was seen to replace another."""
    roll_asked: bool = False
    roll_finished: bool = False
    pause: Pause | None = None


@dataclass(frozen=True)
class ControlPlane:
    obj: Obj

    def __str__(self) -> str:
        return describe(self.obj)

    @property
    def record(self) -> EtcdRecord | None:
        return EtcdRecord.read(self.obj)

    @property
    def pause(self) -> Pause | None:
        """The pause annotation names its stack, so it is known for certshift's even if the record is lost."""
        if self.record and self.record.pause:
            return self.record.pause
        value = annotations_of(self.obj).get(PAUSED, "")
        return Pause(stack=value.removeprefix(_PAUSE_PREFIX)) if value.startswith(_PAUSE_PREFIX) else None

    @property
    def is_held(self) -> bool:
        """Paused in a way that no controller lifts."""
        return bool(self.record and self.record.pause) and {PAUSED, SKIP_PAUSE} <= annotations_of(self.obj).keys()

    @property
    def own_annotations(self) -> list[str]:
        """What is left of certshift's pause."""
        present, pause = annotations_of(self.obj), self.pause
        paused = pause and present.get(PAUSED) == _PAUSE_PREFIX + pause.stack
        skipped = pause and pause.added_skip and SKIP_PAUSE in present
        return [key for key, ours in ((PAUSED, paused), (SKIP_PAUSE, skipped)) if ours]

    @property
    def release_command(self) -> str:
        keys = " ".join(f"{key}-" for key in self.own_annotations)
        return f"kubectl annotate kubeadmcontrolplane --namespace {namespace_of(self.obj)} {name_of(self.obj)} {keys}"

    @property
    def _is_v1beta1(self) -> bool:
        return str(self.obj["apiVersion"]).endswith("/v1beta1")

    @property
    def rollout_after(self) -> datetime | None:
        text = dig(self.obj, "spec", *(("rolloutAfter",) if self._is_v1beta1 else ("rollout", "after")))
        return datetime.fromisoformat(text) if text else None

    @property
    def unfinished(self) -> str | None:
        """What its status lacks for a roll to be over."""
        newer = {"RollingOut": "False", "MachinesUpToDate": "True", "Available": "True"}
        for type_, status in ({"MachinesSpecUpToDate": "True"} if self._is_v1beta1 else newer).items():
            found = condition(self.obj, type_)
            if found is None or found.status != status:
                return str(found or f"its controller has not yet reported {type_}")
        return None

    def hold(self, record: EtcdRecord, stack: str) -> Patch:
        """Someone else's pause stays as it is, and stays theirs."""
        present = annotations_of(self.obj)
        added_skip = SKIP_PAUSE not in present or SKIP_PAUSE in self.own_annotations
        held = record.model_copy(update={"pause": Pause(stack=stack, added_skip=added_skip)})
        missing = {
            key: value for key, value in ((PAUSED, _PAUSE_PREFIX + stack), (SKIP_PAUSE, "true")) if key not in present
        }
        return self._patch(missing | held.annotations(self.obj))

    def note(self, record: EtcdRecord) -> Patch:
        return self._patch(record.annotations(self.obj))

    def release(self, record: EtcdRecord | None, roll_after: datetime | None = None) -> Patch:
        """One write, so that the new endpoints and the new certificate cost one roll. No record removes the note."""
        note = (
            record.model_copy(update={"pause": None}).annotations(self.obj) if record else {EtcdRecord.annotation: None}
        )
        spec = self.roll(roll_after).changes if roll_after else {}
        return self._patch(dict.fromkeys(self.own_annotations) | note, spec)

    def roll(self, after: datetime) -> Patch:
        spec = {"rolloutAfter": stamp(after)} if self._is_v1beta1 else {"rollout": {"after": stamp(after)}}
        return Patch(self.kind, self.obj, {"spec": spec})

    def rolls_from(self, since: datetime, now: datetime) -> bool:
        """Whether it has been asked, by anyone, to replace the machines made before `since`."""
        return self.rollout_after is not None and since <= self.rollout_after <= max(now, since)

    @property
    def kind(self) -> Kind:
        return next(kind for kind in CONTROL_PLANES if kind.api_version == self.obj["apiVersion"])

    def _patch(self, annotations: Obj, more: Obj | None = None) -> Patch:
        return Patch(self.kind, self.obj, {"metadata": {"annotations": annotations}} | (more or {}))


def stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
