from fractions import Fraction

import msgspec
import pytest

from jackstay.kube import Condition, InvalidField, JsonPatch, LabelSelector, Resource, with_conditions
from jackstay.kube.patch import contains, difference
from jackstay.kube.quantities import parse_quantity


def test_a_json_pointer_escapes_the_tilde_before_the_slash():
    assert JsonPatch().add(("a~/b", 0), 1).operations == [{"op": "add", "path": "/a~0~1b/0", "value": 1}]


@pytest.mark.parametrize(
    ("old", "new", "patch"),
    [
        ({"a": 1}, {"a": 1}, {}),
        ({"a": 1, "b": 2}, {"a": 1}, {"b": None}),
        ({"a": {"x": 1, "y": 2}}, {"a": {"x": 1, "y": 3}}, {"a": {"y": 3}}),
        ({"a": [1, 2]}, {"a": [1]}, {"a": [1]}),
    ],
)
def test_difference_is_the_smallest_merge_patch(old, new, patch):
    assert difference(old, new) == patch


def test_containment_allows_for_the_servers_defaults_only():
    assert contains({"a": [{"x": 1, "default": 2}]}, {"a": [{"x": 1}], "empty": {}})
    assert not contains({"a": [{"x": 1}, {"x": 2}]}, {"a": [{"x": 1}]})


@pytest.mark.parametrize(
    ("text", "value"),
    [("10", 10), ("1k", 1000), ("1Ki", 1024), ("500m", Fraction(1, 2)), ("1e3", 1000), ("1E", 10**18), (" 1.5 ", 1.5)],
)
def test_quantity(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize("text", ["", "ten", "1K", "1 k", "1e9999", "٣"])
def test_not_a_quantity(text):
    with pytest.raises(ValueError, match="is not a number"):
        parse_quantity(text)


def selector(operator, *values):
    term = {"key": "app", "operator": operator, "values": values}
    return msgspec.convert({"matchExpressions": [term]}, LabelSelector)


@pytest.mark.parametrize(
    ("term", "matches"),
    [
        (("In", "a"), [False, True, False]),
        (("NotIn", "a"), [True, False, True]),
        (("Exists",), [False, True, True]),
        (("DoesNotExist",), [True, False, False]),
    ],
)
def test_selector(term, matches):
    assert [selector(*term).matches(labels) for labels in ({}, {"app": "a"}, {"app": "b"})] == matches


@pytest.mark.parametrize(
    ("term", "field"),
    [(("in", "a"), ".operator"), (("In",), ".values"), (("Exists", "a"), ".values"), (("In", "a b"), "")],
)
def test_a_bad_selector_names_its_field(term, field):
    with pytest.raises(InvalidField) as caught:
        selector(*term).check("spec.selector")
    assert caught.value.field == f"spec.selector.matchExpressions[0]{field}"


def test_a_conditions_time_moves_only_with_its_status():
    old = Condition(type="Ready", status="True", reason="Before")
    same, flipped = (Condition.of(Resource(), "Ready", holds, "After", "") for holds in (True, False))
    assert with_conditions([old], same)[0].last_transition_time is None
    assert with_conditions([old], flipped)[0].last_transition_time is not None
