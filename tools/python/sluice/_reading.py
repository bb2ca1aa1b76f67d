"""Reads, as records and as tables, and consumers."""

import asyncio
import contextlib
import itertools
import math
import threading
import time
import warnings
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from . import _native
from ._native import Record
from .errors import (
    ClosedError, Error, FilterWarning, InvalidArgumentError, LossWarning, UnavailableError)

# The kinds of slice.
_RECORDS = 0
_CAUGHT_UP = 2
_PENDING = 3
_LOSSES = {
    4: "were removed before they were read",
    5: "are damaged",
    6: "were taken back after they were read, and will be other records",
    7: "may have deleted keys, and were compacted away before they were read",
}

_SIGNAL_INTERVAL_SECONDS = 0.05
_STORE_INTERVAL_SECONDS = 1.0
_COLUMN_TYPES: dict[type | None, int] = {None: 0, bool: 1, int: 2, float: 3, str: 4, bytes: 5}
_USUAL_PARTS = ("partition", "offset", "time", "key", "tags", "body")

Columns = str | Iterable[str] | Mapping[str, type | None]
_Source = _native.Reader | _native.Consumer


class _Slices:
    """Steps through a reader or a consumer. Both ways give None at the end."""

    def __init__(self, source: _Source, idle_seconds: float) -> None:
        self._source = source
        self._idle_seconds = idle_seconds  # How long to wait for a record.
        self._deadline: float | None = None
        self._has_hinted = False
        self.is_stopped = False

    def next(self) -> _native.Slice | None:
        wait_seconds = 0.0
        while not self._has_news(piece := self._source.next(wait_seconds)):
            wait_seconds = min(self._seconds_left(), _SIGNAL_INTERVAL_SECONDS)
            if wait_seconds <= 0 or self.is_stopped:
                self._deadline = None
                return None
        return piece

    async def next_async(self) -> _native.Slice | None:
        await asyncio.sleep(0)  # A long replay must not hold up other tasks.
        while not self._has_news(piece := self._source.try_next()):
            wait_seconds = math.inf if piece.kind == _PENDING else self._seconds_left()
            if wait_seconds <= 0 or self.is_stopped:
                self._deadline = None
                return None
            await self._until_readable(wait_seconds)
        return piece

    def _seconds_left(self) -> float:
        if self._deadline is None:
            self._deadline = time.monotonic() + self._idle_seconds
        return self._deadline - time.monotonic()

    async def _until_readable(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        descriptor = self._source.descriptor()
        is_readable = asyncio.Event()
        loop.add_reader(descriptor, is_readable.set)
        try:
            async with asyncio.timeout(None if seconds == math.inf else seconds):
                await is_readable.wait()
        except TimeoutError:
            pass
        finally:
            loop.remove_reader(descriptor)

    def _has_news(self, piece: _native.Slice) -> bool:
        kind = piece.kind
        if kind == _RECORDS:
            self._deadline = None
        if kind in _LOSSES:
            partition, first_offset, end_offset, _ = piece.loss
            warnings.warn(LossWarning(
                f"partition {partition}: records from offset {first_offset} to before "
                f"{end_offset} {_LOSSES[kind]}"), stacklevel=4)
        if kind == _CAUGHT_UP and not self._has_hinted:
            self._has_hinted = True
            names, hints = self._source.hints()
            for hint in [f"no record had a header or field {name}" for name in names] + hints:
                warnings.warn(FilterWarning(f"where: {hint}"), stacklevel=4)
        return kind not in (_CAUGHT_UP, _PENDING)


class _AsyncRecords(AsyncIterator[Record]):
    """Unlike a generator, it goes on after a wait was cancelled."""

    def __init__(self, slices: _Slices, with_tombstones: bool) -> None:
        self._slices = slices
        self._with_tombstones = with_tombstones
        self._records: Iterator[Record] = iter(())

    async def __anext__(self) -> Record:
        while not (record := next(self._records, None)):
            if not (piece := await self._slices.next_async()):
                raise StopAsyncIteration
            self._records = piece.records(self._with_tombstones)
        return record


def _raising(error: Error) -> Iterator[Record]:
    yield from ()
    raise error


def _column_list(columns: Columns) -> list[tuple[str, int]]:
    if isinstance(columns, str):
        return [(columns, 0)]
    if not isinstance(columns, Mapping):
        return [(name, 0) for name in columns]
    if any(kind not in _COLUMN_TYPES for kind in columns.values()):
        raise InvalidArgumentError("a column's type is bool, int, float, str, bytes or None")
    return [(name, _COLUMN_TYPES[kind]) for name, kind in columns.items()]


class Table:
    """A read for pyarrow, Polars, pandas or DuckDB. Each use reads it afresh."""

    def __init__(self, export: Callable[[], object]) -> None:
        self._export = export

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        return self._export()


class Read:
    """Records to iterate over, with `for` or `async for`, or to use as a table.

    Each use reads afresh. See Stream.read.
    """

    def __init__(self, stream: Callable[[], _native.Stream], options: _native.ReaderOptions,
                 idle_seconds: float, with_tombstones: bool) -> None:
        self._stream = stream
        self._options = options
        self._idle_seconds = idle_seconds
        self._with_tombstones = with_tombstones
        self._first_reader: _native.Reader | None = stream().reader(options)

    def __iter__(self) -> Iterator[Record]:
        return itertools.chain.from_iterable(self._record_runs(self._slices()))

    def __aiter__(self) -> AsyncIterator[Record]:
        return _AsyncRecords(self._slices(), self._with_tombstones)

    def table(self, fields: Columns = (), *, parts: Columns = _USUAL_PARTS) -> Table:
        """Chooses the columns: parts of the record, and then headers or JSON fields by path.

        Either may map names to bool, int, float, str or bytes. Without a type, a field gets the
        one that fits it in the first 10,000 records now.
        """
        if self._options.follow:
            raise InvalidArgumentError("a table has an end, so it cannot follow")
        # Once, since DuckDB takes the types from one use and the values from another.
        field_list = self._stream().with_types(self._options, _column_list(fields))
        part_list = _column_list(parts)
        if self._with_tombstones and "tombstone" not in dict(part_list):
            part_list.append(("tombstone", 0))
        return Table(lambda: self._stream().export_arrow(self._options, part_list, field_list))

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        return self.table().__arrow_c_stream__()

    def _slices(self) -> _Slices:
        stream = self._stream()
        # So that start="next" means the records after the call of read().
        reader, self._first_reader = self._first_reader, None
        if reader is None or not self._options.follow:
            reader = stream.reader(self._options)
        return _Slices(reader, self._idle_seconds)

    def _record_runs(self, slices: _Slices) -> Iterator[Iterator[Record]]:
        while True:
            try:
                while piece := slices.next():
                    yield piece.records(self._with_tombstones)
                return
            except UnavailableError as error:
                # A chain ends at an error of this generator's, but goes on after one of a run's.
                yield _raising(error)


class Consumer:
    """Reads under a name, and goes on next time from where it was. See Stream.consumer.

    A record counts as done when the next one is asked for, at commit(), and when a `with` block
    ends without an exception. An exception while it reads, as from Ctrl-C, closes it, unless that
    is an UnavailableError. For one thread or task at a time.
    """

    def __init__(self, native: _native.Consumer, idle_seconds: float,
                 with_tombstones: bool) -> None:
        self._native: _native.Consumer | None = native
        self._slices = _Slices(native, idle_seconds)
        self._with_tombstones = with_tombstones
        self._position: _native.Position | None = None  # After the slice in hand.
        self._records: Iterator[Record] = iter(())
        self._latest: Record | None = None
        self._unstored_offset: int | None = None  # In that slice, after the records that are done.
        self._next_store = 0.0
        self._lock = threading.RLock()  # For a close from another thread.

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Record:
        try:
            with self._lock:
                while not (record := self._next_in_slice()):
                    if not self._take(self._slices.next()):
                        break
        except UnavailableError:  # With nothing in hand.
            raise
        except BaseException:
            self._give_up()
            raise
        if record is None:
            raise StopIteration
        return record

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        try:
            while not (record := self._next_in_slice()):
                if not self._take(await self._slices.next_async()):
                    break
        except (asyncio.CancelledError, UnavailableError):  # With nothing in hand.
            raise
        except BaseException:
            self._give_up()
            raise
        if record is None:
            raise StopAsyncIteration
        return record

    def commit(self) -> None:
        """Stores the position after the latest record now. Otherwise that is done each second."""
        self._pass_latest()
        self._store()

    def close(self) -> None:
        """Stores the position, durably, and leaves the partitions to other members."""
        self._slices.is_stopped = True
        with self._lock:
            if self._native is None:
                return
            try:
                self._store()
            finally:
                native, self._native = self._native, None
                native.leave()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *rest: object) -> None:
        if exception_type is None:
            self._pass_latest()
        self.close()

    def __del__(self) -> None:
        self._give_up()

    def _give_up(self) -> None:
        """An exception may have dropped records on their way, so to go on would skip them."""
        with contextlib.suppress(Error):
            self.close()

    def _open(self) -> _native.Consumer:
        if self._native is None:
            raise ClosedError(
                "the consumer is closed, or was interrupted; a new one goes on from where it was")
        return self._native

    def _pass_latest(self) -> None:
        if self._latest:
            self._unstored_offset = self._latest.offset + 1
            self._latest = None

    def _store(self) -> None:
        native = self._open()
        if self._position and self._unstored_offset is not None:
            native.store(self._position.at(self._unstored_offset))
            self._unstored_offset = None
        self._next_store = time.monotonic() + _STORE_INTERVAL_SECONDS

    def _next_in_slice(self) -> Record | None:
        native = self._open()
        self._pass_latest()
        if time.monotonic() >= self._next_store:
            self._store()
        self._latest = next(self._records, None)
        # The partition may go to another member when the next slice is asked for.
        if self._latest is None and self._position:
            self._unstored_offset = None
            native.store(self._position)
            self._position = None
        return self._latest

    def _take(self, piece: _native.Slice | None) -> bool:
        if piece:
            self._position = piece.position
            self._records = piece.records(self._with_tombstones)
        return piece is not None
