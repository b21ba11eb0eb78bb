"""The `issuers` section, as the loop sees it."""

from certshift.pki.inventory import inventory
from certshift.pki.model import IssuerIntent
from certshift.pki.needs import needs
from certshift.pki.planner import converge, remove
from certshift.planning import Subject

SUBJECT = Subject((IssuerIntent,), needs, inventory, converge, remove=remove)
