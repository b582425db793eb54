"""The life of a controller process: logs, signals, and failures as one line."""

import argparse
import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack

import uvloop

from jackstay.kube import Client, KubeError, Manager, Part
from jackstay.kube.logs import configure_logging
from jackstay.kube.probes import serve_probes

log = logging.getLogger("jackstay")

Wiring = Callable[[Part, argparse.Namespace], Awaitable[None]]


def run(parts: Mapping[str, Wiring], args: argparse.Namespace) -> int:
    configure_logging(args.log_level)
    try:
        uvloop.run(_serve(parts, args))
    except asyncio.CancelledError:
        log.info("stopped")
    except (KubeError, OSError) as error:
        print(f"jackstay: {error}", file=sys.stderr)
        return 1
    return 0


async def _serve(parts: Mapping[str, Wiring], args: argparse.Namespace) -> None:
    if task := asyncio.current_task():
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with AsyncExitStack() as stack:
        manager = Manager(await stack.enter_async_context(Client.connect(args.kubeconfig, context=args.context)))
        for name, wire in parts.items():
            await wire(manager.part(name), args)
        if args.health_probe_bind_address:
            await stack.enter_async_context(serve_probes(manager, *args.health_probe_bind_address))
        # What is imported by now lives for ever; spare the collector from walking it again and again.
        gc.freeze()
        await manager.run()
