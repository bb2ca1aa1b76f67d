"""Python's values as the engine takes them."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from time import time_ns
from typing import Any
from uuid import UUID

from . import _native
from .errors import InvalidArgumentError

Body = bytes | bytearray | memoryview | str | Mapping[str, Any]
Name = str | bytes  # A key or a tag.
Names = Name | Iterable[Name]
HeaderValue = None | bool | int | float | str | bytes
Moment = datetime | date | timedelta | str  # A timedelta means so long ago.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _with_zone(moment: datetime) -> datetime:
    # A naive datetime is local time, as everywhere in Python.
    if moment.utcoffset() is not None:
        return moment
    return datetime.combine(moment.date(), moment.time()).astimezone()  # pandas has its own.


def nanoseconds_of(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1) * 1000


def time_ns_of(moment: Moment | None) -> int | None:
    if moment is None:
        return None
    if isinstance(moment, str):
        return _native.parse_time_ns(moment)
    if isinstance(moment, timedelta):
        nanoseconds = time_ns() - nanoseconds_of(moment)
    elif isinstance(moment, datetime):
        nanoseconds = nanoseconds_of(_with_zone(moment) - _EPOCH)
    elif isinstance(moment, date):
        nanoseconds = nanoseconds_of(datetime.combine(moment, time(), UTC) - _EPOCH)
    else:
        raise TypeError(f"a time is a datetime, a date, a timedelta or a str, not {moment!r}")
    if abs(nanoseconds) >= 2**63:
        raise InvalidArgumentError(f"{moment} is not in the years 1678 to 2261")
    return nanoseconds


def _as_json(value: object) -> object:
    if isinstance(value, datetime):
        return _with_zone(value).isoformat() if value == value else None  # As pandas.NaT.
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"JSON has no form for a {type(value).__name__}; convert it first")


_encode_json = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_json).encode


def body_of(body: Body) -> bytes:
    if isinstance(body, Mapping):
        return _encode_json(body).encode()
    if isinstance(body, str):
        return body.encode()
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    raise TypeError(
        f"a body is bytes, a str or a dict, not a {type(body).__name__}; "
        "append_many takes several")


def bytes_of(name: Name) -> bytes:
    if isinstance(name, str):
        return name.encode(errors="surrogateescape")
    if isinstance(name, bytes):
        return name
    raise TypeError(f"a key, a tag or a name is a str or bytes, not {name!r}")


def list_of(names: Names) -> list[bytes]:
    """One name stands for itself, and not for its letters."""
    return [bytes_of(name) for name in ([names] if isinstance(names, str | bytes) else names)]


def whole_number(name: str, number: int, bits: int = 64) -> int:
    if not 0 <= number < 2**bits:
        raise InvalidArgumentError(f"{name} is a whole number from 0 to 2**{bits} - 1")
    return number


def optional_number(name: str, number: int | None, bits: int = 64) -> int | None:
    return None if number is None else whole_number(name, number, bits)
