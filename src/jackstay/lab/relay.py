"""`relay.py FD ADDRESS PORT`: passes connections from a socket that was opened outside the lab to a port inside."""

import asyncio
import socket
import sys
from contextlib import closing, suppress


async def main(listener: socket.socket, address: str, port: int) -> None:
    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            answers, onward = await asyncio.open_connection(address, port)
            await asyncio.gather(_copy(reader, onward), _copy(answers, writer))

    await (await asyncio.start_server(relay, sock=listener)).serve_forever()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


if __name__ == "__main__":
    asyncio.run(main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2], int(sys.argv[3])))
