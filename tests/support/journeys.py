"""One seeded story: a random layout is moved and moved back, by runs that are killed at random writes."""

from contextlib import suppress
from random import Random

from tests.support.envoy_model import NEW, OLD
from tests.support.layouts import random_layout
from tests.support.runs import Killed
from tests.support.scene import outcomes
from tests.support.traffic import Traffic


def specs(cluster):
    """All that going back must restore."""
    found = {}
    for key, obj in cluster.objects.items():
        found |= {(*key, part): obj["metadata"].get(part) or None for part in ("labels", "annotations")}
        found |= {(*key, part): value for part, value in (obj.get("spec") or obj.get("data") or {}).items()}
    # A listener never returns to be first on its port, since that would drain the port.
    listeners = found.pop((*cluster.gateway, "listeners"))
    return found | {(*cluster.gateway, "listener", each["name"]): each for each in listeners}


def journey(seed):
    """Raises if a promise is broken. Returns each app's outcome at the far end."""
    random = Random(seed)
    layout = random_layout(random)
    stack = layout.stack(random.choice([OLD, NEW]), lag=random.choice([0, 1, 2]), random=random)
    Traffic(layout, stack.cluster)
    try:
        return _there_and_back(stack, random)
    except Exception as error:
        error.add_note(f"seed {seed}, Envoy Gateway {stack.cluster.version}, lag {stack.cluster.lag}")
        error.add_note("\n".join(stack.log[-60:]))
        raise


def _there_and_back(stack, random):
    start, most = specs(stack.cluster), 9 * len(stack.apps)
    far = {}
    for goal in random.choice([["listenerSet"]] * 3 + [["gateway", "listenerSet"], ["destroy", "listenerSet"]]):
        for _ in range(random.randint(1, 2)):
            _run(stack, "listenerSet", random.randint(1, most))
        far = _finish(stack, goal, start)
    _run(stack, random.choice(["gateway", "destroy"]), random.randint(1, most))
    if random.random() < 0.3:
        again = _finish(stack, "listenerSet", start)
        assert outcomes(again) == outcomes(far), again
    _finish(stack, random.choice(["gateway", "destroy"]), start)
    return far


def _run(stack, goal, die_after=None):
    stack.log.append(f"== {goal}, killed after write {die_after}" if die_after else f"== {goal}")
    stack.attach("gateway" if goal == "gateway" else "listenerSet")
    with suppress(Killed):
        reports = (stack.destroy if goal == "destroy" else stack.up)(die_after)
        assert not stack.timed_out, reports
        return reports or {}
    # A new process takes longer to start than a controller to catch up.
    stack.cluster.settle()
    return None


def _finish(stack, goal, start):
    reports = _run(stack, goal)
    stack.cluster.settle()
    assert (_run(stack, goal), stack.writes) == (reports, []), "a second run must change nothing"
    now = specs(stack.cluster)
    if goal == "listenerSet":
        assert all(each["state"] in ("onListenerSet", "held") for each in reports.values()), reports
        masked = [
            key for key, notes in now.items() if key[-1] == "annotations" and "certshift.io/route" in (notes or ())
        ]
        assert not masked, f"{masked} are left half moved"
    else:
        assert all(each["state"] == "onGateway" for each in reports.values()), reports
        changed = {key: (start.get(key), now.get(key)) for key in start | now if start.get(key) != now.get(key)}
        assert not changed, f"going back did not restore {changed}"
    return reports
