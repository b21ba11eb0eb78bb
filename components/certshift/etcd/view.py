"""One cluster as it stands, and what follows from that. The planner turns this into a step."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from cryptography.x509.oid import NameOID

from certshift.certs.material import fingerprint
from certshift.etcd.certificates import Authority, Due, Renewal, Stored, expiring, read_stored, unusable
from certshift.etcd.control_plane import ControlPlane, EtcdRecord
from certshift.etcd.etcdadm import Etcdadm
from certshift.etcd.find import Found
from certshift.etcd.model import KUBEADM_COMMON_NAME
from certshift.kube.objects import name_of
from certshift.planning import World
from certshift.planning.targets import has_fields
from certshift.probes.etcd import NewClientPair

_LONGEST_COMMON_NAME = 64


@dataclass(frozen=True)
class EtcdView:
    found: Found
    authority: Authority
    world: World

    @cached_property
    def stored(self) -> Stored | None:
        return read_stored(self.found)

    @cached_property
    def plane(self) -> ControlPlane | None:
        return self.found.plane

    @cached_property
    def etcdadm(self) -> Etcdadm | None:
        return Etcdadm(self.found.etcdadm) if self.found.etcdadm else None

    @property
    def record(self) -> EtcdRecord | None:
        return self.plane.record if self.plane else None

    @property
    def by_cert_manager(self) -> bool:
        return bool(self.found.intent.issuer or self.found.certificate)

    @property
    def under_way(self) -> bool:
        return self.etcdadm is not None and self.etcdadm.under_way(self.record, self.world.now)

    @property
    def wants_rollout(self) -> bool:
        change = self.found.intent.spec.etcdadm
        return bool(change and self.etcdadm and not has_fields(self.etcdadm.obj.get("spec"), change.as_spec()))

    @cached_property
    def passed_by(self) -> bool:
        etcdadm, stored = self.etcdadm, self.stored
        return bool(etcdadm and stored and etcdadm.passed_by(stored, self.authority, self.record, self.world.now))

    @property
    def signing_task(self) -> NewClientPair:
        found, authority, stored = self.found, self.authority, self.stored
        assert authority.signer
        intent, name, organizations = found.intent, f"{found.intent.cluster}-{KUBEADM_COMMON_NAME}", ["system:masters"]
        if not found.etcdadm:
            # An etcd with its own users knows this client by name.
            name = (stored and stored.common_name) or KUBEADM_COMMON_NAME
            attributes = stored.leaf.subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME) if stored else []
            organizations = [str(each.value) for each in attributes]
        return NewClientPair(
            intent.spec.namespace,
            name_of(authority.secret),
            fingerprint(authority.signer),
            intent.spec.common_name or (name if len(name.encode()) <= _LONGEST_COMMON_NAME else KUBEADM_COMMON_NAME),
            tuple(organizations),
            intent.spec.duration,
        )

    @cached_property
    def due(self) -> Due | None:
        found, stored, now = self.found, self.stored, self.world.now
        if (fault := unusable(found, self.authority, now)) or stored is None:
            return fault
        if self.authority.signer and stored.pair in self.world.results(self.signing_task):
            return None
        if self.passed_by:
            return Due(
                Renewal.STALE, f"the certificate in {found.secret_name} is older than the last etcd rollout", True
            )
        window = found.intent.spec.lifetimes[1]
        if self.by_cert_manager:
            # The issuer decides the lifetime, and a short one would be due again at once.
            window = min(window, (stored.leaf.not_valid_after_utc - stored.leaf.not_valid_before_utc) / 3)
        return expiring(found, stored, self.authority, window, now)

    @cached_property
    def current(self) -> EtcdRecord:
        """The record that describes the stored certificate, as if nothing were due."""
        record, stored = self.record, self.stored
        if stored is None:
            found = EtcdRecord()
        elif record is None:
            found = EtcdRecord(serial=stored.serial, since=stored.issued(self.authority))
        elif record.serial != stored.serial:
            written = stored.written or self.world.now.replace(microsecond=0)
            found = EtcdRecord(serial=stored.serial, since=written + timedelta(seconds=1), renewed=True)
        else:
            found = record
        return found.model_copy(update={"rollout": self.etcdadm.mark if self.etcdadm else "", "pause": None})

    @property
    def before_renewal(self) -> EtcdRecord:
        """The record from which a later run can tell that a renewal is owed, or has happened."""
        owed = self.passed_by or bool(self.etcdadm and self.etcdadm.replacing)
        record = self.record if self.record and self.under_way else self.current
        return record.model_copy(update={"rollout": ""}) if owed else record

    @property
    def old_machines(self) -> list[str]:
        since = self.current.since
        made = {name_of(each): each["metadata"]["creationTimestamp"] for each in self.found.machines}
        return [name for name, time in made.items() if since and datetime.fromisoformat(time) < since]

    @property
    def needs_restart(self) -> bool:
        """Where no Machine can be seen, only a roll that certshift followed to its end counts as a restart."""
        if self.found.machines:
            return bool(self.old_machines)
        return self.plane is not None and self.current.renewed and not self.current.roll_finished

    @property
    def behind(self) -> list[str]:
        """What of the control plane still runs with an older certificate."""
        if not self.needs_restart:
            return []
        return [f"Machine {name}" for name in self.old_machines] or [f"the machines of {self.plane}"]
