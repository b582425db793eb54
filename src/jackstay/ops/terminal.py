"""Text for a terminal."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import Literal

_CODES = {"bold": 1, "red": 31, "green": 32, "yellow": 33}


def paint(text: str, colour: Literal["bold", "red", "green", "yellow"]) -> str:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not sys.stdout.isatty()
    return text if plain else f"\x1b[{_CODES[colour]}m{text}\x1b[0m"


def printable(text: object) -> str:
    """Whoever may write an object can put escape codes in its messages."""
    return "".join(each if each.isprintable() else " " for each in str(text))


def table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [heads, *([printable(each) or "-" for each in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "   ".join(each.ljust(width) for each, width in zip(row, widths, strict=True)).rstrip()
