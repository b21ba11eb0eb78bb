"""The `multigres` section, as the loop sees it."""

from certshift.multigres.inventory import inventory
from certshift.multigres.model import MultigresIntent
from certshift.multigres.needs import needs
from certshift.multigres.planner import converge
from certshift.multigres.removal import remove
from certshift.multigres.rotation import rotation_step
from certshift.planning import Subject

SUBJECT = Subject((MultigresIntent,), needs, inventory, converge, remove=remove, rotation_step=rotation_step)
