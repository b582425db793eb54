"""The runtime benchmark's controller, on jackstay.kube. runtime_kopf.py is its twin."""

import uvloop

from jackstay.kube import Api, Client, Json, Manager, Model, Resource
from jackstay.kube.core import Pod


class Status(Model):
    pods: int = 0


class Tally(Resource):
    api = Api("example.com/v1", "Tally", "tallies")

    spec: Json = {}
    status: Status = Status()


async def main():
    async with Client.connect() as client:
        part = (manager := Manager(client)).part("tallies")
        pods = part.cluster.cache(Pod)

        async def reconcile(tally):
            await part.cluster.set_status(tally, Status(pods=len(pods)))

        part.control(Tally, reconcile)
        await manager.run()


if __name__ == "__main__":
    uvloop.run(main())
