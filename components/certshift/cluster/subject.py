"""The `clusters` section, as the loop sees it."""

from certshift.cluster.intent import ClusterIntent
from certshift.cluster.planner import converge, remove
from certshift.planning import Subject

SUBJECT = Subject((ClusterIntent,), converge, remove=remove)
