"""Finds the API server and the credentials for it, in kubectl's order."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from jackstay.kube.errors import ConfigError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    namespace: str
    server_name: str | None = None
    proxy: str | None = None
    # A pod's token is replaced on disk before it expires. Others are loaded again when the server refuses them.
    reload_after: float = float("inf")


async def load(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Credentials:
    """Use the given file, else `KUBECONFIG`, else the pod's service account, else `~/.kube/config`."""
    paths = os.fspath(kubeconfig or os.environ.get("KUBECONFIG", ""))
    if not paths and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _from_service_account()
    return await _from_kubeconfig(paths or "~/.kube/config", context)


def _from_service_account() -> Credentials:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    try:
        return Credentials(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            tls=_trusting(SERVICE_ACCOUNT / "ca.crt"),
            authorization=f"Bearer {(SERVICE_ACCOUNT / 'token').read_text().strip()}",
            namespace=(SERVICE_ACCOUNT / "namespace").read_text().strip(),
            reload_after=60,
        )
    except OSError as error:
        raise ConfigError(f"cannot read the pod's service account in {SERVICE_ACCOUNT}: {error}") from error


def _existing(paths: str) -> list[str]:
    files = (Path(path).expanduser() for path in paths.split(os.pathsep) if path)
    return [str(file) for file in files if file.exists()]


async def _from_kubeconfig(paths: str, context: str | None) -> Credentials:
    if not (files := _existing(paths)):
        raise ConfigError(f"no kubeconfig at {paths}; set KUBECONFIG or pass --kubeconfig")

    # Imported late: it brings 40 MiB of generated classes, which a pod has no use for.
    from kubernetes_asyncio.client.configuration import Configuration
    from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

    try:
        merged = KubeConfigMerger(os.pathsep.join(files))
        # The first file that names a context wins, as with kubectl; the library would take the last.
        named = (content.get("current-context") for content in merged.config_files.values())
        loader = KubeConfigLoader(merged.config, context or next(filter(None, named), None), None, None)
        found = Configuration()
        await loader.load_and_set(found)
        if not found.host:
            raise ValueError("its cluster names no server")
        tls = _trusting(found.ssl_ca_cert)
        if found.cert_file:
            tls.load_cert_chain(found.cert_file, found.key_file)
    except Exception as error:  # The library lets YAML, OS, type and key errors through.
        raise ConfigError(f"cannot use the kubeconfig {paths}: {' '.join(str(error).split())}") from error
    if not found.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return Credentials(
        server=found.host,
        tls=tls,
        authorization=found.api_key.get("BearerToken", "").strip() or None,
        namespace=(loader.current_context or {})["context"].get("namespace", "default"),
        server_name=found.tls_server_name,
        proxy=found.proxy,
    )


def _trusting(authority: str | Path | None) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=authority)
    # Python 3.13 turned this on; it refuses the certificates of many clusters that Go clients accept.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls
