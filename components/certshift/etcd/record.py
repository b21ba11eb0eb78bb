"""What certshift notes on the KubeadmControlPlane, where one write changes the note and the pause together."""

from datetime import datetime

from certshift.planning.records import Record, Stored


class Pause(Stored):
    stack: str
    added_skip: bool = False
    """The skip annotation is certshift's to remove. The pause annotation says whose it is in its own value."""


class EtcdRecord(Record):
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
