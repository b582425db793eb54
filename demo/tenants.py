"""What the two scenes behind a NAT share."""

import sys
from pathlib import Path

from demo.stage import say
from jackstay.lab import Lab, wait_for
from jackstay.lab.host import Host
from jackstay.lab.internet import TENANT_API

JACKSTAY = (sys.executable, "-m", "jackstay")
SERVER = Path(__file__).with_name("server.py")

_ASK_BY_UDP = """
import socket, sys
line = socket.socket(type=socket.SOCK_DGRAM)
line.settimeout(1)
line.sendto(b"?", (sys.argv[1], int(sys.argv[2])))
print(line.recv(100).decode())
"""


def add_tenant(lab: Lab, name: str) -> str:
    secret = lab.run(*JACKSTAY, "gateway", "account", name, "--prefix=public", f"--url={TENANT_API}")
    say(f"`jackstay gateway account {name}` made a tenant, and printed its Secret")
    return secret


def visit(visitor: Host, protocol: str, address: str, port: str) -> None:
    by_tcp = ("timeout", "3", "busybox", "wget", "-q", "-O", "-", f"http://{address}:{port}/")
    command = (sys.executable, "-c", _ASK_BY_UDP, address, port) if protocol == "UDP" else by_tcp
    answer = wait_for(lambda: visitor.run(*command), "an answer")
    say(f"a client on another network gets, from the {protocol} listener at {address}:{port}: {answer.strip()}")
