"""What the tenant API's server and our own clients agree on."""

from base64 import b64encode
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Self

import msgspec
import yaml

from jackstay.gateway.tunnel.client import Link
from jackstay.kube import Condition, ConfigError, Json, Model
from jackstay.kube.core import Secret

ROOT = "/api/epic"
SERVICE = "jackstay-tenant-api"


class GatewayState(Model):
    address: str = ""
    dns_name: str = ""
    conditions: tuple[Condition, ...] = ()
    links: tuple[Link, ...] = ()


class ClusterState(Model):
    """All that one cluster has registered, and how it fares."""

    version: str = ""
    proxies: dict[str, GatewayState] = {}
    routes: dict[str, tuple[Condition, ...]] = {}
    slices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Credentials:
    url: str
    """Of the group, as in https://HOST/api/epic/accounts/ACCOUNT/groups/GROUP."""
    username: str
    password: str = field(repr=False)
    ca: str
    server_name: str
    """The name in the server's certificate, which need not be the URL's."""

    def as_secret(self, name: str) -> Json:
        data = {each.name.replace("_", "-"): getattr(self, each.name) for each in fields(self)}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}

    @classmethod
    def of(cls, secret: Secret) -> Self:
        keys = [each.name.replace("_", "-") for each in fields(cls)]
        if missing := [key for key in keys if not secret.data.get(key)]:
            raise ConfigError(f"the credentials lack {', '.join(missing)}; `jackstay gateway account` prints them all")
        return cls(*(secret.data[key].decode(errors="replace").strip() for key in keys))

    @classmethod
    def read(cls, file: Path) -> Self:
        """Read the Secret, as it was printed or as kubectl gives it back."""
        try:
            manifest = msgspec.convert(yaml.safe_load(file.read_bytes()), Json)
            plain = msgspec.convert(manifest.get("stringData", {}), dict[str, str])
            data = manifest.get("data", {}) | {key: b64encode(value.encode()).decode() for key, value in plain.items()}
            return cls.of(msgspec.convert({"data": data}, Secret))
        except (OSError, yaml.YAMLError, msgspec.ValidationError, TypeError) as error:
            raise ConfigError(f"cannot read the credentials in {file}: {type(error).__name__}") from error
