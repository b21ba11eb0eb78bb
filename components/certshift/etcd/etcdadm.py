"""Reading an EtcdadmCluster: whether a rollout is under way, and whether one has passed the certificate by."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from certshift.etcd.certificates import Authority, Stored
from certshift.etcd.control_plane import EtcdRecord
from certshift.etcd.kinds import UPGRADING
from certshift.kube.objects import Obj, annotations_of, describe, dig
from certshift.values import short_hash

_UP_TO_DATE = "EtcdMachinesSpecUpToDate"
_CERTIFICATES = "EtcdCertificatesAvailable"
_RECONCILE_TIME = timedelta(minutes=1)
"""The controller writes the Secret first, and the time of the rollout's end after its health checks."""
_LAST_MEMBER_TIME = timedelta(hours=1)


@dataclass(frozen=True)
class Etcdadm:
    obj: Obj

    def __str__(self) -> str:
        return describe(self.obj)

    def _condition(self, type_: str) -> Obj:
        return next((each for each in dig(self.obj, "status", "conditions") or [] if each.get("type") == type_), {})

    def _is_false(self, type_: str) -> bool:
        return self._condition(type_).get("status") == "False"

    @property
    def observed(self) -> bool:
        return bool(dig(self.obj, "status", "observedGeneration") == self.obj["metadata"].get("generation"))

    @property
    def being_created(self) -> bool:
        status = self.obj.get("status") or {}
        return not (self.replacing or any(status.get(key) for key in ("creationComplete", "ready", "endpoints")))

    @property
    def replacing(self) -> bool:
        rolling = self._condition(_CERTIFICATES).get("reason") == "EtcdRollingUpdateInProgress"
        return self._is_false(_UP_TO_DATE) or (rolling and self._is_false(_CERTIFICATES))

    @property
    def announced(self) -> bool:
        return UPGRADING in annotations_of(self.obj)

    @property
    def stuck(self) -> str | None:
        found = self._condition(_UP_TO_DATE)
        stuck = self.observed and found.get("reason") == "MaxNumberOfEtcdMachinesReached"
        return str(found.get("message") or found["reason"]) if stuck else None

    @property
    def ended(self) -> datetime | None:
        """When the last rollout replaced its last machine. A spec that never changed has had none."""
        found = self._condition(_UP_TO_DATE)
        time = found.get("status") == "True" and self.obj["metadata"].get("generation", 1) > 1
        return datetime.fromisoformat(found["lastTransitionTime"]) if time and found.get("lastTransitionTime") else None

    @property
    def mark(self) -> str:
        """Changes with each rollout, even one that is undone by the next, and does not change with scaling."""
        template = dig(self.obj, "spec", "infrastructureTemplate") or {}
        config = _without_empty(dig(self.obj, "spec", "etcdadmConfigSpec"))
        return short_hash(
            json.dumps([template.get("kind"), template.get("name"), config, str(self.ended)], sort_keys=True)
        )

    @property
    def unhealthy(self) -> str | None:
        """What must still come before the control plane may go on. Not `Ready`, which waits for the control plane."""
        if not self.observed:
            return "its controller has not seen the latest spec"
        for type_ in (_UP_TO_DATE, _CERTIFICATES, "EtcdClusterResizeCompleted", "EtcdEndpointsAvailable"):
            found = self._condition(type_)
            if (found or type_ == _CERTIFICATES) and found.get("status") != "True":
                return f"{type_} is not True" + (f" ({found['reason']})" if found.get("reason") else "")
        if self.announced:
            return f"it has the annotation {UPGRADING}"
        return None if dig(self.obj, "status", "ready") else "status.ready is not true"

    @property
    def keeps_old_members(self) -> bool:
        """They go only once the control plane has moved to the new ones."""
        return self._is_false("EtcdClusterHasNoOutdatedMachines")

    def under_way(self, record: EtcdRecord | None, now: datetime) -> bool:
        """Whether a rollout has begun, or may be about to, and its new members are not all healthy yet."""
        if self.being_created or not self.unhealthy:
            return False
        if self.replacing or self.announced or (record and record.pause):
            return True
        if record and record.rollout == self.mark:
            return False
        # An expired certificate also makes the members look unhealthy, and must not wait for a rollout long past.
        recent = self.ended is not None and now - self.ended < _LAST_MEMBER_TIME
        return not self.observed or self.keeps_old_members or recent

    def passed_by(self, stored: Stored, authority: Authority, record: EtcdRecord | None, now: datetime) -> bool:
        """Whether a rollout came after the certificate. The record is exact; without one, dates decide."""
        if record and record.serial == stored.serial:
            return record.rollout != self.mark
        if self.ended is None or self.ended > now + _RECONCILE_TIME or (record and record.rollout == self.mark):
            return False
        # A certificate that replaced the recorded one during a rollout is new, whatever its own dates suggest.
        watched = record is not None and record.serial != "" and record.rollout == ""
        issued = (stored.written if watched else None) or stored.issued(authority)
        return issued + (_RECONCILE_TIME if stored.rewritten else timedelta()) < self.ended


def _without_empty(value: Any) -> Any:
    """Webhooks drop `false`, `""` and empty collections when they write an object back."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _without_empty(item))} or None
    return ([_without_empty(item) for item in value] if isinstance(value, list) else value) or None
