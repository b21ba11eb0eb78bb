"""The `etcd` section, as the loop sees it."""

from certshift.etcd.inventory import inventory
from certshift.etcd.model import EtcdIntent
from certshift.etcd.needs import needs
from certshift.etcd.planner import converge
from certshift.etcd.removal import put_back, remove
from certshift.etcd.rotation import rotation_step
from certshift.planning import Subject

SUBJECT = Subject((EtcdIntent,), needs, inventory, converge, put_back, remove, rotation_step=rotation_step)
