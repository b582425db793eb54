"""`cni_alone.py CONFIG COUNT`, on a node: prints how long the plugins take for so many ADDs, 16 at a time."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

config, names = sys.argv[1].encode(), [f"alone{number}" for number in range(int(sys.argv[2]))]


def namespaces(verb):
    subprocess.run(
        ["ip", "-batch", "-"], input="".join(f"netns {verb} {name}\n" for name in names), text=True, check=True
    )


def call(command, name):
    environment = {
        "COMMAND": command,
        "CONTAINERID": name,
        "NETNS": f"/run/netns/{name}",
        "IFNAME": "net1",
        "PATH": "/opt/cni/bin",
    }
    environment = {f"CNI_{key}": value for key, value in environment.items()}
    subprocess.run(["/opt/cni/bin/macvlan"], input=config, env=environment, capture_output=True, check=True)


namespaces("add")
with ThreadPoolExecutor(16) as threads:
    began = time.perf_counter()
    list(threads.map(call, ["ADD"] * len(names), names))
    print(time.perf_counter() - began)
    list(threads.map(call, ["DEL"] * len(names), names))
namespaces("delete")
