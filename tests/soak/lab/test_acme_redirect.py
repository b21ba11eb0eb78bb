from certshift_lab.acme.site import Acme
from tests.lab.gateway.test_acme import http01_story


def test_a_closed_port_80_is_passed_by_its_redirect(site, tmp_path):
    with Acme(site, tmp_path) as acme:
        http01_story(site, acme, then_close_port_80=True)
