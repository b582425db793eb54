from jackstay.kube import Cache, Key, Metadata
from jackstay.kube.client import Scope
from jackstay.kube.core import ConfigMap

KEY = Key("ns", "a")


def at(revision, uid="first", **labels):
    return ConfigMap(
        metadata=Metadata(namespace="ns", name="a", uid=uid, resource_version=str(revision), labels=labels)
    )


def test_a_lagging_watch_does_not_undo_our_write():
    cache = Cache(ConfigMap, Scope())
    cache.written(at(1000))
    cache.watched(at(999))
    assert cache.get(KEY).revision == 1000


def test_a_lagging_watch_does_not_bring_back_what_we_deleted():
    cache = Cache(ConfigMap, Scope())
    cache.watched(at(1))
    cache.deleted(at(1))
    cache.watched(at(2))
    assert cache.get(KEY) is None


def test_an_old_deletion_spares_a_new_object_of_the_same_name():
    cache = Cache(ConfigMap, Scope())
    cache.written(at(5, uid="second"))
    cache.watched_gone(at(4))
    assert cache.get(KEY).metadata.uid == "second"


def test_a_list_spares_what_we_wrote_while_it_was_on_its_way():
    cache = Cache(ConfigMap, Scope())
    cache.written(at(9))
    cache.listed([], 8, asked_at=7)
    assert cache.get(KEY)


def test_a_list_after_etcd_was_restored_is_the_truth():
    cache = Cache(ConfigMap, Scope())
    cache.watched(at(9))
    cache.listed([at(3)], 4, asked_at=9)
    assert cache.get(KEY).revision == 3


def test_a_write_outside_the_scope_stays_out():
    cache = Cache(ConfigMap, Scope(labels="app=a"))
    cache.written(at(1, app="b"))
    assert cache.get(KEY) is None


def test_an_index_follows_edits_and_deletions():
    cache = Cache(ConfigMap, Scope())
    index = cache.index(lambda each: each.metadata.labels.values())
    cache.watched(at(1, app="a"))
    cache.watched(at(2, app="b"))
    assert (index.keys("a"), index.keys("b")) == ([], [KEY])
    cache.watched_gone(at(3))
    assert list(index) == []
