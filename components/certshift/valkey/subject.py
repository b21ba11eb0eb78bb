"""The `valkey` section, as the loop sees it."""

from certshift.planning import Subject
from certshift.valkey.inventory import inventory
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.needs import needs
from certshift.valkey.planner import converge
from certshift.valkey.removal import put_back, remove
from certshift.valkey.rotation import rotation_step

SUBJECT = Subject((ValkeyIntent,), needs, inventory, converge, put_back, remove, rotation_step=rotation_step)
