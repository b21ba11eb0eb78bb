"""Where a cluster's CA rotation stands."""

from certshift.planning.records import Record
from certshift.values import short_hash

RESTART_ANNOTATION = "certshift.io/restarted-for"
"""On the TemporalCluster, whose annotations the operator copies to every pod."""


class CaRecord(Record):
    """On the root's Secret, since any change to the TemporalCluster's annotations restarts all its pods."""

    annotation = "certshift.io/temporal-ca"
    generation: int = 1
    intermediate_generation: int = 1
    retired: tuple[str, ...] = ()
    """Fingerprints of certificates to replace, with all that they signed. Emptied once the restart is asked for."""
    changes_root: bool = False

    @property
    def restart_token(self) -> str:
        return short_hash(",".join(self.retired))
