"""`certshift demo`: the product at work in the lab, under load."""

import sys

from certshift.cli.lab import require_lab_extra


def demo(scenario: str = "gateway", *, envoy_gateway: str = "1.9.1") -> None:
    """Start the lab, change TLS under load with a real `pulumi up`, and count the failed requests.

    The first run downloads and compiles the lab's programs, which takes minutes.

    Parameters
    ----------
    scenario
        What to show. An unknown name lists them all.
    envoy_gateway
        The version of Envoy Gateway: 1.9.1 or 1.8.3.
    """
    require_lab_extra()
    from certshift_lab import demos

    sys.exit(demos.play(scenario, envoy_gateway))
