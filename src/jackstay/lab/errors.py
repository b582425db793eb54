"""The lab's one error."""


class LabError(Exception):
    """A step failed. The message names the step, and the cause if that is known."""
