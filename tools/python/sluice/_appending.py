"""Producers, and what goes into and comes out of an append."""

import asyncio
import contextlib
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Self

from . import _native
from ._native import Record
from ._reading import Read
from ._tables import ArrowSource, Rows
from ._values import (
    Body, HeaderValue, Moment, Name, Names, body_of, bytes_of, list_of, optional_number,
    time_ns_of, whole_number)
from .errors import ClosedError, InvalidArgumentError

_ROOM_INTERVAL_SECONDS = 0.001
_Shares = list[tuple[int, int, int, int]]  # Partition, first offset, stored, duplicates.


@dataclass(slots=True)
class Entry:
    """A body with more to say about it. What the stream's fields find fills in the rest."""

    body: Body = b""
    _: KW_ONLY
    key: Name | None = None
    tags: Names = ()
    time: Moment | None = None
    time_ns: int | None = None  # In place of `time`.
    headers: Mapping[str, HeaderValue] | None = None
    partition: int | None = None
    tombstone: bool = False  # Says that the key is deleted.
    id: int | None = None  # A named producer needs one that increases.


Item = Body | Entry | Record
Items = Iterable[Item] | ArrowSource
KeyOffsets = Mapping[str, int | None] | Mapping[bytes, int | None]


@dataclass(slots=True)
class Receipt:
    """What an append has stored, durably."""

    stored: int = 0
    duplicates: int = 0
    last_offsets: dict[int, int] = field(default_factory=dict)  # By partition.

    @property
    def partition(self) -> int:
        """The one that the records went to."""
        if len(self.last_offsets) != 1:
            raise InvalidArgumentError(
                f"records were stored in {len(self.last_offsets)} partitions; see last_offsets")
        return next(iter(self.last_offsets))

    @property
    def offset(self) -> int:
        """Of the last record, if all went to one partition."""
        return self.last_offsets[self.partition]

    def _add(self, shares: _Shares) -> None:
        for partition, first_offset, stored, duplicates in shares:
            self.stored += stored
            self.duplicates += duplicates
            if stored > 0:
                self.last_offsets[partition] = first_offset + stored - 1


def entry_of(item: Item) -> Entry:
    if isinstance(item, Record):
        return Entry(item.body, key=item.key, tags=item.tags, time_ns=item.time_ns,
                     headers=item.headers, tombstone=item.tombstone)
    return item if isinstance(item, Entry) else Entry(item)


def _add_to(batch: _native.Batch, item: Item) -> None:
    if isinstance(item, dict):  # The usual case, which needs no Entry.
        batch.add(body_of(item), None, [], None, [], None, False, None)
        return
    item = entry_of(item)
    batch.add(
        body_of(item.body), None if item.key is None else bytes_of(item.key), list_of(item.tags),
        time_ns_of(item.time) if item.time_ns is None else item.time_ns,
        [(bytes_of(name), value) for name, value in (item.headers or {}).items()],
        optional_number("partition", item.partition, 32), item.tombstone,
        optional_number("id", item.id))


def _iterate(items: Items) -> Iterator[Item]:
    if isinstance(items, str | bytes | Mapping):
        raise TypeError("append_many takes several bodies; append takes one")
    if isinstance(items, Read | list) or not isinstance(items, ArrowSource):
        return iter(items)
    rows = Rows(items)
    if not rows.are_records:
        return iter(rows)
    return (Entry(row["body"], key=row.get("key"), tags=row.get("tags") or (),
                  time_ns=row.get("time"), tombstone=bool(row.get("tombstone"))) for row in rows)


def as_items(item: Item | ArrowSource) -> Items:
    if isinstance(item, Entry | dict | str | bytes):  # Asking for a protocol is slow.
        return [item]
    return item if isinstance(item, ArrowSource) else [item]


@contextlib.contextmanager
def _telling_what_was_stored(receipt: Receipt) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        count = receipt.stored + receipt.duplicates
        if not isinstance(error, Exception):
            error.add_note(f"At least the first {count} records are stored, and more may be.")
        elif count > 0:
            error.add_note(f"The first {count} records are stored.")
        raise


