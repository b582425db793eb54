"""Adds network interfaces to running pods and removes them, as their `networks` annotation changes."""

from jackstay.hotplug.agent import Settings, setup_agent
from jackstay.hotplug.attachment import Attachment, Target
from jackstay.hotplug.backend import Backend, ContainerRuntime
from jackstay.hotplug.claims import release_for_lost_nodes as setup
from jackstay.hotplug.controller import PodNetworksController
from jackstay.hotplug.requests import Request
from jackstay.net.cni import CniError
from jackstay.net.cri import Sandbox

__all__ = [
    "Attachment",
    "Backend",
    "CniError",
    "ContainerRuntime",
    "PodNetworksController",
    "Request",
    "Sandbox",
    "Settings",
    "Target",
    "setup",
    "setup_agent",
]
