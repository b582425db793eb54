"""Gateway API: a Gateway gets an address, and its HTTPRoute leads to a Service."""

from demo.stage import say
from jackstay.lab import Lab, wait_for

TRY_NEXT = "jackstay explain httproute/hello"


def show(lab: Lab) -> None:
    lab.kubectl("wait", "--for=condition=Programmed", "--timeout=120s", "gateway/front")
    address = lab.get("gateway/front")["status"]["addresses"][0]["value"]
    answer = wait_for(lambda: lab.run("busybox", "wget", "-q", "-O", "-", f"http://{address}/"), "an answer")
    say(f"the Gateway front has {address}, where GET / answers: {answer.strip()}")
