"""A real cluster on one machine, for demos and tests. `jackstay.lab.plugin` offers it as pytest fixtures."""

from jackstay.lab.errors import LabError
from jackstay.lab.harness import running
from jackstay.lab.lab import Lab
from jackstay.lab.waiting import until, wait_for

__all__ = ["Lab", "LabError", "running", "until", "wait_for"]
