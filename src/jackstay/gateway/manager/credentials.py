"""Certificates for xDS. Each gateway's proxies get one that names that gateway alone."""

from contextlib import suppress
from datetime import timedelta

from jackstay.gateway.api import GWProxy
from jackstay.gateway.model.workloads import GATEWAY, labels_of, workload_name
from jackstay.kube import AlreadyExists, Cluster, Key
from jackstay.kube.certificates import Keypair, authority, issue
from jackstay.kube.core import Secret

SECRET = "jackstay-xds"

# Envoy reads its bootstrap certificate only once. What it may read ends with its gateway, whose UID it names.
_LIFETIME = timedelta(days=30 * 365)


class Credentials:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._key = Key(cluster.namespace, SECRET)
        self.secrets = cluster.cache(Secret, labels=GATEWAY)
        self._authority: Keypair | None = None

    async def for_server(self, host: str) -> tuple[Keypair, bytes]:
        """Return a certificate for this replica, and that of the authority."""
        issuer = await self._issuer()
        return issue(issuer, [host], _LIFETIME), issuer.certificate

    async def secret_for(self, proxy: GWProxy) -> Secret | None:
        """Return the Secret to store for the proxy's pods, unless they have a good one."""
        issuer, name = await self._issuer(), workload_name(proxy)
        stored = self.secrets.get(Key(proxy.namespace, name))
        if stored and stored.controller == proxy.as_owner() and stored.data.get("ca.crt") == issuer.certificate:
            return None
        own = issue(issuer, [identity_of(proxy)], _LIFETIME, client=True)
        data = {"ca.crt": issuer.certificate, "tls.crt": own.certificate, "tls.key": own.key}
        return Secret(metadata=proxy.child(name, labels=labels_of(proxy)), type="kubernetes.io/tls", data=data)

    async def _issuer(self) -> Keypair:
        while not self._authority:
            if stored := await self._cluster.get(Secret, self._key):
                self._authority = Keypair(stored.data["tls.crt"], stored.data["tls.key"])
            else:
                data = dict(zip(("tls.crt", "tls.key"), authority(SECRET, _LIFETIME), strict=True))
                with suppress(AlreadyExists):  # Another replica was first.
                    await self._cluster.create(Secret.named(self._key, type="kubernetes.io/tls", data=data))
        return self._authority


def identity_of(proxy: GWProxy) -> str:
    return f"{proxy.metadata.uid}.gateway"
