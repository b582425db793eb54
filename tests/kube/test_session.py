import asyncio
import json

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from jackstay.kube.session import Session

BURST = 20


async def test_after_a_burst_steady_requests_use_one_connection_so_that_the_others_can_expire(tmp_path):
    callers, all_came = [], asyncio.Event()

    async def answer(request):
        callers.append(request.transport.get_extra_info("peername"))
        if len(callers) == BURST:
            all_came.set()
        await all_came.wait()
        return web.json_response({})

    async def ask(session):
        async with session.request("GET", "/") as response:
            await response.read()

    async with RawTestServer(answer) as server:
        config = {
            "clusters": [{"name": "only", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
            "users": [{"name": "only", "user": {"token": "any"}}],
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "current-context": "only",
        }
        (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
        async with Session.open(kubeconfig, None) as session:
            await asyncio.gather(*(ask(session) for _ in range(BURST)))
            for _ in range(BURST):
                await ask(session)
    assert (len(set(callers[:BURST])), len(set(callers[BURST:]))) == (BURST, 1)