class _Awaited:
    """One producer's batches on their way, for one event loop. Their confirms come in order."""

    def __init__(self) -> None:
        self._waker = _native.Waker()
        self._confirms: deque[tuple[_native.Confirm, asyncio.Future[None]]] = deque()
        self._blocked: deque[object] = deque()

    async def append(self, producer: Callable[[], _native.Producer],
                     batch: _native.Batch) -> _Shares:
        loop = asyncio.get_running_loop()
        self._blocked.append(batch)  # So that none overtakes one that waits for room.
        try:
            while self._blocked[0] is not batch or not (
                    confirm := producer().try_submit(batch, self._waker)):
                await asyncio.sleep(_ROOM_INTERVAL_SECONDS)
        finally:
            self._blocked.remove(batch)
        if not self._confirms:
            loop.add_reader(self._waker.fileno(), self._wake)
        confirmed: asyncio.Future[None] = loop.create_future()
        self._confirms.append((confirm, confirmed))
        await confirmed
        return confirm.wait()

    def _wake(self) -> None:
        os.read(self._waker.fileno(), 8)
        while self._confirms and self._confirms[0][0].is_done():
            _, confirmed = self._confirms.popleft()
            if not confirmed.cancelled():
                confirmed.set_result(None)
        if not self._confirms:
            asyncio.get_running_loop().remove_reader(self._waker.fileno())


class Producer:
    """Appends to a stream, from any number of threads and tasks. See Stream.producer."""

    def __init__(self, native: _native.Producer, maker: _native.RecordMaker,
                 batch_bytes: int) -> None:
        self._native: _native.Producer | None = native
        self._maker = maker
        self._batch_bytes = batch_bytes
        self._awaited = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Awaited]()

    def append(self, item: Item | ArrowSource, *, expect_offset: int | None = None,
               expect_keys: KeyOffsets | None = None) -> Receipt:
        """Stores one record, or the rows of a table. See append_many."""
        return self.append_many(
            as_items(item), expect_offset=expect_offset, expect_keys=expect_keys)

    def append_many(self, items: Items, *, expect_offset: int | None = None,
                    expect_keys: KeyOffsets | None = None) -> Receipt:
        """Stores the records in order, and returns once they are confirmed.

        With conditions, all are stored or none: `expect_offset` is the partition's next offset,
        and `expect_keys` has the offset of each key's last record, or None if it must have none.
        """
        receipt = Receipt()
        previous: _native.Confirm | None = None
        with _telling_what_was_stored(receipt):
            try:
                # One is filled while the one before is written, and none follows a failure.
                for batch, is_last in self._batches(items, expect_offset, expect_keys):
                    if previous:
                        confirm, previous = previous, None
                        receipt._add(confirm.wait())
                    if is_last:
                        receipt._add(self._open().append(batch))
                    else:
                        previous = self._open().submit(batch)
            finally:
                if previous:
                    receipt._add(previous.wait())
        return receipt

    async def append_async(self, item: Item | ArrowSource, *, expect_offset: int | None = None,
                           expect_keys: KeyOffsets | None = None) -> Receipt:
        """As append. Tasks that append at the same time share one flush."""
        return await self.append_many_async(
            as_items(item), expect_offset=expect_offset, expect_keys=expect_keys)

    async def append_many_async(self, items: Items, *, expect_offset: int | None = None,
                                expect_keys: KeyOffsets | None = None) -> Receipt:
        """As append_many. If it is cancelled, the batch on its way may still be stored."""
        loop = asyncio.get_running_loop()
        if loop not in self._awaited:
            self._awaited[loop] = _Awaited()
        receipt = Receipt()
        with _telling_what_was_stored(receipt):
            for batch, _ in self._batches(items, expect_offset, expect_keys):
                receipt._add(await self._awaited[loop].append(self._open, batch))
        return receipt

    def last_ids(self) -> dict[int, int]:
        """The last id that each partition has stored under this name."""
        return self._open().last_ids()

    def close(self) -> None:
        """Gives up its name."""
        self._native = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> _native.Producer:
        """Not to be kept in a variable, where a traceback would hold on to its name."""
        if self._native is None:
            raise ClosedError("the producer is closed")
        return self._native

    def _batches(self, items: Items, expect_offset: int | None,
                 expect_keys: KeyOffsets | None) -> Iterator[tuple[_native.Batch, bool]]:
        """Each with whether it is the last."""
        iterator = _iterate(items)
        has_conditions = expect_offset is not None or bool(expect_keys)
        has_more = True
        while has_more:
            batch = _native.Batch(self._maker)
            try:
                has_more = batch.fill(
                    iterator, sys.maxsize if has_conditions else self._batch_bytes, _add_to)
            except BaseException:
                if not has_conditions:  # What was taken from the iterator may be nowhere else.
                    yield batch, True
                raise
            if expect_offset is not None:
                batch.expect_next_offset(whole_number("expect_offset", expect_offset))
            for key, offset in (expect_keys or {}).items():
                batch.expect_key_at(bytes_of(key), optional_number("an expected offset", offset))
            yield batch, not has_more
