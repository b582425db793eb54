from jackstay.kube import Json, Key, Metadata, Resource
from jackstay.kube.cache import Cache
from jackstay.kube.client import Scope, decode
from jackstay.kube.core import Pod


class Free(Resource):
    api = Pod.api

    spec: Json


def stored(name, spec):
    metadata = f'"name": "{name}", "namespace": "team", "resourceVersion": "1", "finalizers": ["example.com/hold"]'
    return decode(Free, f'{{"metadata": {{{metadata}}}, "spec": {spec}}}'.encode())


def cached(*objects):
    cache = Cache(Free, Scope())
    for each in objects:
        cache.watched(each)
    return cache


def test_cached_objects_share_their_equal_parts():
    one, other = cached(stored("one", "{}"), stored("other", "{}"))
    assert one.metadata == Metadata(
        name="one", namespace="team", resource_version="1", finalizers=("example.com/hold",)
    )
    assert one.namespace is other.namespace
    assert one.metadata.finalizers is other.metadata.finalizers


def test_free_form_values_that_python_calls_equal_stay_apart():
    cache = cached(stored("one", '{"on": 1}'), stored("other", '{"on": true}'))
    assert cache.get(Key("team", "other")).spec["on"] is True
