"""Runs pytest in a fresh namespace: `python -m certshift_lab.testing [--envoy-gateway VERSION] PYTEST_ARGS...`.

With no version given, everything runs on the default one, and the tests marked `both_gateways` on the others too.
With `--labs N`, that many labs run side by side, and each takes the next test file that no other has taken.
Inside `certshift lab run`, pytest runs once, against that lab.
"""

import argparse
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TextIO

from certshift_lab import namespace, processes, programs
from certshift_lab.errors import LabError
from certshift_lab.kept import ATTACHED_VARIABLE
from certshift_lab.programs.pulumi_recipes import BUILD_PLUGIN_VARIABLE

VERSION_VARIABLE = "CERTSHIFT_LAB_ENVOY_GATEWAY"
ONLY_BOTH_VARIABLE = "CERTSHIFT_LAB_ONLY_BOTH_GATEWAYS"
CLAIMS_VARIABLE = "CERTSHIFT_LAB_CLAIMS"
NO_TESTS_SELECTED = 5
_VERDICT = re.compile(r"\| (E  |FAILED |ERROR |\S+\.py:\d+: )")


def main() -> int:
    default, *others = versions = programs.versions("envoy-gateway")
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--envoy-gateway", choices=versions)
    parser.add_argument("--labs", type=int, choices=range(1, 9), default=1, metavar="N")
    options, pytest_arguments = parser.parse_known_args()
    pytest = processes.module("pytest", *pytest_arguments)
    if ATTACHED_VARIABLE in os.environ:
        if options.envoy_gateway:
            parser.error("a kept lab has its version already: pass --envoy-gateway to `certshift lab up`")
        os.execv(pytest[0], pytest)
    namespace.require_support()
    os.environ[BUILD_PLUGIN_VARIABLE] = "1"  # Tests never try the download.
    with tempfile.TemporaryDirectory(prefix="certshift-claims-") as claims:
        full = {VERSION_VARIABLE: options.envoy_gateway or default, CLAIMS_VARIABLE: claims}
        older = [{VERSION_VARIABLE: each, ONLY_BOTH_VARIABLE: "1"} for each in others if not options.envoy_gateway]
        # The runs that share their work come last, so that they end together.
        runs = [full, *older, *[full] * (options.labs - 1)]
        if options.labs == 1:
            return max(_run(pytest, variables, []) for variables in runs)
        said: list[list[str]] = [[] for _ in runs]
        with ThreadPoolExecutor(options.labs) as pool:
            codes = list(
                pool.map(partial(_run, pytest), runs, said, (f"lab {each + 1}| " for each in range(len(runs))))
            )
    # A lab that failed early would be buried under the others' output.
    for lines in (lines for lines, code in zip(said, codes, strict=True) if code):
        print(*[line for line in lines if _VERDICT.search(line)][-30:] or lines[-30:], sep="", end="")
    return max(codes)


def _run(pytest: list[str], variables: Mapping[str, str], said: list[str], prefix: str = "") -> int:
    only_both = ONLY_BOTH_VARIABLE in variables
    print(f"{prefix}On Envoy Gateway {variables[VERSION_VARIABLE]}{', `both_gateways` only' * only_both}:", flush=True)
    with _prefixed(prefix, said) as output:
        code = namespace.run(pytest, variables, output=output)
    return 0 if only_both and code == NO_TESTS_SELECTED else code


@contextmanager
def _prefixed(prefix: str, said: list[str]) -> Iterator[TextIO | None]:
    """Whole lines only, so that the output of several labs stays readable."""
    if not prefix:
        yield None
        return
    reading, writing = os.pipe()

    def relay() -> None:
        with os.fdopen(reading, errors="replace") as lines:
            for line in lines:
                said.append(prefix + line)
                print(said[-1], end="", flush=True)

    thread = threading.Thread(target=relay)
    thread.start()
    with os.fdopen(writing, "w") as output:
        yield output
    thread.join()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(f"certshift: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
