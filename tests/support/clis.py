"""The Pulumi CLIs that are tested. The current one takes minutes to compile, so only `make soak` uses it."""

import pytest

from certshift_lab import programs

OLDEST, CURRENT = programs.versions("pulumi")


def on_current_cli(*values):
    return pytest.param(CURRENT, *values, marks=pytest.mark.soak)
