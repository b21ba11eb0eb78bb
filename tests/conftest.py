import itertools
import os
import sys
from pathlib import Path

from hypothesis import HealthCheck, settings

from certshift_lab.testing import CLAIMS_VARIABLE, ONLY_BOTH_VARIABLE

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

MACHINE_KUBECONFIG = str(Path.home() / ".kube/config")


def refuse_machine_kubeconfig(event, arguments):
    if event == "open" and str(arguments[0]) == MACHINE_KUBECONFIG:
        raise RuntimeError("a test tried to read the machine's own kubeconfig")


# Done on import, so that collection, session fixtures and child processes are all covered.
sys.addaudithook(refuse_machine_kubeconfig)
os.environ["KUBECONFIG"] = "/nonexistent/kubeconfig"
os.environ.pop("KUBERNETES_SERVICE_HOST", None)
os.environ.pop("KUBERNETES_SERVICE_PORT", None)
os.environ["CERTSHIFT_BUILD_PLUGIN"] = "1"


def pytest_configure(config):
    config.addinivalue_line("markers", "both_gateways: run on the older Envoy Gateway too")
    config.addinivalue_line("markers", "soak: a lab test for which CI has no time, so `make soak` runs it")
    config.addinivalue_line("markers", "drain(duration): the drain time of the site's Envoy, such as '5s'")


def pytest_collection_modifyitems(config, items):
    if ONLY_BOTH_VARIABLE in os.environ:
        config.hook.pytest_deselected(items=[item for item in items if not item.get_closest_marker("both_gateways")])
        items[:] = [item for item in items if item.get_closest_marker("both_gateways")]


def pytest_runtestloop(session):
    """Labs that run side by side share the test files: each goes to the first that asks for it."""
    claims = os.environ.pop(CLAIMS_VARIABLE, None)
    if claims is None or session.testsfailed or session.config.option.collectonly:
        return None

    def claimed():
        for path, items in itertools.groupby(session.items, lambda item: item.path):
            try:
                Path(claims, "-".join(path.parts[-3:])).touch(exist_ok=False)
            except FileExistsError:
                continue
            yield from items

    for item, following in itertools.pairwise(itertools.chain(claimed(), [None])):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if session.shouldfail or session.shouldstop:
            raise session.Failed(session.shouldfail or session.shouldstop)
    return True
