import pytest

from jackstay.lab import Lab
from tests.support.ipam import Tenant, install_crds


@pytest.fixture(scope="session")
def control_plane():
    with Lab.temporary(nodes=False) as cluster:
        install_crds(cluster)
        yield cluster


@pytest.fixture
def tenant(client, scratch):
    return Tenant(client, scratch)
