from tests.lab.conftest import lab, private_network, project, site

__all__ = ["lab", "private_network", "project", "site"]
