"""The `clusters` section, as the loop sees it."""

from certshift.cluster.intent import ClusterIntent
from certshift.cluster.inventory import inventory
from certshift.cluster.needs import needs
from certshift.cluster.planner import converge
from certshift.cluster.removal import remove
from certshift.cluster.rotation import rotation_step
from certshift.planning import Subject

SUBJECT = Subject((ClusterIntent,), needs, inventory, converge, remove=remove, rotation_step=rotation_step)
