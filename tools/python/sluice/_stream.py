"""Opening a stream, and all that is done with one."""

import contextlib
import dataclasses
import math
import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal, Self

from . import _native, _writers
from ._appending import Item, Items, KeyOffsets, Producer, Receipt, entry_of
from ._native import Record
from ._reading import Consumer, Read
from ._tables import ArrowSource
from ._values import (
    HeaderValue, Moment, Name, Names, bytes_of, list_of, nanoseconds_of, optional_number,
    time_ns_of, whole_number)
from .errors import ClosedError, InvalidArgumentError, ReadOnlyError

Start = int | Literal["first", "last", "next"]

_BATCH_BYTES = 4 << 20
_DURABILITIES = ("sync", "written")
_COMPRESSIONS = ("none", "lz4", "zstd")


def _number_of(name: str, choice: str | None, choices: tuple[str, ...]) -> int | None:
    if choice is not None and choice not in choices:
        raise InvalidArgumentError(f"{name} is one of {', '.join(choices)}, not {choice!r}")
    return None if choice is None else choices.index(choice)


def _age_ns(name: str, age: timedelta | None) -> int | None:
    return None if age is None else whole_number(f"{name} in nanoseconds", nanoseconds_of(age), 63)


def open(
    path: str | os.PathLike[str], *, read_only: bool = False,
    tags: Names = (), key: str | None = None, time: str | None = None, headers: Names = (),
    partitions: int | None = None, durability: Literal["sync", "written"] | None = None,
    compression: Literal["none", "lz4", "zstd"] | None = None, compact: bool | None = None,
    max_age: timedelta | None = None, max_bytes: int | None = None,
    max_record_bytes: int | None = None, archive: str | None = None,
    local_max_age: timedelta | None = None, local_max_bytes: int | None = None,
) -> "Stream":
    """Opens the stream in a directory, and makes it if it is missing, unless `read_only`.

    `tags`, `key`, `time` and `headers` name the fields of JSON bodies that records take those
    from. The stream remembers them. The rest are settings for a new stream, and one that exists
    must have those that are given.
    """
    fields = _native.Fields(list_of(tags), key, time, list_of(headers))
    settings = {name: value for name, value in {
        "partitions": optional_number("partitions", partitions, 32),
        "durability": _number_of("durability", durability, _DURABILITIES),
        "compression": _number_of("compression", compression, _COMPRESSIONS),
        "compact": compact,
        "max_age_ns": _age_ns("max_age", max_age),
        "max_bytes": optional_number("max_bytes", max_bytes),
        "max_record_bytes": optional_number("max_record_bytes", max_record_bytes),
        "archive": archive,
        "local_max_age_ns": _age_ns("local_max_age", local_max_age),
        "local_max_bytes": optional_number("local_max_bytes", local_max_bytes),
    }.items() if value is not None}
    if not os.fspath(path):
        raise InvalidArgumentError("the stream's path is empty")
    real_path = os.fsencode(os.path.realpath(path))
    config = _native.StreamConfig()
    for name, value in settings.items():
        setattr(config, name, value)
    native = (_native.Stream(real_path, True, None) if read_only
              else _writers.open_or_create(real_path, config, fields))
    for name, value in settings.items():
        if getattr(native.config(), name) != value:
            raise InvalidArgumentError(
                f"{path} exists with another {name.removesuffix('_ns')}; leave that out, or see "
                "sluice info and sluice alter")
    native.check_fields(fields)
    return Stream(native, real_path, fields, read_only)


def _chosen(name: str, names: Names | None) -> list[bytes]:
    chosen = [] if names is None else list_of(names)
    if names is not None and not chosen:
        raise InvalidArgumentError(f"{name} is empty; give None not to filter by it")
    return chosen


def _filter_of(tags: Names | None, all_tags: Names | None, keys: Names | None, where: str | None,
               since: Moment | None, until: Moment | None, untagged: bool) -> _native.Filter:
    return _native.Filter(
        _chosen("tags", tags), _chosen("all_tags", all_tags), untagged, _chosen("keys", keys),
        where, time_ns_of(since), time_ns_of(until))


def _options_of(wanted: _native.Filter, start: Start, partitions: Iterable[int] | None,
                follow: bool, skip_damaged: bool, by_time: bool = False) -> _native.ReaderOptions:
    options = _native.ReaderOptions(
        wanted, start if isinstance(start, str) else whole_number("start", start), by_time)
    if partitions is not None:
        options.partitions = sorted({whole_number("a partition", each, 32) for each in partitions})
        if not options.partitions:
            raise InvalidArgumentError("partitions is empty; give None for all")
    options.follow = follow
    options.skip_damaged = skip_damaged
    return options


