"""The `multigres` section, as the loop sees it."""

from certshift.multigres.model import MultigresIntent
from certshift.multigres.planner import converge
from certshift.multigres.removal import remove
from certshift.planning import Subject

SUBJECT = Subject((MultigresIntent,), converge, remove=remove)
