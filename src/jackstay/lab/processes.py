"""Processes that outlive the one that started them."""

import os
import select
import signal
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    """An ID with its start time, so that a later process with the same ID is never taken for this one."""

    pid: int
    started: int

    @classmethod
    def parse(cls, stat: str) -> "Process":
        """Read a line of /proc/PID/stat."""
        return cls(int(stat.split()[0]), int(stat.rpartition(")")[2].split()[19]))

    @classmethod
    def recorded(cls, record: Path) -> "Process | None":
        """Return the process of a file that `launch.py` wrote, if it still runs."""
        with suppress(FileNotFoundError, IndexError):
            if (process := cls.parse(record.read_text())).alive:
                return process
        return None

    @property
    def alive(self) -> bool:
        try:
            stat = Path(f"/proc/{self.pid}/stat").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False
        return self.parse(stat) == self and stat.rpartition(")")[2].split()[0] != "Z"

    def end(self, how: signal.Signals = signal.SIGKILL) -> None:
        """Send the signal and wait for the exit."""
        with suppress(ProcessLookupError):
            handle = os.pidfd_open(self.pid)
            try:
                if self.alive:
                    signal.pidfd_send_signal(handle, how)
                    select.select([handle], [], [], 60)
            finally:
                os.close(handle)
