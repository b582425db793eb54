"""The sidecars' streams. Each habit of the stock sidecar that shapes them is noted where it does."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

import grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import Gauge

from jackstay.kube import Key
from jackstay.kube.core import Pod
from jackstay.mesh import wire
from jackstay.mesh.catalog import Catalog, PluginSet
from jackstay.net.rpc import caller_of, listening, new_server

_OPEN = Gauge("amesh_managed_instances", "Open streams.", ("resource", "controller_pod", "controller_namespace"))
_OPTIONS = {
    "grpc.max_receive_message_length": 4096,
    "grpc.max_connection_idle_ms": 15 * 60_000,
    "grpc.keepalive_time_ms": 60_000,
    # After a restart every sidecar calls at once, and a refusal would leave it spinning.
    "grpc.server.max_pending_requests": 100_000,
    "grpc.server.max_pending_requests_hard_limit": 100_000,
}


class Streams:
    def __init__(self, catalog: Catalog, *, check_peer: bool = False, gap: float = 0.25, patience: float = 30) -> None:
        """`gap` is the least time between two answers, and `patience` how long an unknown pod is waited for."""
        self.on_connection: list[Callable[[Pod], object]] = []
        """Each is called when a pod gets its first stream, or loses its last."""
        self._catalog = catalog
        self._check_peer = check_peer
        self._gap = gap
        self._patience = patience
        self._open: dict[Key, set[asyncio.Event]] = {}
        self._served: dict[Key, int] = {}
        self._resend: set[asyncio.Event] = set()
        self._clock = 0
        self._encoded: dict[tuple[PluginSet, ...], bytes] = {}
        self._closing = False
        identity = (os.environ.get("POD_NAME", ""), os.environ.get("POD_NAMESPACE", "default"))
        _OPEN.labels("managed_instances", *identity).set_function(lambda: sum(map(len, self._open.values())))
        catalog.listen(self._wake)

    def is_connected(self, pod: Key) -> bool:
        return pod in self._served

    def resend(self, pod: Key) -> None:
        """Send a pod its plugins again, though they have not changed."""
        self._resend |= self._open.get(pod, set())
        self._wake([pod])

    @asynccontextmanager
    async def serving(self, address: str) -> AsyncIterator[int]:
        """Serve on `host:port` for the length of the block, and give the port."""

        async def ping(*_: object) -> bytes:
            return wire.PONG

        stream: Any = grpc.unary_stream_rpc_method_handler(self._converse, wire.PluginsRequest.FromString)
        handlers = [
            grpc.method_handlers_generic_handler(f"{wire.PACKAGE}.AmeshService", {"StreamPlugins": stream}),
            grpc.method_handlers_generic_handler(
                f"{wire.PACKAGE}.HealthCheckService", {"Ping": grpc.unary_unary_rpc_method_handler(ping)}
            ),
        ]
        server = new_server(handlers, _OPTIONS)
        reflection.enable_server_reflection([*wire.SERVICES, reflection.SERVICE_NAME], server)
        async with listening(server, address, grace=3) as port:
            try:
                yield port
            finally:
                # A sidecar reconnects after OK. After most errors it spins for ever.
                self._closing = True
                self._wake(list(self._open))

    def _wake(self, pods: Iterable[Key]) -> None:
        self._tick()
        for pod in pods:
            for news in self._open.get(pod, ()):
                news.set()

    def _tick(self) -> None:
        """A sidecar drops a config whose version is not above the last that it saw, from whichever server."""
        self._clock = max(self._clock + 1, time.time_ns())
        self._encoded.clear()

    def _answer(self, content: tuple[PluginSet, ...]) -> bytes:
        if content not in self._encoded:
            # A letter sorts above the bare digits of the controller that we replace.
            self._encoded[content] = wire.encode_answer(content, f"v{self._clock:020}")
        return self._encoded[content]

    async def _converse(self, request: Any, context: "grpc.aio.ServicerContext[Any, Any]") -> None:
        namespace, _, name = request.instance.key.partition("/")
        key, news = Key(namespace, name), asyncio.Event()
        peer = caller_of(context.peer()) if self._check_peer else None
        self._open.setdefault(key, set()).add(news)
        self._tick()
        try:
            # A new pod may call before our watch has shown it.
            with suppress(TimeoutError):
                async with asyncio.timeout(self._patience):
                    while not (self._find(key, peer) or self._closing):
                        await news.wait()
                        news.clear()
            if pod := self._find(key, peer):
                self._count(pod, +1)
                try:
                    await self._follow(key, peer, news, context.write)
                finally:
                    self._count(pod, -1)
        finally:
            self._resend.discard(news)
            self._open[key].discard(news)
            if not self._open[key]:
                del self._open[key]

    async def _follow(
        self, key: Key, peer: str | None, news: asyncio.Event, send: Callable[[bytes], Awaitable[object]]
    ) -> None:
        sent = None
        while not self._closing and (pod := self._find(key, peer)):
            # A needless answer strips Istio's plugins from the routes, and two close together can cross.
            if (content := self._catalog.plugins_for(pod)) != sent or news in self._resend:
                self._resend.discard(news)
                await send(self._answer(sent := content))
                quiet_until = time.monotonic() + self._gap
            await news.wait()
            if (left := quiet_until - time.monotonic()) > 0:
                await asyncio.sleep(left)
            news.clear()

    def _find(self, key: Key, peer: str | None) -> Pod | None:
        pod = self._catalog.pods.get(key)
        return pod if pod and (peer is None or pod.has_address(peer)) else None

    def _count(self, pod: Pod, step: int) -> None:
        before = self._served.pop(pod.key, 0)
        if before + step:
            self._served[pod.key] = before + step
        if not (before and before + step):
            for tell in self.on_connection:
                tell(self._catalog.pods.get(pod.key) or pod)
