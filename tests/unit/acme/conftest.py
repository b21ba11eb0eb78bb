import pytest

from tests.support.layouts import Layout


@pytest.fixture
def layout():
    layout = Layout()
    layout.app("shop")
    return layout
