"""Flag values, spelled as the Go programs that we replace spell them."""

import argparse
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]

Flags: TypeAlias = argparse._ActionsContainer


class Endpoint(NamedTuple):
    """Where to listen. No host means every address."""

    host: str | None
    port: int


def endpoint(text: str) -> Endpoint | None:
    """Parse `:8081`, `127.0.0.1:8081` or `[::1]:8081`. `0` or nothing means "do not listen"."""
    if text in ("", "0"):
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT or :PORT")
    return Endpoint(host.strip("[]") or None, int(port))
