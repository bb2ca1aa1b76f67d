#!/usr/bin/env python3
"""Makes a stream, appends three records, and replays those with one tag.

    from_python.py events

It calls sluice/c.h through ctypes. Where libsluice.so.0 is not installed,
set LD_LIBRARY_PATH to its directory.
"""
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import (
    CDLL, POINTER, Structure, byref, c_char_p, c_int32, c_int64, c_size_t,
    c_uint32, c_uint64, c_void_p, cast, pointer, sizeof, string_at)

FOREVER = c_int64(-1)
SLICE_CAUGHT_UP = 2

library = CDLL("libsluice.so.0")


class Bytes(Structure):
    _fields_ = [("data", c_char_p), ("size", c_size_t)]


class View(Structure):
    """A sluice_bytes to read: ctypes would stop a c_char_p at a NUL."""
    _fields_ = [("data", c_void_p), ("size", c_size_t)]

    def copy(self) -> bytes:
        return string_at(self.data or 0, self.size)


class Record(Structure):
    _fields_ = [
        ("struct_size", c_size_t), ("body", Bytes), ("key", Bytes),
        ("tags", POINTER(Bytes)), ("tag_count", c_size_t),
        ("headers", c_void_p), ("header_count", c_size_t),
        ("flags", c_uint32), ("partition", c_uint32), ("time_ns", c_int64),
        ("publishing_id", c_uint64), ("token", c_uint64)]


class RecordView(Structure):
    _fields_ = [
        ("struct_size", c_size_t), ("flags", c_uint32), ("offset", c_uint64),
        ("body", View), ("key", View),
        ("time_ns", c_int64), ("append_time_ns", c_int64)]


class From(Structure):
    _fields_ = [("kind", c_uint32), ("offset", c_uint64), ("time_ns", c_int64)]


class ReaderOptions(Structure):
    _fields_ = [
        ("struct_size", c_size_t), ("flags", c_uint32), ("start", From),
        ("partitions", c_void_p), ("partition_count", c_size_t),
        ("resume", c_void_p), ("resume_count", c_size_t),
        ("any_tag", POINTER(Bytes)), ("any_tag_count", c_size_t),
        ("all_tags", POINTER(Bytes)), ("all_tags_count", c_size_t),
        ("since_ns", c_int64), ("until_ns", c_int64), ("where", c_char_p)]


# Of the structs that the library makes, the first fields are enough.
class Error(Structure):
    _fields_ = [
        ("code", c_int32), ("system_error", c_int32), ("message", c_char_p)]


class Receipt(Structure):
    _fields_ = [("stored", c_uint64)]


class Slice(Structure):
    _fields_ = [("kind", c_uint32), ("record_count", c_size_t)]


class SluiceError(Exception):
    pass


def call(name: str, *arguments: object) -> None:
    function = getattr(library, f"sluice_{name}")
    function.restype = POINTER(Error)
    if error := function(*arguments):
        message = error.contents.message.decode(errors="replace")
        library.sluice_error_free(error)
        raise SluiceError(message)


@contextmanager
def made(kind: str, name: str, *arguments: object) -> Iterator[c_void_p]:
    """What sluice_NAME returns, until sluice_KIND_free."""
    result = c_void_p()
    call(name, *arguments, byref(result))
    try:
        yield result
    finally:
        getattr(library, f"sluice_{kind}_free")(result)


def borrow(data: bytes) -> Bytes:
    return Bytes(data, len(data))


def append(stream: c_void_p, rows: list[tuple[bytes, bytes, bytes]]) -> int:
    with (made("batch", "batch_new") as batch,
          made("producer", "producer_new", stream, None) as producer):
        for key, tag, body in rows:
            call("batch_add", batch, byref(Record(
                sizeof(Record), body=borrow(body), key=borrow(key),
                tags=pointer(borrow(tag)), tag_count=1)))
        with made("receipt", "producer_append", producer, batch,
                  FOREVER) as receipt:
            return int(cast(receipt, POINTER(Receipt)).contents.stored)


def replay(stream: c_void_p, tag: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    options = ReaderOptions(
        sizeof(ReaderOptions), any_tag=pointer(borrow(tag)), any_tag_count=1)
    record = RecordView(sizeof(RecordView))
    with made("reader", "reader_new", stream, byref(options)) as reader:
        while True:
            with made("slice", "reader_next", reader, c_int64(0)) as step:
                found = cast(step, POINTER(Slice)).contents
                if found.kind == SLICE_CAUGHT_UP:
                    return
                for index in range(found.record_count):
                    call("slice_record", step, c_size_t(index), byref(record))
                    yield record.offset, record.key.copy(), record.body.copy()


def main(directory: str) -> None:
    with ExitStack() as stack:
        engine = stack.enter_context(made("engine", "engine_start", None))
        stream = stack.enter_context(made(
            "stream", "stream_create", engine, os.fsencode(directory), None))
        stored = append(stream, [(b"C-17", b"region:APAC", b"opened"),
                                 (b"C-18", b"region:EMEA", b"opened"),
                                 (b"C-17", b"region:APAC", b"closed")])
        print(stored, "stored")
        for offset, key, body in replay(stream, b"region:APAC"):
            print(offset, key.decode(), body.decode())
        call("stream_close", stream)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        print("usage: from_python.py NEW_STREAM", file=sys.stderr)
        sys.exit(2)
    try:
        main(sys.argv[1])
    except SluiceError as failure:
        sys.exit(str(failure))
