"""What may befall a cluster. Each returns with the fault over, and waits for no recovery."""

import json
import signal
import time
from random import Random

from jackstay.lab import hub
from jackstay.lab.node import NODES
from soak.world import World


def kill_manager(world: World, chance: Random):
    _kill_one(world, chance, world.lab.release.pods("manager"))


def kill_agent(world: World, chance: Random):
    _kill_one(world, chance, world.lab.release.pods("agent"))


def kill_tenant_api(world: World, chance: Random):
    _kill_one(world, chance, world.lab.release.pods("tenant-api"))


def kill_envoy(world: World, chance: Random):
    _kill_one(world, chance, world.lab.get("pods", "--all-namespaces", "--selector=jackstay.dev/gateway")["items"])


def kill_containerd(world: World, chance: Random):
    _kill_daemon(chance.choice(world.nodes), "containerd", chance)


def kill_kubelet(world: World, chance: Random):
    _kill_daemon(chance.choice(world.nodes), "kubelet", chance)


def kill_api_server(world: World, chance: Random):
    _kill_daemon(world.lab.host, "kube-apiserver", chance)
    world.lab.await_ready()  # Most other faults need it.


def compact_etcd(world: World, _: Random):
    lab = world.lab
    etcd = f"--endpoints={(lab.host.directory / 'etcd.url').read_text()}"
    newest = json.loads(lab.kubectl("get", "--raw=/api/v1/nodes"))["metadata"]["resourceVersion"]
    lab.run("etcdctl", etcd, "compact", "--physical", newest)


def cut_a_nodes_link(world: World, chance: Random):
    link, switch = f"{chance.choice(NODES)}-eth{(number := chance.randrange(2))}", world.lab.host
    hub.ip(switch, f"link set {link} nomaster")
    time.sleep(chance.uniform(1, 12))
    hub.ip(switch, f"link set {link} master lab{number}")


def cut_the_nats_link(world: World, chance: Random):
    world.nat.cut()
    time.sleep(chance.uniform(1, 12))
    world.nat.translate(offset=chance.randint(2, 6), ports=chance.choice(["30000-39999", "40000-49999"]))


def _kill_one(world, chance, pods):
    running = [each for each in pods if "running" in each["status"].get("containerStatuses", [{}])[0].get("state", ())]
    world.lab.release.send(chance.choice(running), signal.SIGKILL)


def _kill_daemon(host, name, chance):
    host.stop(name)
    time.sleep(chance.uniform(0, 4))
    host.start(name)


OF_OURS = (kill_manager, kill_agent, kill_tenant_api)
OF_OTHERS = (
    kill_envoy,
    kill_containerd,
    kill_kubelet,
    kill_api_server,
    compact_etcd,
    cut_a_nodes_link,
    cut_the_nats_link,
)
