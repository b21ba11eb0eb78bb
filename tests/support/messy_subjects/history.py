"""What the histories of all subjects share: a repository that a tool syncs, and a judge of every write."""

from collections import Counter
from random import Random

from certshift.kube.writes import Create, Delete
from certshift.planning import Act, Commit, Done
from certshift.planning.targets import merged
from tests.support.subjects import MARKS, set_spec


class History:
    """A subclass gives `fake`, `begin`, `step`, `idle`, `judge`, `needed_secrets`, `edit` and `mishap`."""

    def __init__(self, seed):
        self.chance, self.tally, self.story = Random(seed), Counter(), []
        self.tool = self.chance.choice([None, None, *MARKS])
        self.in_git = None

    def watch(self):
        """From here on, Git has the object as it stands, and each of certshift's writes is judged."""
        self.in_git = self.fake.cluster["spec"] if self.tool else None
        write = self.fake._write

        def judged(each):
            kind, name = each.obj["kind"], each.obj["metadata"]["name"]
            self.story.append(f"  {type(each).__name__} {kind} {name}")
            if isinstance(each, Delete) and kind == "Secret":
                assert name not in self.needed_secrets(), f"Secret {name} is still needed"
            if self.tool and kind == self.fake.cluster["kind"]:
                assert not isinstance(each, Create | Delete)
                assert not each.changes.get("spec"), f"{self.tool} would undo this"
            landed = write(each)
            self.tally["writes"] += 1
            self.judge()
            return landed

        self.fake._write = judged

    def note(self, event):
        self.story.append(event)
        self.tally[f"event: {event.split()[0]}"] += 1

    def sync(self):
        if self.in_git:
            set_spec(self.fake, self.in_git)

    def merge(self, commit):
        """A commit is made against files that the cluster has caught up with."""
        if self.in_git == self.fake.cluster["spec"]:
            self.note("commit")
            for change in commit.changes:
                self.in_git = merged(self.in_git, change.changes["spec"])

    def run(self, rounds, *, messy):
        """One `pulumi up`. Returns its last step, or None if it was killed after so many rounds."""
        self.begin()
        for _ in range(rounds):
            decisions = self.step()
            if not any(each.pending for each in decisions):
                self.story.append(f"  => {decisions[-1].step.reason}: {decisions[-1].step.message}")
                if isinstance(decisions[-1].step, Commit) and (not messy or self.chance.random() < 0.7):
                    self.merge(decisions[-1].step)
                return decisions[-1].step
            if messy and self.chance.random() < 0.04:
                self.mishap()
            if self.chance.random() < 0.1:
                self.sync()
            self.idle(messy)
            self.judge()
        self.note("kill")
        return None

    def stumble(self, *, editing):
        for _ in range(self.chance.randint(1, 5)):
            if editing and self.chance.random() < 0.6:
                self.edit()
            if isinstance(self.run(self.chance.randint(1, 25), messy=True), Done) and not editing:
                return  # The set-up is over, and its consent is spent.
            for event in (self.mishap, self.sync):
                if self.chance.random() < 0.4:
                    event()
            self.idle(True)
            self.judge()

    def finish(self):
        """With nothing in its way, the entry ends ready or held, and one more run writes nothing."""
        for _ in range(10):
            self.sync()
            step = self.run(300, messy=False)
            assert step is not None, "the run does not end"
            if not isinstance(step, Commit):
                break
        writes, again = self.tally["writes"], self.run(300, messy=False)
        assert not isinstance(again, Act | Commit)
        assert (again.reason, self.tally["writes"]) == (step.reason, writes)
        return step
