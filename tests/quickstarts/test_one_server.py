from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pytest

from jackstay.kube.certificates import authority, issue
from jackstay.lab import Lab, definitions, wait_for
from tests.support.audit import refusals_but_for_removal
from tests.support.manual import Page, give_default_images
from tests.support.web import capturing, network_of, pod, visit

PUBLIC = "198.51.100.10"
pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]


@pytest.fixture
def labs(root_user):
    with ExitStack() as stack:
        with ThreadPoolExecutor() as threads:
            pair = list(threads.map(lambda _: stack.enter_context(Lab.temporary(size=1)), range(2)))
        yield pair
        assert refusals_but_for_removal([each for lab in pair for each in lab.audit()]) == []


def test_a_home_cluster_is_published_through_one_server_and_nothing_is_left_in_clear_or_behind(labs, tmp_path):
    (server, home), page = labs, Page("quickstart-one-server.md", tmp_path)
    server.node("n1").stop("bird")
    world = server.internet(public=PUBLIC)
    nat, (visitor, _) = world.attach(home.host), world.plain_host("visitor")
    issuer = authority("test", timedelta(days=1))
    home.install(definitions.gateway_api())
    home.apply(pod("at-home", b"".join(issue(issuer, ["www.example.net"], timedelta(days=1))).decode()))
    for lab in labs:
        give_default_images(lab)
    before = [network_of(lab.node("n1")) for lab in labs]
    assert [line.split()[3] for line in before[0] if " inet " in line and " lo " not in line] == ["10.77.0.11/24"]

    page.run("On the server", server.host)
    page.run("At home", home.host)
    assert home.get("gateway/public")["status"]["addresses"][0]["value"] == PUBLIC
    with capturing(nat.host, "wan") as frames:
        assert (
            page.run("Anywhere", visitor, f"CURL_CA_BUNDLE={visitor.write('ca.crt', issuer.certificate)}") == "at-home"
        )
        # The server's name is the one thing that TLS itself shows. It proves that we see into the tunnel.
        wait_for(lambda: any(b"www.example.net" in frame for frame in frames()))
        assert [
            frame for frame in frames() if any(text in frame for text in (b"/hello", b"HTTP/1.1", b"at-home"))
        ] == []
    assert not page.waiting
    assert "Encrypted" not in str(home.get("tlsroute/web")["status"])

    node = server.node("n1")
    node.start("sshd", "busybox", "httpd", "-f", "-p", "22", "-h", node.write("www/index.html", "the node").parent)
    wait_for(lambda: visit(visitor, "get", PUBLIC, port=22) == "the node")

    for lab, was in zip(labs, before, strict=True):
        assert network_of(lab.node("n1")) != was
        lab.release.uninstall()
        assert network_of(lab.node("n1")) == was
