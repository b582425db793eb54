"""One lab, and the steps in their order, since the last kills a node."""

from ipaddress import ip_address

import pytest

from jackstay.gateway.node import neighbours
from jackstay.lab import Lab, definitions, hub, wait_for
from jackstay.lab.node import NODES
from tests.support.audit import refusals
from tests.support.manual import Page, give_default_images
from tests.support.objects import ROOT
from tests.support.web import capturing, network_of, pod, visit

EXAMPLE = ROOT / "examples/flat-network"
pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]


class Office:
    def __init__(self, lab):
        self.lab, self.client = lab, lab.flat_network()
        self.macs = {lab.run("cat", "/sys/class/net/eth1/address", node=name).strip(): name for name in NODES}
        wait_for(lambda: not any(lab.run("ip", "address", "show", "tentative", node=name) for name in NODES))
        self.before = self.networks()

    def networks(self):
        return [network_of(self.lab.node(name)) for name in NODES]

    @property
    def addresses(self):
        service = [each["ip"] for each in self.lab.get("service/web")["status"]["loadBalancer"]["ingress"]]
        return [*service, *(each["value"] for each in self.lab.get("gateway/office")["status"]["addresses"])]

    def await_served(self, addresses):
        for address in addresses:
            wait_for(lambda address=address: visit(self.client, "get", address) in ("one", "two"), address)

    def await_standbys(self):
        announced = '--for=jsonpath={.status.conditions[?(@.type=="jackstay.dev/announced")].status}=True'
        wait_for(lambda: self.lab.kubectl("wait", announced, "pods", "-l=jackstay.dev/gateway").count("met") == 4)

    def holder(self, address):
        """Return the node that the client sends the address to."""
        return self.macs[self.client.run("ip", "neighbour", "show", address).partition("lladdr ")[2].split()[0]]

    def claimants(self, frames, address):
        subject = ip_address(address)
        ours = (each for each in frames if int.from_bytes(each[12:14]) == neighbours.ETHER_TYPES[subject.version])
        heard = ((each[6:12].hex(":"), neighbours.parse(subject.version, each[14:])) for each in ours)
        return [self.macs[mac] for mac, message in heard if message and message[:2] == ("claim", subject)]


@pytest.fixture(scope="module")
def office(root_user, tmp_path_factory):
    with Lab.temporary() as lab:
        lab.install(definitions.gateway_api())
        lab.apply(pod("one", nodeName="n1"), pod("two", nodeName="n2"))
        give_default_images(lab)
        for name in NODES:
            lab.node(name).stop("bird")
        office = Office(lab)
        office.page = Page("quickstart-flat-network.md", tmp_path_factory.mktemp("page"))
        office.page.run("On the cluster", lab.host)
        yield office
        assert refusals(lab.audit()) == []


def test_a_neighbour_reaches_the_service_and_the_gateway_by_ipv4_and_ipv6(office):
    assert office.page.run("On a neighbour", office.client) in {a + b for a in ("one", "two") for b in ("one", "two")}
    assert not office.page.waiting
    assert [ip_address(each).version for each in office.addresses] == [4, 6, 4, 6]
    for address in office.addresses:
        assert set(visit(office.client, "many", address, "12")) == {"one", "two"}
    for address in office.addresses[:2]:
        assert visit(office.client, "udp", address, "100", port=7) == ["echoed"] * 3
    assert [visit(office.client, "get", each, "/client") for each in office.addresses[2:]] == [
        "192.168.1.50",
        "fd00:1::50",
    ]


def test_only_one_node_goes_on_answering_after_a_partition_has_healed(office):
    office.await_standbys()
    addresses, lab = office.addresses, office.lab
    hub.ip(lab.host, "link set n1-eth1 nomaster")
    for name in NODES:
        with capturing(lab.node(name), "eth1") as frames:
            wait_for(lambda name=name: all(name in office.claimants(frames(), each) for each in addresses))

    def agreed():
        lately = [office.claimants(frames(), each)[-4:] for each in addresses]
        return all(len(each) == 4 and len(set(each)) == 1 for each in lately) and lately

    hub.ip(lab.host, "link set n1-eth1 master lab1")
    with capturing(office.client, "eth0") as frames:
        winners = [each[0] for each in wait_for(agreed)]
    office.client.run("ip", "neighbour", "flush", "all")
    with capturing(office.client, "eth0") as frames:
        office.await_served(addresses)
        assert {office.macs.get(each[6:12].hex(":")) for each in frames() if not each[0] & 1} == {None, *winners}
    assert list(map(office.holder, addresses)) == winners


def test_removing_the_prefix_or_the_chart_leaves_the_nodes_as_they_were(office):
    lab = office.lab
    assert office.networks() != office.before
    lab.kubectl("delete", f"--filename={EXAMPLE}/web.yaml")
    lab.kubectl("delete", "--namespace=epic", "serviceprefix/default")
    wait_for(lambda: office.networks() == office.before)

    lab.apply(EXAMPLE / "network.yaml", EXAMPLE / "web.yaml")
    office.await_standbys()
    lab.release.uninstall()
    assert office.networks() == office.before
    lab.release.helm("install", "--wait", "jackstay", str(definitions.chart()), f"--values={EXAMPLE}/values.yaml")


def test_the_other_node_serves_when_the_announcing_one_dies(office):
    office.await_standbys()
    office.await_served(addresses := office.addresses)
    doomed = office.holder(addresses[0])
    office.lab.node(doomed).stop("init")
    office.await_served(addresses)
    assert set(map(office.holder, addresses)) == set(NODES) - {doomed}
