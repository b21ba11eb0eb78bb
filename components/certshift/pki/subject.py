"""The `issuers` section, as the loop sees it."""

from certshift.pki.model import IssuerIntent
from certshift.pki.planner import converge, remove
from certshift.planning import Subject

SUBJECT = Subject((IssuerIntent,), converge, remove=remove)
