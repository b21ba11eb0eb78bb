import pytest

from certshift_lab.api_server import ApiServer


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api-server")) as server:
        yield server
