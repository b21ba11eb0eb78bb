"""The one check of other writers, for a step that changes an operator's object."""

from dataclasses import replace

from certshift.kube.objects import describe
from certshift.kube.writes import Patch
from certshift.planning.commits import by_commit, in_words
from certshift.planning.reasons import Reason
from certshift.planning.steps import Act, Commit, Hold
from certshift.planning.writers import controller_writing, reconciler_of


def left_to_owner(act: Act, change: Patch) -> Act | Commit | Hold:
    """The step as it may be taken. `change` is its last write, and the only one to the object's spec."""
    writer = reconciler_of(change.obj)
    if writer is None:
        return act
    if len(act.writes) > 1:
        return Act(act.reason, f"Preparing for {writer} to take this step: {act.message}", act.writes[:-1])
    if controller_writing(change.obj):
        return Hold(
            Reason.OWNED_BY_CONTROLLER,
            f"{describe(change.obj)} is written by {writer}, which would undo a change",
            f"make this change through it, and the entry carries on: {', '.join(in_words(change))}. If it leaves "
            "those fields alone, set ignoreOtherWriters: true",
        )
    step = by_commit(act)
    return replace(step, message=f"{step.message} The step: {act.message}.") if isinstance(step, Commit) else step
