"""Flags, spelled as the Go programs that we replace spell them: one dash or two, and `--switch=false`."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]

Flags: TypeAlias = argparse._ActionsContainer

_TRUTH = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)


def command(
    commands: "Commands", name: str, summary: str, run: Callable[[argparse.Namespace], int] | None = None
) -> argparse.ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
    if run:
        parser.set_defaults(run=run)
    return parser


def option(flags: Flags, name: str, explanation: str, **settings: Any) -> None:
    if settings.get("default") not in (None, "", False, (), {}, argparse.SUPPRESS) and explanation != argparse.SUPPRESS:
        explanation += " (default: %(default)s)"
    action = flags.add_argument(f"--{name}", f"-{name}", help=explanation, **settings)
    action.option_strings = [f"--{name}"]  # Both spellings are registered by now; the help shows one.


def switch(flags: Flags, name: str, explanation: str, *, default: bool = False, **settings: Any) -> None:
    option(flags, name, explanation, nargs="?", const=True, default=default, type=boolean, metavar="BOOL", **settings)


def ignored(flags: Flags, *, switches: tuple[str, ...] = (), options: tuple[str, ...] = ()) -> None:
    """Accept flags that existing manifests pass, and that mean nothing here."""
    for name in switches:
        switch(flags, name, argparse.SUPPRESS)
    for name in options:
        option(flags, name, argparse.SUPPRESS)


def boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return _TRUTH[text.lower()]


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def port(text: str) -> int:
    if positive(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text} is not a port")
    return int(text)


def names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (name.strip() for name in text.split(",")))))


def pairs(text: str) -> dict[str, str]:
    """Parse `a=1,b=2`."""
    if bad := [item for item in names(text) if "=" not in item]:
        raise argparse.ArgumentTypeError(f"{bad[0]!r} is not KEY=VALUE")
    return {key.strip(): value.strip() for key, _, value in (item.partition("=") for item in names(text))}


def endpoint(text: str) -> tuple[str | None, int] | None:
    """Parse `:8081`, `127.0.0.1:8081` or `[::1]:8081`. No host means every address; `0` means "do not listen"."""
    if text in ("", "0"):
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT or :PORT")
    return host.strip("[]") or None, int(port)


def grpc_address(text: str) -> str:
    if not (parsed := endpoint(text)):
        raise argparse.ArgumentTypeError("this server cannot be turned off")
    host, port = parsed[0] or "::", parsed[1]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
