"""Runs parts side by side in one process, over one connection and one set of caches."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

from jackstay.kube.cache import Cache
from jackstay.kube.client import Client
from jackstay.kube.cluster import Cluster, Informers
from jackstay.kube.controller import Controller, Reconciler
from jackstay.kube.model import R


class Part:
    """Controllers that act together, with the servers that go with them."""

    def __init__(self, name: str, cluster: Cluster) -> None:
        self.name = name
        self.cluster = cluster
        self._preparations: list[Callable[[], Awaitable[object]]] = []
        self._writers: list[Callable[[], Coroutine[Any, Any, object]]] = [cluster.events.run]
        self._servers: list[Callable[[], AbstractAsyncContextManager[object]]] = []

    def control(
        self,
        source: type[R] | Cache[R],
        reconcile: Reconciler[R],
        *,
        name: str | None = None,
        condition: str | None = None,
        workers: int = 8,
        deadline: float = 120,
    ) -> Controller[R]:
        """Add a controller for a kind, or for the objects of one cache. It runs on the leader only."""
        cache = source if isinstance(source, Cache) else self.cluster.cache(source)
        controller = Controller(
            self.cluster,
            cache,
            reconcile,
            name=name or cache.kind.api.kind.lower(),
            condition=condition,
            workers=workers,
            deadline=deadline,
        )
        self._writers.append(controller.run)
        return controller

    def before_leading(self, prepare: Callable[[], Awaitable[object]]) -> None:
        """Await this each time that the part's controllers are about to start."""
        self._preparations.append(prepare)

    def while_leading(self, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Run this beside the controllers, and cancel it with them."""
        self._writers.append(work)

    def serve(self, server: Callable[[], AbstractAsyncContextManager[object]]) -> None:
        """Hold this context open on every replica, from when the caches are full until shutdown."""
        self._servers.append(server)

    async def start_servers(self, stack: AsyncExitStack) -> None:
        for server in self._servers:
            await stack.enter_async_context(server())

    async def lead(self) -> None:
        for prepare in self._preparations:
            await prepare()
        async with asyncio.TaskGroup() as tasks:
            for work in self._writers:
                tasks.create_task(work())


class Manager:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.ready = asyncio.Event()
        """Set while the caches are full and the servers listen."""
        self._informers = Informers(client)
        self._parts: list[Part] = []

    def part(self, name: str) -> Part:
        """Add a part. Its name is the field manager of its writes and the source of its events."""
        self._parts.append(part := Part(name, Cluster(self.client, self._informers, name)))
        return part

    async def run(self) -> None:
        """Run until cancelled. A failure to fill the caches or start a server is raised; later ones are retried."""
        await asyncio.gather(*(informer.refresh() for informer in self._informers))
        try:
            async with asyncio.TaskGroup() as tasks, AsyncExitStack() as servers:
                for informer in self._informers:
                    tasks.create_task(informer.follow())
                for part in self._parts:
                    await part.start_servers(servers)
                    tasks.create_task(part.lead())
                self.ready.set()
                await asyncio.Future()
        except ExceptionGroup as failures:
            raise _first(failures) from None
        finally:
            self.ready.clear()


def _first(error: Exception) -> Exception:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
