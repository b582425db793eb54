"""A chain, as text."""

from collections.abc import Iterator, Sequence

from jackstay.ops.explain.links import Link
from jackstay.ops.terminal import paint, printable


def lines_of(links: Sequence[Link]) -> Iterator[str]:
    first = next((each for each in links if each.state == "broken"), None)
    width = max((len(each.name) for each in links), default=0)
    for each in links:
        # What fails further on may be only a consequence.
        mark = (
            paint("BROKEN", "red")
            if each is first
            else paint("ok    ", "green")
            if each.state == "ok"
            else paint("note  " if each.state == "note" else "also  ", "yellow")
        )
        yield f"{mark}  {printable(each.name):<{width}}  {printable(each.fact)}"
    yield ""
    yield f"{paint('To do:', 'bold')} {printable(first.advice)}" if first else "Nothing is broken."
