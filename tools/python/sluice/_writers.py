"""A stream has one writer, so all that this process has opened on it share one."""

import contextlib
import os
import threading
import time
import weakref

from . import _native
from .errors import InUseError, NotFoundError

_CREATION_TRIES = 500
_CREATION_INTERVAL_SECONDS = 0.01


class Writer:
    def __init__(self, native: _native.Stream) -> None:
        self.native = native
        self.users = weakref.WeakSet[object]()


class _Registry:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.lock = threading.RLock()
        self.writers = weakref.WeakValueDictionary[bytes, Writer]()


_registry = _Registry()
os.register_at_fork(after_in_child=_registry.clear)


def find(real_path: bytes, stream_id: int) -> Writer | None:
    writer = _registry.writers.get(real_path)
    return writer if writer and writer.native.id() == stream_id else None  # It may be a new one.


def acquire(user: object, real_path: bytes, stream_id: int) -> Writer:
    with _registry.lock:
        writer = find(real_path, stream_id) or Writer(_native.Stream(real_path, False, None))
        _registry.writers[real_path] = writer
        writer.users.add(user)
        return writer


def open_or_create(real_path: bytes, config: _native.StreamConfig,
                   fields: _native.Fields) -> _native.Stream:
    """For reading. Another process may be making it at the same time."""
    for _ in range(_CREATION_TRIES):
        with contextlib.suppress(NotFoundError):
            return _native.Stream(real_path, True, None)
        try:
            with contextlib.closing(_native.Stream(real_path, False, config)) as new:
                new.remember_fields(fields)
        except InUseError:
            time.sleep(_CREATION_INTERVAL_SECONDS)
    return _native.Stream(real_path, True, None)


def release(user: object, real_path: bytes, writer: Writer) -> None:
    with _registry.lock:
        writer.users.discard(user)
        if not writer.users:
            if _registry.writers.get(real_path) is writer:
                del _registry.writers[real_path]
            writer.native.close()
