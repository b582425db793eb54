"""The controller runtime: a typed client, shared caches, controllers, and CRDs generated from models.

The built-in kinds are in `jackstay.kube.core`.
"""

from jackstay.kube.admission import Review, Webhooks
from jackstay.kube.cache import Cache, Index
from jackstay.kube.client import Client
from jackstay.kube.cluster import Cluster
from jackstay.kube.conditions import Condition, Conditions, Status, find_condition, with_conditions
from jackstay.kube.controller import Again, Controller
from jackstay.kube.crds import crd, rule, schema
from jackstay.kube.errors import (
    AlreadyExists,
    ApiError,
    Blocked,
    ConfigError,
    Conflict,
    Forbidden,
    Invalid,
    InvalidField,
    KubeError,
    NotFound,
    NotLeading,
    NotServed,
    Unreachable,
)
from jackstay.kube.manager import Manager, Part
from jackstay.kube.model import Api, Column, Json, Key, Metadata, Model, OwnerReference, Resource
from jackstay.kube.patch import JsonPatch
from jackstay.kube.selectors import LabelSelector

__all__ = [
    "Again",
    "AlreadyExists",
    "Api",
    "ApiError",
    "Blocked",
    "Cache",
    "Client",
    "Cluster",
    "Column",
    "Condition",
    "Conditions",
    "ConfigError",
    "Conflict",
    "Controller",
    "Forbidden",
    "Index",
    "Invalid",
    "InvalidField",
    "Json",
    "JsonPatch",
    "Key",
    "KubeError",
    "LabelSelector",
    "Manager",
    "Metadata",
    "Model",
    "NotFound",
    "NotLeading",
    "NotServed",
    "OwnerReference",
    "Part",
    "Resource",
    "Review",
    "Status",
    "Unreachable",
    "Webhooks",
    "crd",
    "find_condition",
    "rule",
    "schema",
    "with_conditions",
]
