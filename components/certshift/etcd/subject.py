"""The `etcd` section, as the loop sees it."""

from certshift.etcd.model import EtcdIntent
from certshift.etcd.planner import converge
from certshift.etcd.removal import put_back, remove
from certshift.planning import Subject

SUBJECT = Subject((EtcdIntent,), converge, put_back, remove)
