import asyncio
import json
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from conftest import bodies, run

import sluice
from sluice import Entry


def test_bytes_text_and_dicts_come_back_with_their_parts(stream):
    at = datetime(2026, 3, 14, 1, 2, 3, 456789, UTC)
    headers = {"none": None, "flag": True, "int": -1, "wide": 2**64 - 1, "real": 0.5, "text": "é",
               "bytes": b"\xff"}
    assert stream.append(b"\xff", key=b"\xfe", tags="one", time=at, headers=headers).offset == 0
    receipt = stream.append_many(["é", bytearray(b"x"), {"at": at, "sum": Decimal("1.10")}])
    assert (receipt.stored, receipt.offset) == (3, 3)
    first, text, _, mapping = stream.read()
    assert (first.body, first.tags, first.time, first.headers) == (b"\xff", ["one"], at, headers)
    assert stream.newest(first.key).offset == 0
    assert (text.text, text.key) == ("é", None)
    assert mapping.json() == {"at": "2026-03-14T01:02:03.456789+00:00", "sum": "1.10"}


def test_fields_are_shared_with_the_command():
    line = '{"r":["a","b"],"id":7,"at":"2026-03-14","n":1.5}'
    with sluice.open("events", tags="r", key="id", time="at", headers=["n"]) as stream:
        stream.append(json.loads(line))
    run("sluice", "append", "events", text=line)
    with sluice.open("events") as stream:
        stream.append(line)
        with pytest.raises(sluice.InvalidArgumentError, match="ambiguous"):
            stream.append({"at": "01/02/2026"})
    printed = run("sluice", "read", "events", "--format", "json").splitlines()
    assert [json.loads(each) for each in printed] == [
        {"partition": 0, "offset": offset, "time": "2026-03-14T00:00:00Z", "key": "7",
         "tags": ["r:a", "r:b"], "headers": {"n": 1.5}, "body": json.loads(line)}
        for offset in range(3)]
    with pytest.raises(sluice.InvalidArgumentError, match="remembers"):
        sluice.open("events", key="other")


def test_a_failure_in_a_long_append_says_how_much_is_stored(stream):
    def items():
        yield from [b"x" * 100_000] * 100
        raise RuntimeError("the source broke")

    with pytest.raises(RuntimeError) as caught:
        stream.append_many(items())
    assert stream.offsets() == range(100) and "first 100 records" in caught.value.__notes__[0]
    with pytest.raises(RuntimeError):
        stream.append_many(items(), expect_offset=100)
    assert stream.offsets() == range(100)


def test_records_of_a_read_are_appended_whole():
    with sluice.open("a", tags="r") as source, sluice.open("b", tags="r") as copy:
        source.append({"r": 1}, key="k", headers={"h": 2})
        copy.append(source.read())
        record = copy.get(0)
        assert (record.key, record.tags, record.headers, record.time_ns) == (
            "k", ["r:1"], {"h": 2}, source.get(0).time_ns)


def test_a_conflict_stores_nothing_and_tells_the_actual_offset(stream):
    version = stream.append("opened", key="a", expect_keys={"a": None}).offset
    stream.append("other", key="b", expect_offset=1)
    with pytest.raises(sluice.ConflictError) as caught:
        stream.append_many([Entry("x", key="a")] * 2, expect_keys={"a": None})
    assert caught.value.actual_offset == version
    assert stream.append("paid", key="a", expect_keys={"a": version}).offset == 2


def test_a_named_producer_stores_each_id_once(stream):
    with stream.producer("relay") as producer:
        producer.append_many(Entry(str(n), id=n) for n in (1, 3))
        with pytest.raises(sluice.InUseError):
            stream.producer("relay")
        with pytest.raises(sluice.InvalidArgumentError) as kept_traceback:  # noqa: F841
            producer.append("no id")
    with stream.producer("relay") as producer:
        receipt = producer.append_many(Entry(str(n), id=n) for n in (3, 4))
        assert (receipt.stored, receipt.duplicates, producer.last_ids()) == (1, 1, {0: 4})
        with pytest.raises(sluice.IdRefusedError):
            producer.append(Entry("late", id=2))
    assert bodies(stream.read()) == [b"1", b"3", b"4"]


def test_tasks_append_together_and_each_gets_its_own_offset(stream):
    async def append_all():  # More than the write budget.
        receipts = await asyncio.gather(
            *(stream.append_async(f"{n:0200000}") for n in range(300)))
        assert sluice.open("events").offsets()[-1] == receipts[-1].offset
        return receipts

    for _ in range(2):  # Each has an event loop of its own.
        for n, receipt in enumerate(asyncio.run(append_all())):
            assert int(stream.get(receipt.offset).body.lstrip(b"0") or 0) == n


def test_threads_share_a_stream_and_so_do_two_opens(stream):
    def append_some():
        with sluice.open("events") as own:
            for _ in range(20):
                own.append("a")
                stream.append("b")

    threads = [threading.Thread(target=append_some) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert stream.offsets() == range(160)


@pytest.mark.parametrize("error, call", [
    (sluice.NotFoundError, lambda stream: sluice.open("missing", read_only=True)),
    (sluice.AlreadyExistsError, lambda stream: sluice.open(".")),
    (sluice.ReadOnlyError, lambda stream: sluice.open("events", read_only=True).append("x")),
    (sluice.InvalidArgumentError, lambda stream: sluice.open("events", partitions=2)),
    (sluice.InvalidArgumentError, lambda stream: stream.read(where="a =")),
    (sluice.InvalidArgumentError, lambda stream: stream.read(tags=[])),
    (sluice.InvalidArgumentError, lambda stream: stream.erase()),
    (sluice.InvalidArgumentError, lambda stream: stream.append("x", headers={"a": 2**64})),
    (sluice.LimitExceededError, lambda stream: stream.append(b"x" * 2**21)),
    (sluice.ClosedError, lambda stream: stream.close() or stream.append("x")),
    (TypeError, lambda stream: stream.append(["a", "b"])),
    (TypeError, lambda stream: stream.append_many("ab")),
    (ValueError, lambda stream: stream.append({"a": float("nan")})),
])
def test_each_kind_of_failure_has_its_class(stream, error, call):
    with pytest.raises(error):
        call(stream)
    assert sluice.open("events").offsets() == range(0)


def test_settings_and_upkeep():
    with sluice.open("events", compact=True, compression="zstd", max_age=timedelta(7)) as stream:
        stream.append_many(Entry(key, key=key) for key in "abacd")
        assert (stream.compact(), stream.erase(keys="c")) == (1, 1)
        stream.trim(2)
        assert bodies(stream.read()) == [b"a", b"d"]
    assert "zstd" in run("sluice", "info", "events")
