"""Installs every program ahead of its first use: `python -m certshift_lab.programs`."""

import os
import sys

from certshift_lab.errors import LabError
from certshift_lab.programs import install
from certshift_lab.programs.catalog import CATALOG
from certshift_lab.programs.pulumi_recipes import BUILD_PLUGIN_VARIABLE

if __name__ == "__main__":
    os.environ[BUILD_PLUGIN_VARIABLE] = "1"
    try:
        install(*CATALOG)
    except LabError as error:
        sys.exit(f"certshift: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
