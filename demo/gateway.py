"""Gateway: a request to a public address reaches a pod through Envoy."""

from demo.stage import say
from jackstay.lab import Lab, wait_for

TRY_NEXT = "busybox wget -q -O - http://192.0.2.10/"


def show(lab: Lab) -> None:
    lab.kubectl("wait", "--for=condition=Programmed", "--timeout=120s", "--namespace=epic-shop", "gwproxy/storefront")
    spec = lab.get("gwproxy/storefront", namespace="epic-shop")["spec"]
    address = spec["public-address"]
    say(f"the gateway storefront has {address} and the name {spec['endpoints'][0]['dnsName']}")
    route = wait_for(lambda: lab.run("ip", "route", "show", address), "the router to learn the address")
    say(f"the lab's router learnt by BGP: {route.strip()}")
    answer = wait_for(lambda: lab.run("busybox", "wget", "-q", "-O", "-", f"http://{address}/"), "an answer")
    say(f"GET http://{address}/ answers: {answer.strip()}")
