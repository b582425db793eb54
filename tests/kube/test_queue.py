from jackstay.kube.queue import Queue, backoff


async def test_a_key_waits_once_however_often_it_is_added():
    queue = Queue("test")
    for key in "aaba":
        queue.add(key)
    for expected in "ab":
        assert await queue.take() == expected
        queue.done(expected)
    assert queue.idle


async def test_a_key_added_during_its_pass_waits_for_the_end_of_it():
    queue = Queue("test")
    queue.add("a")
    await queue.take()
    queue.add("a")
    queue.add("b")
    assert await queue.take() == "b"
    queue.done("a")
    assert await queue.take() == "a"


async def test_a_failed_key_comes_back():
    queue = Queue("test")
    queue.add("a")
    queue.done(await queue.take(), failed=True)
    assert await queue.take() == "a"


async def test_the_earliest_request_stands():
    queue = Queue("test")
    queue.add("a", after=3600)
    queue.add("a", after=0.001)
    queue.done(await queue.take())
    assert queue.idle


def test_back_off_doubles_up_to_its_limit():
    assert 0.8 * 4 <= backoff(3, first=1, longest=60) <= 4
    assert 0.8 * 60 <= backoff(10_000, first=1, longest=60) <= 60
