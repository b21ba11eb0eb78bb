import pytest

from certshift_lab.valkey_site import ValkeySite
from tests.support.crds import BEST_CRD_ROOT
from tests.support.valkey import Stack


@pytest.fixture
def open_site(lab, tmp_path, request):
    def open_(generation=3, crd_root=BEST_CRD_ROOT, lag=0):
        site = ValkeySite(lab, tmp_path, generation, crd_root, lag)
        request.addfinalizer(site.__exit__)
        return site, Stack(lab, site)

    return open_
