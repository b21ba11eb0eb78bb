"""Runs pytest in a fresh namespace: `python -m certshift_lab.testing [--envoy-gateway VERSION] PYTEST_ARGS...`.

With no version given, everything runs on the default one, and then the tests marked `both_gateways` on the others.
Inside `certshift lab run`, pytest runs once, against that lab.
"""

import argparse
import os
import sys

from certshift_lab import namespace, processes, programs
from certshift_lab.errors import LabError
from certshift_lab.kept import ATTACHED_VARIABLE
from certshift_lab.programs.pulumi_recipes import BUILD_PLUGIN_VARIABLE

VERSION_VARIABLE = "CERTSHIFT_LAB_ENVOY_GATEWAY"
ONLY_BOTH_VARIABLE = "CERTSHIFT_LAB_ONLY_BOTH_GATEWAYS"
NO_TESTS_SELECTED = 5


def main() -> int:
    default, *others = versions = programs.versions("envoy-gateway")
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--envoy-gateway", choices=versions)
    options, pytest_arguments = parser.parse_known_args()
    pytest = processes.module("pytest", *pytest_arguments)
    if ATTACHED_VARIABLE in os.environ:
        if options.envoy_gateway:
            parser.error("a kept lab has its version already: pass --envoy-gateway to `certshift lab up`")
        os.execv(pytest[0], pytest)
    namespace.require_support()
    os.environ[BUILD_PLUGIN_VARIABLE] = "1"  # Tests never try the download.
    code = namespace.run(pytest, {VERSION_VARIABLE: options.envoy_gateway or default})
    if options.envoy_gateway or code not in (0, 1):
        return code
    for version in others:
        print(f"\nThe tests marked both_gateways, on Envoy Gateway {version}:", flush=True)
        again = namespace.run(pytest, {VERSION_VARIABLE: version, ONLY_BOTH_VARIABLE: "1"})
        code = code or (0 if again == NO_TESTS_SELECTED else again)
    return code


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(f"certshift: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
