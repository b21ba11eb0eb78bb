"""Runs a test on the lab's reduced CRDs, and again on upstream's where a copy of them is at hand."""

import os
from pathlib import Path

import pytest

from certshift_lab.crds import REDUCED

REAL = Path(os.environ.get("CERTSHIFT_REAL_CRDS") or Path(__file__).resolve().parents[3] / "shared/crds")
CRD_ROOTS = [pytest.param(REDUCED, id="reduced"), *([pytest.param(REAL, id="real")] if REAL.is_dir() else [])]
BEST_CRD_ROOT = REAL if REAL.is_dir() else REDUCED

both_crds = pytest.mark.parametrize("crd_root", CRD_ROOTS, scope="module")
