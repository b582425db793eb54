"""Status conditions."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec

from jackstay.kube.model import Model, Resource

_MESSAGE_LIMIT = 32768


class Condition(Model):
    type: str
    """The aspect of the object that this is about."""
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    """The cause, as one CamelCase word for programs."""
    message: str = ""
    """The cause, for people."""
    last_transition_time: datetime | None = None
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation of the object that this was worked out from."""

    @classmethod
    def of(cls, subject: Resource, aspect: str, holds: bool, reason: str, message: str) -> "Condition":
        return cls(
            type=aspect,
            status="True" if holds else "False",
            reason=reason,
            # Schemas require a message, and an empty one would be left out.
            message=message[:_MESSAGE_LIMIT] or reason,
            last_transition_time=datetime.now(UTC).replace(microsecond=0),
            observed_generation=subject.metadata.generation or None,
        )


Conditions = Annotated[
    tuple[Condition, ...],
    msgspec.Meta(
        description="The state of the object, by aspect.",
        extra_json_schema={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    ),
]


class Status(Model):
    """A status with conditions, to use as it is or to extend."""

    conditions: Conditions = ()


def find_condition(conditions: Iterable[Condition], aspect: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == aspect), None)


def with_conditions(conditions: Iterable[Condition], *updates: Condition) -> tuple[Condition, ...]:
    """Return the conditions, in their order, with the updates in place. A time moves only if the status did."""
    merged = {condition.type: condition for condition in conditions}
    for update in updates:
        old = merged.get(update.type)
        if old and old.status == update.status:
            update = update.replace(last_transition_time=old.last_transition_time)
        merged[update.type] = update
    return tuple(merged.values())
