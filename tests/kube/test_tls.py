import asyncio
import base64
import ssl
from datetime import timedelta

import pytest

from jackstay.kube import ConfigError, Key, issuer, servers, tls
from jackstay.kube.certificates import authority, issue
from jackstay.kube.core import ValidatingConfiguration
from jackstay.kube.issuer import Issuer
from jackstay.kube.takeover import retire_webhooks
from jackstay.lab import running, until
from tests.support.objects import build

DAY = timedelta(days=1)
LOOPBACK = servers.Endpoint("127.0.0.1", 0)


async def trusts(bundle, port, host):
    context = ssl.create_default_context(cadata=bundle.decode())
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context, server_hostname=host)
    except ssl.SSLCertVerificationError:
        return False
    writer.close()
    return True


def mount(folder, name):
    signer = authority(name, DAY)
    for file, pem in zip(("tls.crt", "tls.key"), issue(signer, ["server"], DAY), strict=True):
        (folder / file).write_bytes(pem)
    return signer.certificate


async def test_mounted_files_are_followed_and_bad_ones_are_passed_over(tmp_path, caplog):
    first, source = mount(tmp_path, "first"), tls.Mounted(tmp_path / "tls.crt", tmp_path / "tls.key")
    async with tls.serving_context(source, every=0.01) as context, servers.serving([], LOOPBACK, context) as port:
        (tmp_path / "tls.key").write_text("half written")
        await until(lambda: "keeping the certificate in use" in caplog.text)
        assert await trusts(first, port, "server")
        second = mount(tmp_path, "second")
        await until(lambda: trusts(second, port, "server"))
        assert not await trusts(first, port, "server")


async def test_a_missing_certificate_is_named(tmp_path):
    with pytest.raises(ConfigError, match=f"{tmp_path}/tls.crt"):
        await tls.Mounted(tmp_path / "tls.crt", tmp_path / "tls.key")()


def configuration(name, group):
    hook = {
        "name": "check.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": name, "name": name}},
        "rules": [{"apiGroups": [group], "apiVersions": ["v1"], "resources": ["none"], "operations": ["CREATE"]}],
    }
    annotations = {"cert-manager.io/inject-ca-from": "old/certificate"}
    return build(ValidatingConfiguration, "", name, metadata={"annotations": annotations}, webhooks=[hook])


async def test_an_authority_is_trusted_before_it_signs_and_after_it_has_stopped(client, scratch, monkeypatch):
    hooks, replicas = await client.create(configuration(scratch, "example.com")), []
    host = f"{scratch}.{scratch}.svc"

    async def bundle():
        return base64.b64decode((await client.get(type(hooks), hooks.key)).webhooks[0]["clientConfig"]["caBundle"])

    async def verifies(trusted, pem):
        async with servers.serving([], LOOPBACK, tls.context_of(pem, ssl.TLSVersion.TLSv1_2)) as port:
            return await trusts(trusted, port, host)

    def wire(part):
        replicas.extend(Issuer(part.replica, Key(scratch, scratch)) for _ in range(2))

    async with running(client, wire):
        monkeypatch.setattr(issuer, "AUTHORITY_LIFETIME", 200 * DAY)
        served = await asyncio.gather(*(replica() for replica in replicas))
        first = await bundle()
        assert [await verifies(first, pem) for pem in served] == [True, True]
        assert (await client.get(type(hooks), hooks.key)).metadata.annotations == {}

        monkeypatch.setattr(issuer, "AUTHORITY_LIFETIME", 3650 * DAY)  # The first now has under a tenth left.
        assert await replicas[0]() == served[0]
        both = await bundle()
        assert both.count(b"BEGIN") == 2

        monkeypatch.setattr(issuer, "CERTIFICATE_LIFETIME", 300 * DAY)  # And now too little to sign.
        renewed = await replicas[0]()
        assert [await verifies(both, renewed), await verifies(both, served[1])] == [True, True]
        assert not await verifies(first, renewed)


async def test_only_the_webhooks_of_the_replaced_group_are_retired(client, scratch):
    stale = await client.create(configuration(f"{scratch}-stale", "old.example.com"))
    namesake = await client.create(configuration(f"{scratch}-other", "other.example.com"))
    await retire_webhooks(client, [stale.name, namesake.name, "absent"], "old.example.com")
    assert [bool(await client.get(type(each), each.key)) for each in (stale, namesake)] == [False, True]
