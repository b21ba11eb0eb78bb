"""The `clusters` section, as the loop sees it."""

from certshift.cluster.intent import ClusterIntent
from certshift.cluster.planner import converge
from certshift.cluster.removal import remove
from certshift.planning import Subject

SUBJECT = Subject((ClusterIntent,), converge, remove=remove)
