"""Tunnel: a host behind a NAT publishes a port, and a client behind another reaches it."""

import re
import sys
from collections.abc import Sequence

from demo.stage import say
from demo.tenants import JACKSTAY, SERVER, add_tenant, visit
from jackstay.lab import Lab
from jackstay.lab.internet import PRIVATE_ADDRESS

TRY_NEXT = "kubectl get gwproxies --namespace=epic-home"


def show(lab: Lab, protocols: Sequence[str] = ("HTTP", "TCP", "UDP")) -> None:
    world = lab.internet()
    (home, _), (visitor, _) = world.plain_host("home"), world.plain_host("visitor")
    secret = home.write("secret.yaml", add_tenant(lab, "home"))
    home.start("server", sys.executable, SERVER, "Hello from behind a NAT")
    for each in protocols:
        flags = (f"--protocol={each}", f"--name={each.lower()}", f"--credentials={secret}")
        home.start(each, *JACKSTAY, "gateway", "expose", "8080", *flags)
    say(f"`jackstay gateway expose 8080` runs on {PRIVATE_ADDRESS}, for {', '.join(protocols)}")
    for each in protocols:
        home.await_daemon(each, lambda each=each: "is public" in home.logs(each))
        visit(visitor, each, *re.findall(r"public at \w+://(\S+):(\d+)", home.logs(each))[-1])
