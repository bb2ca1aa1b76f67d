import asyncio
import contextlib
import gc
import signal
import threading
from datetime import UTC, date, datetime, timedelta

import pytest
from conftest import bodies, run

import sluice
from sluice import Entry


def test_filters_and_orders():
    with sluice.open("events", tags=["region"], key="n", time="at", partitions=2) as stream:
        stream.append_many(
            {"n": n, "region": "AB"[n % 2], "at": date(2026, 1, 1 + n)} for n in range(6))

        def numbers(**options):
            return [record.json()["n"] for record in stream.read(by_time=True, **options)]

        assert numbers(tags=["region:A"], where="n > 0") == [2, 4]
        assert numbers(since=datetime(2026, 1, 3, tzinfo=UTC), until="2026-01-05") == [2, 3]
        assert numbers(keys=["1", "5"], reverse=True) == [5, 1]
        assert numbers(last=2, where="n < 5 OR n = 9") == [3, 4]
        assert numbers(since=timedelta(days=-36500)) == []
        with pytest.warns(sluice.FilterWarning, match="regoin"):
            numbers(where="regoin = 'A'")


def test_tombstones_are_given_only_on_request(stream):
    stream.append_many([Entry("a", key="k"), Entry(key="k", tombstone=True)])
    assert bodies(stream.read(last=1)) == [b"a"]
    assert [record.tombstone for record in stream.read(tombstones=True)] == [False, True]


def test_a_view_keeps_its_slice_alive():
    with sluice.open("events") as stream:
        stream.append_many(bytes([n]) * 100_000 for n in range(100))
        views = [record.view for record in stream.read()]
        stream.append_many([b"z" * 100_000] * 100)
        assert len(bodies(stream.read())) == 200
    del stream
    gc.collect()
    assert all(view.readonly and view == bytes([n]) * 100_000 for n, view in enumerate(views))


def test_a_loss_is_a_warning(stream):
    stream.append_many("abc".split("b"))
    stream.trim(1)
    with pytest.warns(sluice.LossWarning, match="offset 0 to before 1"):
        assert bodies(stream.read(start=0)) == [b"c"]


def test_a_follower_waits_without_the_gil(stream):
    stream.append("before")
    read = stream.read(start="next", follow=True)
    stream.append("first")
    records = iter(read)
    assert next(records).body == b"first"
    threading.Timer(0.05, stream.append, ["second"]).start()
    assert next(records).body == b"second"
    assert bodies(stream.read(start="next", follow=True, timeout=0.01)) == []


def test_async_for_follows_while_other_tasks_run(stream):
    async def take(records, count):
        taken = []
        async for record in records:
            taken.append(record.body)
            if len(taken) == count:
                return taken

    async def main():
        with stream.consumer("c", follow=True) as consumer:
            takers = asyncio.gather(take(stream.read(follow=True), 2), take(consumer, 2))
            for body in "ab":
                await asyncio.sleep(0.02)
                await stream.append_async(body)
            return await takers

    assert asyncio.run(main()) == [[b"a", b"b"]] * 2


def test_a_consumer_passes_only_what_was_dealt_with(stream):
    stream.append_many(list("abcde"))
    with stream.consumer("c") as consumer:
        assert next(consumer).body == b"a"
    with pytest.raises(KeyError), stream.consumer("c") as consumer:
        for record in consumer:
            {b"b": 1}[record.body]
    consumer = stream.consumer("c")
    assert next(consumer).body == b"c"
    consumer.commit()
    assert next(consumer).body == b"d"
    consumer.close()
    with stream.consumer("c") as consumer:
        assert bodies(consumer) == [b"d", b"e"]
    assert '"lag":0' in run("sluice", "info", "events", "--json").replace(" ", "")
    with pytest.raises(sluice.InvalidArgumentError, match="filter"):
        stream.consumer("c", tags="other")


def test_a_consumer_that_is_interrupted_or_dropped_skips_nothing(stream):
    stream.append_many(Entry("x", tags=str(n % 7)) for n in range(50_000))
    seen = set()

    def interrupt(number, frame):
        if frame.f_globals["__name__"] == "sluice._reading":
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for _ in range(30):
            consumer = stream.consumer("c")
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            for _ in range(2):
                with contextlib.suppress(KeyboardInterrupt, sluice.ClosedError):
                    for record in consumer:
                        seen.add(record.offset)
            signal.setitimer(signal.ITIMER_REAL, 0)
            del consumer
    finally:
        signal.signal(signal.SIGALRM, previous)
    seen.update(record.offset for record in stream.consumer("c"))
    assert len(seen) == 50_000


def test_closing_the_stream_ends_a_consumer_in_another_thread(stream):
    stream.append("a")
    consumer = stream.consumer("c", follow=True)
    next(consumer)

    def wait():
        with contextlib.suppress(sluice.ClosedError):
            list(consumer)

    thread = threading.Thread(target=wait)
    thread.start()
    thread.join(0.1)
    stream.close()
    thread.join()
    with pytest.raises(sluice.ClosedError):
        next(consumer)


def test_a_read_goes_on_after_a_wait_was_cancelled(stream):
    async def main():
        records = aiter(stream.read(follow=True))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(records), 0.01)
        await stream.append_async("a")
        return (await anext(records)).body

    assert asyncio.run(main()) == b"a"


def test_a_read_goes_on_after_its_archive_was_down(tmp_path):
    with sluice.open("events", archive=f"file://{tmp_path}/bucket",
                     local_max_age=timedelta(microseconds=1)) as stream:
        stream.append_many([b"a", b"b"])
        assert stream.archive() > 0
        (tmp_path / "bucket").rename("away")
        reads = [iter(stream.read()), stream.consumer("billing")]
        for read in reads * 2:
            with pytest.raises(sluice.UnavailableError, match="bucket"):
                next(read)
        (tmp_path / "away").rename("bucket")
        assert [bodies(read) for read in reads] == [[b"a", b"b"]] * 2
