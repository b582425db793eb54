"""An attachment: one ADD, with all that its DEL will need."""

from enum import StrEnum
from typing import Any

import msgspec

from jackstay.hotplug.requests import Request
from jackstay.net.cni import Network
from jackstay.net.cri import Sandbox


class Target(msgspec.Struct, frozen=True):
    """A pod in one of its sandboxes."""

    namespace: str
    name: str
    uid: str
    sandbox: Sandbox


class Stage(StrEnum):
    ADDING = "adding"
    ATTACHED = "attached"
    REMOVING = "removing"


class Attachment(msgspec.Struct, frozen=True):
    request: Request
    """Always with an interface name."""
    config: Network
    """The network as it was defined at the ADD. The definition may since have changed or gone."""
    stage: Stage = Stage.ADDING
    result: dict[str, Any] | None = None
    """The CNI result, once the ADD has succeeded."""
    claim: tuple[str, str] | None = None
    """The namespace and name of the IPAddressClaim that its address came from."""
    listed: dict[str, Any] | None = None
    """The status entry that it had when we took it over, which is kept as it was."""
    inherited: bool = False
    """Whether Multus made it along with the sandbox, and so sends the DEL when the sandbox goes."""

    @property
    def interface(self) -> str:
        return self.request.interface
