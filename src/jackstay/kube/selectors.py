"""Label selectors."""

import re
from collections.abc import Mapping

from jackstay.kube.errors import InvalidField
from jackstay.kube.model import Model

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_LABEL}(\.{_LABEL})*/)?{_NAME}")
_VALUE = re.compile(f"({_NAME})?")


class Requirement(Model):
    key: str
    """The label that the operator applies to."""
    operator: str
    """One of In, NotIn, Exists and DoesNotExist."""
    values: tuple[str, ...] = ()
    """At least one for In and NotIn; none for the others."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))

    def check(self, field: str) -> None:
        if self.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise InvalidField(
                f"{field}.operator", f"{self.operator!r} is not one of In, NotIn, Exists and DoesNotExist"
            )
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            problem = "takes no values" if self.values else "needs at least one value"
            raise InvalidField(f"{field}.values", f"{self.operator} {problem}")
        for value in self.values or ("",):
            check_labels({self.key: value}, field)


class LabelSelector(Model):
    """Selects the objects that meet every term. An empty selector selects all."""

    match_labels: dict[str, str] = {}
    """Labels that must be present with these values."""
    match_expressions: tuple[Requirement, ...] = ()
    """Further terms."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            term.matches(labels) for term in self.match_expressions
        )

    @property
    def keys(self) -> set[str]:
        """The labels that it asks about."""
        return {*self.match_labels, *(term.key for term in self.match_expressions)}

    def check(self, field: str) -> None:
        """Raise `InvalidField` unless the API server would accept this selector on a built-in kind."""
        check_labels(self.match_labels, f"{field}.matchLabels")
        for position, term in enumerate(self.match_expressions):
            term.check(f"{field}.matchExpressions[{position}]")


def check_labels(labels: Mapping[str, str], field: str) -> None:
    """Raise `InvalidField` unless an object could carry these labels."""
    for key, value in labels.items():
        if not _KEY.fullmatch(key):
            raise InvalidField(field, f"{key!r} is not a valid label key")
        if not _VALUE.fullmatch(value):
            raise InvalidField(field, f"{value!r} is not a valid value for the label {key}")
