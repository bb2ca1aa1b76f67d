"""A class for each kind of failure, and the warnings."""


class Error(Exception):
    """The base of them all. Its message names the cause and what to do."""

    errno: int | None = None


class InvalidArgumentError(Error, ValueError):
    """A wrong option, expression or record."""


class LimitExceededError(Error, ValueError):
    """Something is larger than its limit."""


class NotFoundError(Error):
    """The directory is missing, or is not a stream."""


class AlreadyExistsError(Error):
    """The directory holds something else."""


class InUseError(Error):
    """Another process writes the stream, or something else has the name."""


class ReadOnlyError(Error):
    """The stream was opened read-only, or its file system is."""


class PermissionDeniedError(Error):
    """The stream's files may not be read or written."""


class DiskFullError(Error):
    """Appends succeed again once there is room."""


class DeviceError(Error):
    """Any other failure of the device or the kernel."""


class DamagedError(Error):
    """Stored bytes fail their checksum, or are missing."""


class UnsupportedError(Error):
    """The stream was written by a later version."""


class ClosedError(Error):
    """The stream, producer or consumer has been closed."""


class ProducerFailedError(Error):
    """An earlier append of this named producer failed. Make a new one, and send again."""


class NoResourcesError(Error):
    """Memory, threads or file descriptors have run out."""


class IdRefusedError(Error):
    """A named producer's id is below its last one, and was never stored."""


class ConflictError(Error):
    """A condition does not hold, so nothing was stored."""

    # The partition's next offset, or that of the key's last record. None if the key has none.
    actual_offset: int | None = None


class UnavailableError(Error):
    """The stream's archive cannot be reached. A read keeps its place, and may be tried again."""


class ForkedError(Error):
    """What a process has opened or read cannot be used in a child that it forks."""

    def __str__(self) -> str:
        return "this was made before a fork; call sluice.open again in this process"


class LossWarning(UserWarning):
    """A reader has passed over records that are gone."""


class FilterWarning(UserWarning):
    """A `where` has a name or a type that no record had, which is probably a slip."""


_BY_CODE: dict[int, type[Error]] = {
    1: InvalidArgumentError, 2: LimitExceededError, 3: NotFoundError, 4: AlreadyExistsError,
    5: InUseError, 6: ReadOnlyError, 7: PermissionDeniedError, 8: DiskFullError, 9: DeviceError,
    10: DamagedError, 11: UnsupportedError, 14: ClosedError, 16: ProducerFailedError,
    17: NoResourcesError, 18: IdRefusedError, 19: ConflictError, 20: UnavailableError,
}


def error_for(code: int, message: str) -> Error:
    """The exception for one of the engine's error codes."""
    return _BY_CODE.get(code, Error)(message)
