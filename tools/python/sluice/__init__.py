"""An embeddable, partitioned, append-only log with filtered replay. Start at open()."""

from . import errors
from ._appending import Entry, Producer, Receipt
from ._native import VERSION, Record
from ._reading import Consumer, Read, Table
from ._stream import Stream, open
from .errors import (
    AlreadyExistsError, ClosedError, ConflictError, DamagedError, DeviceError, DiskFullError,
    Error, FilterWarning, ForkedError, IdRefusedError, InUseError, InvalidArgumentError,
    LimitExceededError, LossWarning, NoResourcesError, NotFoundError, PermissionDeniedError,
    ProducerFailedError, ReadOnlyError, UnavailableError, UnsupportedError)

__version__ = VERSION
__all__ = [
    "AlreadyExistsError", "ClosedError", "ConflictError", "Consumer", "DamagedError",
    "DeviceError", "DiskFullError", "Entry", "Error", "FilterWarning", "ForkedError",
    "IdRefusedError", "InUseError", "InvalidArgumentError", "LimitExceededError", "LossWarning",
    "NoResourcesError", "NotFoundError", "PermissionDeniedError", "Producer",
    "ProducerFailedError", "Read", "ReadOnlyError", "Receipt", "Record", "Stream", "Table",
    "UnavailableError", "UnsupportedError", "errors", "open",
]
