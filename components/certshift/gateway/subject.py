"""The `gateways` and `apps` sections, as the loop sees them."""

from certshift.gateway.found_needs import found_needs
from certshift.gateway.inventory import inventory
from certshift.gateway.needs import needs
from certshift.gateway.planner import converge, put_back, remove
from certshift.gateway.release import let_go, marked
from certshift.gateway.rotation import rotation_step
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.planning import Subject

SUBJECT = Subject(
    (GatewayIntent, AppIntent), needs, inventory, converge, put_back, remove, found_needs, rotation_step, marked, let_go
)
