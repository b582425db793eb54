import random

import pytest

from jackstay.net.addresses import Intervals, parse_span


@pytest.mark.parametrize("seed", range(20))
def test_intervals_act_as_a_set(seed):
    rng, intervals, model = random.Random(seed), Intervals(), set()
    for _ in range(200):
        first = rng.randrange(60)
        members = range(first, (last := first + rng.randrange(8)) + 1)
        assert intervals.overlaps(first, last) == bool(model.intersection(members))
        if rng.random() < 0.5:
            intervals.add(first, last), model.update(members)
        else:
            intervals.remove(first, last), model.difference_update(members)
        assert [number for first, last in intervals for number in range(first, last + 1)] == sorted(model)
        assert (intervals.size, intervals.lowest) == (len(model), min(model, default=None))


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("10.0.0.1", "10.0.0.1"),
        ("10.0.0.77/29", "10.0.0.72-10.0.0.79"),
        ("2001:DB8::1-2001:db8:0::2", "2001:db8::1-2001:db8::2"),
    ],
)
def test_span(text, span):
    assert str(parse_span(text)) == span


@pytest.mark.parametrize(
    "text",
    [
        "",
        " 10.0.0.1",
        "10.0.0.01",
        "10.0.0.2-10.0.0.1",
        "10.0.0.1-::1",
        "10.0.0.0/33",
        "10.0.0.0/255.0.0.0",
        "fe80::1%eth0",
    ],
)
def test_a_bad_span_is_quoted(text):
    with pytest.raises(ValueError, match=r"^'"):
        parse_span(text)
