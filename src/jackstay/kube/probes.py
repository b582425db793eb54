"""The endpoints that the kubelet probes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from jackstay.kube.manager import Manager


@asynccontextmanager
async def serve_probes(manager: Manager, host: str | None, port: int) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok") if manager.ready.is_set() else web.Response(status=503, text="starting")

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()
