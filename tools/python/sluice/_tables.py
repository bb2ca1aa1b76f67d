"""The rows of an Arrow table, as things to append."""

import importlib
import math
from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

_PARTS = {"partition", "offset", "time", "append_time", "key", "tags", "body", "tombstone"}
_PANDAS_ROW_NUMBERS = "__index_level_0__"
_ROWS_AT_ONCE = 4096


@runtime_checkable
class ArrowSource(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Rows:
    """Each row is a dict. It needs pyarrow, which is imported only now."""

    def __init__(self, source: ArrowSource) -> None:
        self._arrow: Any = importlib.import_module("pyarrow")
        self._batches = self._arrow.RecordBatchReader.from_stream(source)
        schema = self._batches.schema
        if len(set(schema.names)) < len(schema.names):
            raise ValueError("two of the table's columns have one name")
        self._names: list[str] = [name for name in schema.names if name != _PANDAS_ROW_NUMBERS]
        # As a read exports them. Then a time is in nanoseconds.
        self.are_records = {"partition", "offset", "body"} <= set(self._names) <= _PARTS and (
            "time" not in self._names or self._arrow.types.is_timestamp(schema.field("time").type))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self._batches:
            for first in range(0, batch.num_rows, _ROWS_AT_ONCE):
                columns = batch.slice(first, _ROWS_AT_ONCE).select(self._names).columns
                for values in zip(*map(self._values_in, columns)):
                    yield dict(zip(self._names, values))

    def _values_in(self, column: Any) -> list[Any]:
        arrow = self._arrow
        # A datetime would lose the nanoseconds.
        if arrow.types.is_timestamp(column.type) and self.are_records:
            column = column.cast(arrow.timestamp("ns")).cast(arrow.int64())
        elif arrow.types.is_timestamp(column.type) and column.type.tz is None:
            column = column.cast(arrow.timestamp("us"), safe=False)  # Local, as in a dict.
        elif arrow.types.is_float32(column.type):  # So that 0.1 stays 0.1.
            column = column.cast(arrow.string()).cast(arrow.float64())
        elif arrow.types.is_timestamp(column.type):
            texts = column.cast(arrow.timestamp(column.type.unit)).cast(arrow.string()).to_pylist()
            return [text and text.replace(" ", "T") + "Z" for text in texts]
        values: list[Any] = column.to_pylist()
        if arrow.types.is_floating(column.type):  # Where data frames have a gap.
            return [None if value is None or math.isnan(value) else value for value in values]
        return values
