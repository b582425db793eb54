"""A whole controller: each Greeting gets a ConfigMap with its text. `crd(Greeting)` gives its CRD."""

import asyncio

from jackstay.kube import Api, Client, Condition, InvalidField, Manager, Model, Part, Resource, Status, with_conditions
from jackstay.kube.core import ConfigMap


class Spec(Model):
    name: str
    """Whom to greet."""


class Greeting(Resource):
    api = Api("example.com/v1", "Greeting", "greetings")

    spec: Spec
    status: Status = Status()


def setup(part: Part) -> None:
    async def reconcile(greeting: Greeting) -> None:
        if not greeting.spec.name.strip():
            raise InvalidField("spec.name", "is blank")
        text = {"text": f"Hello, {greeting.spec.name}!"}
        await part.cluster.ensure(ConfigMap(metadata=greeting.child(greeting.name), data=text))
        ready = Condition.of(greeting, "Ready", True, "Greeted", "the ConfigMap is in place")
        await part.cluster.set_status(greeting, Status(conditions=with_conditions(greeting.status.conditions, ready)))

    part.control(Greeting, reconcile, condition="Ready").owns(ConfigMap)


async def main() -> None:
    async with Client.connect() as client:
        setup((manager := Manager(client)).part("greeter"))
        await manager.run()


if __name__ == "__main__":
    asyncio.run(main())