def _idle_seconds(follow: bool, timeout: float | None) -> float:
    if timeout is not None and not follow:
        raise InvalidArgumentError("timeout ends a read that follows; add follow=True")
    return 0 if not follow else math.inf if timeout is None else timeout


def _with_parts(item: Item | ArrowSource, **parts: Any) -> Item | ArrowSource:
    given = {name: value for name, value in parts.items() if value is not None}
    if not given:
        return item
    if isinstance(item, ArrowSource):
        raise TypeError("a table's rows get their keys, tags and times from the stream's fields")
    return dataclasses.replace(entry_of(item), **given)


class Stream:
    """An open stream, for any number of threads and tasks. See sluice.open.

    It reads beside any writer. It becomes the writer at its first change, until it is closed.
    """

    def __init__(self, native: _native.Stream, real_path: bytes, fields: _native.Fields,
                 read_only: bool) -> None:
        self._native: _native.Stream | None = native
        self._real_path = real_path
        self._fields = fields
        self._read_only = read_only
        self._lock = threading.RLock()
        self._writer: _writers.Writer | None = None
        self._own_producer: Producer | None = None
        self._users = weakref.WeakSet[Producer | Consumer]()

    def append(
        self, body: Item | ArrowSource, *, key: Name | None = None, tags: Names | None = None,
        time: Moment | None = None, headers: Mapping[str, HeaderValue] | None = None,
        expect_offset: int | None = None, expect_keys: KeyOffsets | None = None,
    ) -> Receipt:
        """Stores bytes, text, a dict as JSON, an Entry, or the rows of an Arrow table.

        It returns once that is confirmed. See append_many for the conditions.
        """
        return self._producer().append(
            _with_parts(body, key=key, tags=tags, time=time, headers=headers),
            expect_offset=expect_offset, expect_keys=expect_keys)

    def append_many(self, items: Items, *, expect_offset: int | None = None,
                    expect_keys: KeyOffsets | None = None) -> Receipt:
        """Stores any number of records in order, with one flush for each few megabytes.

        With conditions, all are stored or none: `expect_offset` is the partition's next offset,
        and `expect_keys` has the offset of each key's last record, or None if it must have none.
        """
        return self._producer().append_many(
            items, expect_offset=expect_offset, expect_keys=expect_keys)

    async def append_async(
        self, body: Item | ArrowSource, *, key: Name | None = None, tags: Names | None = None,
        time: Moment | None = None, headers: Mapping[str, HeaderValue] | None = None,
        expect_offset: int | None = None, expect_keys: KeyOffsets | None = None,
    ) -> Receipt:
        """As append. Tasks that append at the same time share one flush."""
        return await self._producer().append_async(
            _with_parts(body, key=key, tags=tags, time=time, headers=headers),
            expect_offset=expect_offset, expect_keys=expect_keys)

    async def append_many_async(self, items: Items, *, expect_offset: int | None = None,
                                expect_keys: KeyOffsets | None = None) -> Receipt:
        """As append_many."""
        return await self._producer().append_many_async(
            items, expect_offset=expect_offset, expect_keys=expect_keys)

    def producer(self, name: str) -> Producer:
        """One that stores each Entry.id once, however often it is sent."""
        if not name:
            raise InvalidArgumentError("a producer's name is empty")
        return self._new_producer(name)

    def read(
        self, *, tags: Names | None = None, all_tags: Names | None = None,
        keys: Names | None = None, where: str | None = None, since: Moment | None = None,
        until: Moment | None = None, untagged: bool = False, start: Start = "first",
        to: int | None = None, last: int | None = None, reverse: bool = False,
        by_time: bool = False, partitions: Iterable[int] | None = None, follow: bool = False,
        timeout: float | None = None, tombstones: bool = False, skip_damaged: bool = False,
    ) -> Read:
        """The records that pass every filter: any of `tags`, any of `keys`, and `where` in SQL.

        With `follow` it waits for more, until `timeout` seconds have passed without any.
        """
        if last is not None and not tombstones:  # What is not given must not count.
            _native.Filter([], [], False, [], where, None, None)  # For an error's position.
            where = "NOT @tombstone" + ("" if where is None else f" AND ({where})")
        if reverse and follow:
            raise InvalidArgumentError("a reverse read cannot follow")
        options = _options_of(_filter_of(tags, all_tags, keys, where, since, until, untagged),
                              start, partitions, follow, skip_damaged, by_time)
        options.to = optional_number("to", to)
        options.last = optional_number("last", last)
        options.reverse = reverse
        return Read(self._open if follow else self._for_reading, options,
                    _idle_seconds(follow, timeout), tombstones)

    def consumer(
        self, name: str, *, tags: Names | None = None, all_tags: Names | None = None,
        keys: Names | None = None, where: str | None = None, since: Moment | None = None,
        until: Moment | None = None, untagged: bool = False, start: Start = "first",
        partitions: Iterable[int] | None = None, follow: bool = False,
        timeout: float | None = None, tombstones: bool = False, skip_damaged: bool = False,
    ) -> Consumer:
        """Reads from where `name` last was, or else from `start`. A name keeps its filter.

        Consumers with one name, in any processes, share the partitions.
        """
        lists = [None if each is None else sorted(list_of(each)) for each in (tags, all_tags, keys)]
        wanted = _filter_of(lists[0], lists[1], lists[2], where, since, until, untagged)
        is_relative = isinstance(since, timedelta) or isinstance(until, timedelta)
        native = (self._open() if follow else self._for_reading()).join(
            bytes_of(name), _options_of(wanted, start, partitions, follow, skip_damaged),
            f"{lists} {where} {since} {until} {untagged}" if is_relative else None,
            isinstance(until, timedelta))
        consumer = Consumer(native, _idle_seconds(follow, timeout), tombstones)
        self._users.add(consumer)
        return consumer

    def get(self, offset: int, partition: int = 0) -> Record | None:
        """The record at an offset. It may be a tombstone."""
        return next(self._for_reading().get(
            whole_number("partition", partition, 32), whole_number("offset", offset)), None)

    def newest(self, key: Name) -> Record | None:
        """The key's last record. It may be a tombstone."""
        return next(self._for_reading().newest(bytes_of(key)), None)

    def offsets(self, partition: int = 0) -> range:
        """From the partition's first offset to before its next."""
        return range(*self._for_reading().offsets(whole_number("partition", partition, 32)))

    @property
    def partitions(self) -> int:
        return self._open().config().partitions

    def notices(self) -> list[str]:
        """What has been found and done about it, such as a recovery. One line each, for a log."""
        return self._for_reading().notices()

    def trim(self, before: int, partition: int = 0) -> None:
        """Removes the partition's records before an offset."""
        self._for_changing().trim(
            whole_number("partition", partition, 32), whole_number("before", before))

    def compact(self) -> int:
        """Regroups the stream now, and drops what is superseded. Returns how many that was."""
        return self._for_changing().compact()

    def archive(self) -> int:
        """Uploads all that has been appended, now. Returns how many bytes that was."""
        return self._for_changing().archive()

    def erase(self, *, tags: Names | None = None, all_tags: Names | None = None,
              keys: Names | None = None, where: str | None = None, since: Moment | None = None,
              until: Moment | None = None) -> int:
        """Removes the records that match from every file. Returns how many."""
        wanted = _filter_of(tags, all_tags, keys, where, since, until, False)
        return self._for_changing().erase(wanted)

    def close(self) -> None:
        """Closes its producers and consumers too, and lets another writer in."""
        with self._lock, contextlib.ExitStack() as steps:
            if self._writer:
                steps.callback(_writers.release, self, self._real_path, self._writer)
            for user in self._users:
                steps.callback(user.close)
            self._native = self._own_producer = self._writer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> _native.Stream:
        if self._native is None:
            raise ClosedError(f"{os.fsdecode(self._real_path)} is closed")
        return self._native

    def _for_reading(self) -> _native.Stream:
        """Through this process's writer if it has one, which is never behind a confirm."""
        native = self._open()
        writer = _writers.find(self._real_path, native.id())
        return writer.native if writer else native

    def _for_changing(self) -> _native.Stream:
        stream_id = self._open().id()  # First, since a fork may have left the lock held.
        if self._read_only:
            raise ReadOnlyError(f"{os.fsdecode(self._real_path)} was opened read-only")
        with self._lock:
            if self._writer is None:
                self._writer = _writers.acquire(self, self._real_path, stream_id)
            return self._writer.native

    def _new_producer(self, name: str) -> Producer:
        native = self._for_changing()
        producer = Producer(native.producer(bytes_of(name)), native.remember_fields(self._fields),
                            native.config().batch_bytes(_BATCH_BYTES))
        self._users.add(producer)
        return producer

    def _producer(self) -> Producer:
        if self._own_producer is None:
            self._own_producer = self._new_producer("")
        return self._own_producer
