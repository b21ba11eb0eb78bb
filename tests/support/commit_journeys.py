"""One seeded story under GitOps: a random layout is moved and moved back by commits, which arrive piece by piece."""

from contextlib import suppress
from random import Random

from tests.support.envoy_model import NEW, OLD
from tests.support.fake_git import KINDS, TOOLS, FakeGit, offered
from tests.support.journeys import specs
from tests.support.layouts import random_layout
from tests.support.runs import Killed
from tests.support.traffic import Traffic

_MOST_MERGES = 24


def converge(stack, git, random=None):
    """`up`, `patch`, merge and sync, until nothing is offered. Returns the reports and the number of merges."""
    first = git.merges
    for _ in range(_MOST_MERGES):
        reports = stack.up()
        assert not stack.timed_out, reports
        stack.cluster.settle()
        git.sync()
        assert (stack.up(), stack.writes) == (reports, []), "a sync and a second run must change nothing"
        if not git.commit(offered(stack)):
            return reports, git.merges - first
        stack.log.append(f"== merged {git.behind()}")
        if random and random.random() < 0.15:
            git.sync(random.sample(git.behind(), random.randint(1, len(git.behind()))))
            git.revert()
            git.sync()  # A revert is safe only if it arrives before the next step is taken.
            stack.log.append("== reverted")
        while random and (behind := git.behind()) and random.random() < 0.6:
            git.sync(random.sample(behind, random.randint(0, len(behind))))
            with suppress(Killed):
                stack.up(random.choice([None, random.randint(1, 8)]))
            stack.cluster.settle()
        git.sync()
        if git.behind():  # A killed run has left Flux paused.
            stack.up()
            git.sync()
    raise AssertionError(f"commits are still offered: {reports}")


def one_route_for_all(layout, random):
    """The apps' own routes become one, as people write the hosts of one site."""
    names, hosts = [app.name for app in layout.apps], [app.hostname for app in layout.apps]
    layout.objects = [
        each for each in layout.objects if not (each["kind"] in KINDS[1:] and each["metadata"]["name"] in names)
    ]
    refs = [layout.ref(name) for name in dict.fromkeys(app.listener for app in layout.apps)]
    refs = random.choice([refs, refs, [*refs, layout.ref("http")], [layout.ref()]])
    layout.route(layout.apps[0].namespace, "site", hosts, refs)


def commit_journey(seed, *, one_route=False):
    """Raises if a promise is broken. Returns the reports at the far end, and the merges there and back."""
    random = Random(seed)
    layout = random_layout(random)
    if one_route:
        one_route_for_all(layout, random)
    stack = layout.stack(random.choice([OLD, NEW]), lag=random.choice([0, 1, 2]), random=random)
    share = random.choice([1, 1, 0.5])
    keys = [key for key in stack.cluster.objects if key[0] in KINDS and random.random() < share]
    git = FakeGit(stack.cluster, random.choice(list(TOOLS)), keys)
    Traffic(layout, stack.cluster)
    try:
        start = specs(stack.cluster)
        far, there = converge(stack, git, random)
        assert all(each["state"] in ("onListenerSet", "held") for each in far.values()), far
        stack.attach("gateway")
        stack.log.append("== going back")
        near, back = converge(stack, git, random)
        assert all(each["state"] == "onGateway" for each in near.values()), near
        now = specs(stack.cluster)
        changed = {key: (start.get(key), now.get(key)) for key in start | now if start.get(key) != now.get(key)}
        assert not changed, f"going back did not restore {changed}"
    except Exception as error:
        error.add_note(f"seed {seed}, {git.tool} has {keys}, Envoy Gateway {stack.cluster.version}")
        error.add_note("\n".join(stack.log[-60:]))
        raise
    return far, there, back
