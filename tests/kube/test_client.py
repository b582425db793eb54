import json
import sys

import pytest

from jackstay.kube import (
    AlreadyExists,
    Api,
    Client,
    ConfigError,
    Conflict,
    Invalid,
    Key,
    NotServed,
    Resource,
    credentials,
)
from jackstay.kube.core import ConfigMap, Namespace
from tests.support.objects import build

DEFAULT = Key("", "default")


@pytest.fixture
async def settings(client, scratch):
    return await client.create(build(ConfigMap, scratch, "settings", data={"a": "1"}))


async def test_failures_are_typed(client, scratch, settings):
    with pytest.raises(AlreadyExists):
        await client.create(build(ConfigMap, scratch, "settings"))
    with pytest.raises(Invalid, match=r"metadata\.name"):
        await client.create(build(ConfigMap, scratch, "Not a name"))


async def test_a_missing_crd_is_named(client):
    class Absent(Resource):
        api = Api("example.com/v1", "Absent", "absents")

    assert not await client.serves(Absent)
    with pytest.raises(NotServed, match=r"absents\.example\.com at v1; install its CRD"):
        await client.list(Absent)


async def test_a_list_follows_its_pages(client, scratch, monkeypatch):
    monkeypatch.setattr("jackstay.kube.client._PAGE", 2)
    for name in "abcde":
        await client.create(build(ConfigMap, scratch, name, metadata={"labels": {"paged": ""}}))
    assert [each.name for each in await client.list(ConfigMap, namespace=scratch, labels="paged")] == list("abcde")


async def test_a_change_cannot_undo_someone_elses(client, settings):
    await client.patch(settings, {"data": {"a": "2"}})
    with pytest.raises(Conflict):
        await client.change(settings, settings.replace(data={"a": "3"}))


async def test_finalizer_edits_from_a_stale_copy_keep_the_others(client, settings):
    await client.add_finalizer(settings, "example.com/first")
    both = await client.add_finalizer(settings, "example.com/second")
    assert both.metadata.finalizers == ("example.com/first", "example.com/second")
    await client.add_finalizer(both, "example.com/third")
    left = await client.remove_finalizer(both, "example.com/first")
    assert left.metadata.finalizers == ("example.com/second", "example.com/third")


async def test_a_delete_spares_a_later_object_of_the_same_name(client, scratch, settings):
    await client.delete(settings)
    await client.create(build(ConfigMap, scratch, "settings"))
    await client.delete(settings)
    assert await client.get(ConfigMap, settings.key)


async def test_update_keeps_fields_that_the_model_lacks(client, control_plane, scratch, settings):
    await client.patch(settings, {"binaryData": {"b": "AA=="}})
    await client.update(settings, lambda whole: whole["data"].update(a="2"))
    stored = control_plane.get("configmap/settings", namespace=scratch)
    assert (stored["data"], stored["binaryData"]) == ({"a": "2"}, {"b": "AA=="})


def with_user(control_plane, folder, user):
    config = json.loads(control_plane.kubeconfig.read_text())
    token, config["users"][0]["user"] = config["users"][0]["user"]["token"], user
    (folder / "config").write_text(json.dumps(config))
    return folder / "config", token


async def test_an_exec_plugin_runs_again_when_its_token_is_refused(control_plane, tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = tmp_path / "answer"
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print(open({str(answer)!r}).read())"]}
    config, token = with_user(control_plane, tmp_path, {"exec": plugin})
    answer.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "expired"}}))
    async with Client.connect(config) as client:
        answer.write_text(answer.read_text().replace("expired", token))
        assert await client.get(Namespace, DEFAULT)


async def test_a_pods_token_is_read_again_after_it_rotates(control_plane, tmp_path, monkeypatch):
    config, token = with_user(control_plane, tmp_path, {})
    port = json.loads(config.read_text())["clusters"][0]["cluster"]["server"].rpartition(":")[2]
    (tmp_path / "ca.crt").write_bytes((control_plane.host.directory / "ca.crt").read_bytes())
    (tmp_path / "namespace").write_text("ours")
    (tmp_path / "token").write_text("expired")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", port)
    async with Client.connect() as client:
        (tmp_path / "token").write_text(token)
        assert await client.get(Namespace, DEFAULT)
        assert client.namespace == "ours"


@pytest.mark.parametrize("content", ["", "{", "clusters: 3", "current-context: nowhere\ncontexts: []"])
async def test_a_broken_kubeconfig_is_one_line_that_names_it(tmp_path, content):
    (tmp_path / "config").write_text(content)
    with pytest.raises(ConfigError, match=f"^[^\n]*{tmp_path}/config[^\n]*$"):
        async with Client.connect(tmp_path / "config"):
            pass
