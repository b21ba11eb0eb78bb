"""The `valkey` section, as the loop sees it."""

from certshift.planning import Subject
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.planner import converge
from certshift.valkey.removal import put_back, remove

SUBJECT = Subject((ValkeyIntent,), converge, put_back, remove)
