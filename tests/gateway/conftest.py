"""A real Envoy on loopback, configured by our xDS server, in front of servers that tell what they were asked."""

import asyncio
import json
from datetime import timedelta

import aiohttp
import pytest
from aiohttp import web

from jackstay.gateway import GWProxy, GWRoute
from jackstay.gateway.envoy.bootstrap import bootstrap
from jackstay.gateway.envoy.config import ProxyConfig
from jackstay.gateway.envoy.server import Admission, serving
from jackstay.gateway.model.listeners import listeners_of
from jackstay.gateway.model.resolve import resolve_route
from jackstay.gateway.routing.model import Endpoint, Options
from jackstay.kube import servers
from jackstay.kube.certificates import authority, issue
from jackstay.lab import programs, until
from jackstay.lab.control_plane import free_ports
from tests.support.objects import build


class Gateway:
    def __init__(self, http):
        self.http, (self.port, self.tcp_port), self.verdicts = http, free_ports(2), []
        self.endpoints = {}
        pair = issue(authority("test", timedelta(days=1)), ["any.test"], timedelta(days=1))
        self.config = ProxyConfig(lambda backend: self.endpoints.get(backend.name), lambda _: pair)
        self.listen({"name": "http", "protocol": "HTTP", "port": self.port})

    def listen(self, *listeners):
        found, faults, _ = listeners_of(build(GWProxy, "ns", "gw", spec={"gateway": {"listeners": listeners}}))
        assert not faults
        self.config.set_listeners(Options(binds=("127.0.0.1",)), found, [])

    def route(self, name, *rules, kind="http", cluster="", section=None, **spec):
        spec = {
            kind: {"parentRefs": [{"name": "gw", "sectionName": section}], "rules": rules, **spec},
            "clientRef": {"clusterID": cluster},
        }
        self.config.set_route(name, resolve_route(build(GWRoute, "ns", name, spec=spec), "gw", self.config.listeners))

    async def ask(self, host="any.test", path="/", method="GET", port=None, scheme="http", **headers):
        url = f"{scheme}://127.0.0.1:{port or self.port}{path}"
        async with self.http.request(method, url, headers={"Host": host, **headers}, allow_redirects=False) as response:
            text = await response.text()
            echo = json.loads(text) if text.startswith('{"backend"') else {}
            return {"status": response.status, "response": response.headers, "text": text, **echo}

    async def expect(self, expected, **request):
        """Wait until the request reaches the backend of this name, or gets this status."""

        async def check():
            answer = await self.ask(**request)
            assert answer.get("backend", answer["status"]) == expected, answer
            return answer

        return await until(check, f"{request} to give {expected}")


@pytest.fixture
async def gateway():
    async def echo(request):
        name = names[request.transport.get_extra_info("sockname")[1]]
        return web.json_response(
            {"backend": name, "path": request.path_qs, "method": request.method, "headers": dict(request.headers)}
        )

    routes, loopback = [web.route("*", "/{path:.*}", echo)], servers.Endpoint("127.0.0.1", 0)
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True, ssl=False)) as http,
        servers.serving(routes, loopback) as a,
        servers.serving(routes, loopback) as b,
        servers.serving(routes, loopback) as c,
    ):
        names, gateway = {a: "a", b: "b", c: "c"}, Gateway(http)
        gateway.endpoints = {name: [Endpoint("127.0.0.1", port)] for port, name in names.items()}
        async with serving(
            "127.0.0.1:0", lambda *_: Admission(gateway.config.snapshot, gateway.verdicts.append)
        ) as xds:
            config = bootstrap("ns.gw", {}, ("127.0.0.1", xds), ("127.0.0.1", 0), admin_port=0)
            flags = ("--disable-hot-restart", "--concurrency", "1", "--log-level", "warn", "--config-yaml", config)
            envoy = await asyncio.create_subprocess_exec(programs.envoy(), *flags)
            try:
                await gateway.expect(404)
                yield gateway
            finally:
                envoy.kill()
                await envoy.wait()
