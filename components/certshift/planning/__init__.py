"""What planners are made of. A planner is a pure function from a `World` to decisions."""

from certshift.planning.intent import READ, WRITE, Intent, Need, Settings
from certshift.planning.reasons import Reason
from certshift.planning.steps import Act, Commit, Decision, Done, Entry, Hold, Pending, Probe, Report, Step, Wait
from certshift.planning.subject import Planner, Subject
from certshift.planning.world import Memory, World

__all__ = [
    "READ",
    "WRITE",
    "Act",
    "Commit",
    "Decision",
    "Done",
    "Entry",
    "Hold",
    "Intent",
    "Memory",
    "Need",
    "Pending",
    "Planner",
    "Probe",
    "Reason",
    "Report",
    "Settings",
    "Step",
    "Subject",
    "Wait",
    "World",
]
