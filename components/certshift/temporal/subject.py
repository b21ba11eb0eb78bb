"""The `temporal` section, as the loop sees it."""

from certshift.planning import Subject
from certshift.temporal.inventory import inventory
from certshift.temporal.model import TemporalIntent
from certshift.temporal.needs import needs
from certshift.temporal.planner import converge
from certshift.temporal.removal import remove

SUBJECT = Subject((TemporalIntent,), needs, inventory, converge, remove=remove)
