import asyncio

from jackstay.kube import Api, Client, Key, Resource, crd
from jackstay.kube.core import ConfigMap
from jackstay.lab import running, until
from tests.support.objects import build
from tests.support.proxy import Proxy


def following(namespace):
    return lambda part: part.cluster.cache(ConfigMap, namespace=namespace, labels="followed")


def names(part, namespace):
    return sorted(each.name for each in following(namespace)(part))


async def make(client, namespace, name):
    return await client.create(build(ConfigMap, namespace, name, metadata={"labels": {"followed": ""}}))


async def test_what_happens_while_a_watch_is_down_is_not_missed(client, scratch, proxy, proxied):
    old = await make(client, scratch, "old")
    async with running(proxied, following(scratch)) as part:
        await make(client, scratch, "seen")
        await until(lambda: names(part, scratch) == ["old", "seen"])
        proxy.watching.clear()
        await client.delete(old)
        await make(client, scratch, "new")
        proxy.drop_watches()
        proxy.watching.set()
        await until(lambda: names(part, scratch) == ["new", "seen"])


async def test_after_a_restart_of_the_api_server_and_a_410_it_lists_again(own_control_plane, tmp_path):
    async with (
        Client.connect(own_control_plane.kubeconfig) as client,
        Proxy.before(own_control_plane, tmp_path) as proxy,
        Client.connect(proxy.kubeconfig) as proxied,
    ):
        old, lists = await make(client, "default", "old"), []

        async def note_lists(request, _body, forward):
            lists.append(request.path)
            return await forward()

        async with running(proxied, following("default")) as part:
            proxy.watching.clear()
            proxy.meddle = note_lists
            await client.delete(old)
            await make(client, "default", "new")
            # A new API server has no history from before its start, and answers our revision with 410.
            own_control_plane.restart()
            proxy.drop_watches()
            proxy.watching.set()
            await until(lambda: names(part, "default") == ["new"])
            assert lists
            await make(client, "default", "later")
            await until(lambda: following("default")(part).get(Key("default", "later")))


async def test_an_optional_cache_is_empty_until_its_crd_is_installed(control_plane, client, scratch):
    class Late(Resource):
        api = Api("late.test/v1", "Late", "lates")

    async with running(client, lambda part: part.cluster.cache(Late, optional=True)) as part:
        assert list(part.cluster.cache(Late)) == []
        await asyncio.to_thread(control_plane.install, [crd(Late)])
        created = await client.create(Late.named(Key(scratch, "a")))
        await until(lambda: part.cluster.cache(Late).get(created.key), timeout=60)
