"""The backends' end of the tunnels: on a node of a workload cluster, or on a plain host."""

import asyncio
import logging
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from jackstay.gateway.tunnel import pings
from jackstay.gateway.tunnel.bpf import Direction
from jackstay.gateway.tunnel.datapath import Datapath, Service, Tunnel
from jackstay.net.netns import Netlink, with_netlink

log = logging.getLogger(__name__)


class Link(msgspec.Struct, frozen=True, rename="camel"):
    """All that a client needs to know of one tunnel."""

    id: int
    node: str
    """The address by which the gateway knows the client. It is only a name."""
    gateway: str
    port: int
    proxy_address: str
    key: bytes | None = None
    """Without one, the tunnel has EPIC's keyless format."""
    services: tuple[Service, ...] = ()


class TunnelClient:
    def __init__(self, pins: Path | None = None, *, port: int = 0) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        try:
            self._socket.bind(("", port))
            self.port: int = self._socket.getsockname()[1]
            self.datapath = Datapath(self.port, pins)
        except OSError:
            self._socket.close()
            raise
        self._links: Sequence[Link] = ()
        self._counter = 0
        self._changing = asyncio.Lock()

    async def connect(self, links: Sequence[Link]) -> None:
        """Have exactly these tunnels, and ping each at once."""
        self._links = links
        self.datapath.set_services({link.id: link.services for link in links})
        await self._refresh()

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(pings.INTERVAL)
            try:
                await self._refresh()
            except OSError as error:
                log.warning("cannot refresh the tunnels: %s", error)

    def close(self) -> None:
        self._socket.close()

    async def _refresh(self) -> None:
        """Look the routes up each time, since the host's address or its way out may have changed."""
        async with self._changing:
            links = self._links
            ways = (
                await with_netlink(None, lambda netlink: _ways_to({link.gateway for link in links}, netlink))
                if links
                else {}
            )
            reachable = [(link, *ways[link.gateway]) for link in links if link.gateway in ways]
            self.datapath.set_tunnels(
                {
                    link.id: Tunnel(
                        (source, self.port), (link.gateway, link.port), nic, proxy_address=link.proxy_address
                    )
                    for link, nic, source in reachable
                }
            )
            programs: dict[Direction, str] = {"ingress": "to_backend", "egress": "from_backend"}
            # Never off an interface while there are links: a reply with no tunnel must be dropped, not leave bare.
            if reachable or not links:
                self.datapath.set_attachments(
                    {(nic, side): name for _, nic, _ in reachable for side, name in programs.items()}
                )
            for link, _, _ in reachable:
                self._ping(link)

    def _ping(self, link: Link) -> None:
        # The clock, so that the counter goes on rising after a restart with nothing stored.
        self._counter = max(self._counter + 1, time.time_ns())
        with suppress(OSError):  # The next one may get through.
            packet = pings.signed(link.id, self._counter, link.key) if link.key else pings.epic(link.id)
            self._socket.sendto(packet, (link.gateway, link.port))


async def _ways_to(gateways: set[str], netlink: Netlink) -> dict[str, tuple[int, str]]:
    """Return the interface and the source address for each gateway that has a route."""
    from pyroute2 import NetlinkError

    ways = {}
    for gateway in gateways:
        with suppress(NetlinkError):
            (route,) = await netlink.route("get", dst=gateway)
            ways[gateway] = route.get("oif"), route.get("prefsrc")
    return ways
