"""Installs every program ahead of its first use: `python -m certshift_lab.programs`."""

import argparse
import os
import sys

from certshift_lab.errors import LabError
from certshift_lab.programs import find, install
from certshift_lab.programs.catalog import CATALOG
from certshift_lab.programs.pulumi_recipes import BUILD_PLUGIN_VARIABLE

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without", nargs=2, action="append", default=[], metavar=("NAME", "VERSION"))
    options = parser.parse_args()
    os.environ[BUILD_PLUGIN_VARIABLE] = "1"
    try:
        left_out = [find(*each) for each in options.without]
        install(*(program for program in CATALOG if program not in left_out))
    except LabError as error:
        sys.exit(f"certshift: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
