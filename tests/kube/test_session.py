import asyncio
import ssl

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from jackstay.kube import credentials
from jackstay.kube.session import MOST_IDLE, Session
from jackstay.lab import until

BURST = 3 * MOST_IDLE


async def test_few_of_the_connections_that_a_burst_opened_stay_and_those_are_used_again(monkeypatch):
    connections, all_came = set(), asyncio.Event()

    async def answer(request):
        connections.add(request.transport)
        if len(connections) == BURST:
            all_came.set()
        await all_came.wait()
        return web.json_response({})

    async def of_this_server(*_):
        return credentials.Credentials(f"http://127.0.0.1:{server.port}", ssl.create_default_context(), None, "")

    async def ask_at_once(count):
        async def ask():
            async with session.request("GET", "/") as response:
                await response.read()

        await asyncio.gather(*(ask() for _ in range(count)))

    monkeypatch.setattr(credentials, "load", of_this_server)
    async with RawTestServer(answer) as server, Session.open(None, None) as session:
        await ask_at_once(BURST)
        await until(lambda: sum(not each.is_closing() for each in connections) == MOST_IDLE, "the others to close")
        await ask_at_once(MOST_IDLE)
    assert len(connections) == BURST
