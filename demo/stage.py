"""What the demo's scenes share."""

from pathlib import Path

from jackstay.lab import Lab

EXAMPLES = Path(__file__).parents[1] / "examples"


def say(observation: str) -> None:
    print(f"  {observation}", flush=True)


def await_pods(lab: Lab, *names: str) -> None:
    lab.kubectl("wait", "--for=condition=Ready", "--timeout=120s", *(f"pod/{name}" for name in names))
