"""Tunnel: a host behind a NAT publishes a port, and a client behind another reaches it."""

import re
import sys

from demo.stage import say
from jackstay.lab import Lab, wait_for
from jackstay.lab.internet import PRIVATE_ADDRESS, TENANT_API

TRY_NEXT = "kubectl get gwproxies --namespace=epic-home"

_JACKSTAY = (sys.executable, "-m", "jackstay")


def show(lab: Lab) -> None:
    world = lab.internet()
    (home, _), (visitor, _) = world.plain_host("home"), world.plain_host("visitor")
    secret = home.write(
        "secret.yaml", lab.run(*_JACKSTAY, "gateway", "account", "home", "--prefix=public", f"--url={TENANT_API}")
    )
    say("`jackstay gateway account home` made a tenant, and printed its Secret")

    page = home.write("www/index.html", "Hello from behind a NAT")
    home.start("httpd", "busybox", "httpd", "-f", "-p", "8080", "-h", page.parent)
    flags = ("--protocol=http", "--public-port=80", "--name=home", f"--credentials={secret}")
    home.start("expose", *_JACKSTAY, "gateway", "expose", "8080", *flags)
    home.await_daemon("expose", lambda: "is public" in home.logs("expose"))
    url = re.findall(r"http://\S+", home.logs("expose"))[-1]
    say(f"`jackstay gateway expose 8080` on {PRIVATE_ADDRESS} made it public at {url}")
    answer = wait_for(lambda: visitor.run("timeout", "3", "busybox", "wget", "-q", "-O", "-", url), "an answer")
    say(f"a client on another network gets: {answer}")
