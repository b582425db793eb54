"""The node's record of every ADD that has not had its DEL: one file for each sandbox."""

import asyncio
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from jackstay.hotplug.attachment import Attachment, Target

log = logging.getLogger(__name__)

VERSION = 1


class JournalError(OSError):
    """The journal cannot be used, so nothing may be attached."""


class _Stamp(msgspec.Struct):
    version: int


class _Record(_Stamp):
    target: Target
    attachments: tuple[Attachment, ...]


class Journal:
    """Reads come from memory. A write is on disk when it returns, and a crash leaves the old or the new."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        # Many, since the file system serves the syncs that wait together with one commit.
        self._writers = ThreadPoolExecutor(32, "journal")
        self.damaged: list[str] = []
        """A line on each entry that was set aside."""
        self._pods: dict[tuple[str, str], dict[Target, tuple[Attachment, ...]]] = {}
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # network configs can hold secrets
            for draft in directory.glob("*.draft"):
                draft.unlink()
            for path in sorted(directory.glob("*.json")):
                self._load(path)
        except OSError as error:
            raise JournalError(f"cannot open the journal: {error}") from error

    def pods(self) -> list[tuple[str, str]]:
        """Return the namespace and name of each pod that is owed a DEL."""
        return list(self._pods)

    def targets(self, namespace: str, name: str) -> list[Target]:
        """Return the sandboxes on record for pods of this name, past or present."""
        return list(self._pods.get((namespace, name), ()))

    def attachments(self, target: Target) -> tuple[Attachment, ...]:
        """Return the sandbox's attachments, oldest first."""
        return self._pods.get((target.namespace, target.name), {}).get(target, ())

    async def record(self, target: Target, attachment: Attachment) -> None:
        """Add the attachment, or replace the one with its interface name."""
        by_interface = {each.interface: each for each in (*self.attachments(target), attachment)}
        await self._store(target, list(by_interface.values()))

    async def forget(self, target: Target, attachment: Attachment) -> None:
        others = [each for each in self.attachments(target) if each.interface != attachment.interface]
        await self._store(target, others)

    async def move(self, old: Target, new: Target) -> None:
        """File a sandbox's attachments under another pod UID."""
        await self._store(new, self.attachments(old))
        self._remember(_Record(VERSION, old, ()))

    async def _store(self, target: Target, attachments: Sequence[Attachment]) -> None:
        record = _Record(VERSION, target, tuple(attachments))
        try:
            await asyncio.get_running_loop().run_in_executor(self._writers, self._write, record)
        except OSError as error:
            raise JournalError(f"cannot write the journal: {error}") from error
        self._remember(record)

    def _write(self, record: _Record) -> None:
        path = self._directory / f"{record.target.sandbox.id}.json"
        if record.attachments:
            draft = path.with_suffix(".draft")
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(record))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        else:
            path.unlink(missing_ok=True)
        directory = os.open(self._directory, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)

    def _load(self, path: Path) -> None:
        content = path.read_bytes()
        try:
            version = msgspec.json.decode(content, type=_Stamp).version
            if version != VERSION:
                raise JournalError(f"{path} has format {version}, and this release reads only {VERSION}")
            self._remember(msgspec.json.decode(content, type=_Record))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            aside = path.replace(path.with_suffix(".damaged"))
            self.damaged.append(f"set aside the journal entry {aside}, whose attachments will get no DEL: {error}")
            log.error("%s", self.damaged[-1])

    def _remember(self, record: _Record) -> None:
        pod = (record.target.namespace, record.target.name)
        sandboxes = self._pods.setdefault(pod, {})
        sandboxes[record.target] = record.attachments
        if not record.attachments:
            del sandboxes[record.target]
        if not sandboxes:
            del self._pods[pod]
