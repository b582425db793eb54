import os

import pytest

from jackstay.kube import Client
from tests.support.objects import UPSTREAM
from tests.support.proxy import Proxy


def pytest_collection_modifyitems(items):
    """Run the tests that start clusters of their own before the long-lived ones are up, and the lab's last."""

    def needs(item):
        used = item.fixturenames
        return "bare_lab" in used, "control_plane" in used, bool(item.get_closest_marker("cluster"))

    items.sort(key=needs)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def upstream():
    """The folder with the CRDs and samples of the programs that we replace."""
    if not UPSTREAM.is_dir():
        pytest.skip("the originals' CRDs and samples are not here; set JACKSTAY_UPSTREAM")
    return UPSTREAM


@pytest.fixture(scope="session")
def root_user():
    if os.geteuid():
        pytest.skip("needs root")


@pytest.fixture
async def proxy(control_plane, tmp_path):
    async with Proxy.before(control_plane, tmp_path) as running:
        yield running


@pytest.fixture
async def proxied(proxy):
    """A client whose requests pass through `proxy`."""
    async with Client.connect(proxy.kubeconfig) as client:
        yield client
