"""The experiment on queries: Sluice beside DuckDB on Parquet, and SQLite with indexes."""
import os
import re
import resource
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .experiment import Bench, Experiment, Grid, Measures, Row, Trial
from .programs import Failure, Word, run, settle

TAGS = ("region", "type", "priority", "tenant")
KEY = "account"
COLUMNS = (*TAGS, KEY)
# Files are named from the working directory, so that no path has to be quoted in SQL.
INPUT = "events.jsonl"
OUTPUT = "output.jsonl"

# Neither reads the user's settings, and DuckDB downloads nothing.
DUCKDB = ("duckdb", "-init", os.devnull, "-batch", "-bail",
          "-c", "SET autoinstall_known_extensions = false")
SQLITE = ("sqlite3", "-init", os.devnull, "-batch", "-bail")


@dataclass(frozen=True)
class Query:
    name: str
    # The fields that a matching event has.
    equal: dict[str, str | int]
    selective: bool = True

    def sql(self) -> str:
        condition = " AND ".join(f"{field} = {value!r}" for field, value in self.equal.items())
        return f"SELECT body FROM events WHERE {condition}"

    def flags(self) -> list[str]:
        """By --where, and not --key, so that every release can be the baseline."""
        if KEY in self.equal:
            return ["--where", f"@key = {self.equal[KEY]!r}"]
        if "id" in self.equal:
            return ["--where", f"@offset = {self.equal['id']}"]
        tags = [f"--tag={field}:{value}" for field, value in self.equal.items()]
        return tags + ["--all-tags"] * (len(tags) > 1)

    def text(self) -> bytes:
        """What the line of a matching event holds, and no other."""
        fields = "".join(f'"{field}":{value!r},' for field, value in self.equal.items())
        return fields.replace("'", '"').encode()


def all_queries(records: int) -> list[Query]:
    """The absent values sort among those that exist, so no range of values rules them out."""
    return [Query("first tag (20%)", {"region": "APAC"}, selective=False),
            Query("second tag (5%)", {"type": "t3"}),
            Query("fourth tag (1%)", {"tenant": "c42"}),
            Query("three tags (0.25%)", {"region": "APAC", "type": "t3", "priority": "p1"}),
            Query("one key (10 events)", {KEY: "k7"}),
            Query("one offset", {"id": records * 5 // 9}),
            Query("absent tag", {"tenant": "c42x"}),
            Query("absent key", {KEY: "k7x"})]


def digest(lines: Iterable[bytes]) -> tuple[int, int]:
    """The count, and a checksum that is the same in any order."""
    checksums = [zlib.crc32(line) for line in lines]
    return len(checksums), sum(checksums)


def files_of(store: Path) -> list[Path]:
    return [each for each in store.rglob("*") if each.is_file()] if store.is_dir() else [store]


def on_each_file(store: Path, action: Callable[[int], None]) -> None:
    for file in files_of(store):
        with file.open("rb") as opened:
            action(opened.fileno())


def make_cold(store: Path) -> None:
    settle()
    on_each_file(store, lambda file: os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED))


def bytes_read_by_children() -> int:
    return 512 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock


class Events:
    """The input, and the measuring that all systems share."""

    def __init__(self, bench: Bench) -> None:
        self.programs = bench.programs
        self.work = bench.programs.work
        run(self.programs.generator, "--events", bench.records, output=self.work / INPUT)
        self.queries = all_queries(bench.records)
        self.expected = {}
        for query in self.queries:
            text = query.text()
            with (self.work / INPUT).open("rb") as lines:
                self.expected[query.name] = digest(line for line in lines if text in line)

    def seconds(self, *words: Word) -> float:
        """Of a whole process, which prints to OUTPUT."""
        start = time.perf_counter()
        run(*words, cwd=self.work, output=self.work / OUTPUT)
        return time.perf_counter() - start

    def start_up(self, system: str, *words: Word) -> Measures:
        """The first run brings the program into the page cache."""
        return {f"{system} start": 1000 * min(self.seconds(*words) for _ in range(2))}

    def loaded(self, system: str, store: Path, seconds: float) -> Measures:
        """A load ends when its files are on the device."""
        start = time.perf_counter()
        on_each_file(store, os.fsync)
        return {f"{system} load": seconds + time.perf_counter() - start,
                f"{system} size": sum(file.stat().st_size for file in files_of(store)) / 1e6}

    def ask_all(self, system: str, store: Path, ask: Callable[[Query], float]) -> Measures:
        """`ask` leaves the matching events in OUTPUT, and returns its seconds."""
        measures = {}
        for query in self.queries:
            (self.work / OUTPUT).unlink(missing_ok=True)
            make_cold(store)
            before = bytes_read_by_children()
            measures[f"{system} {query.name} time"] = 1000 * ask(query)
            read_bytes = bytes_read_by_children() - before
            if read_bytes == 0:
                raise Failure("the kernel counted no read: give a --directory on a block device")
            measures[f"{system} {query.name} bytes"] = read_bytes / 1e6
            with (self.work / OUTPUT).open("rb") as lines:
                found, expected = digest(lines), self.expected[query.name]
            if found != expected:
                raise Failure(f"{system} returned the wrong events for {query.name}: "
                              f"{found[0]}, where {expected[0]} match")
        return measures


def sluice(events: Events) -> Measures:
    program = events.programs.bin / "sluice"
    with events.programs.temporary("stream") as stream:
        def ask(query: Query) -> float:
            return events.seconds(program, "read", stream, *query.flags())

        measures = events.start_up("sluice", program, "--version")
        measures["compacted start"] = measures["sluice start"]
        seconds = events.seconds(program, "append", stream, INPUT, f"--key={KEY}",
                                 *(f"--tag={tag}" for tag in TAGS))
        measures |= events.loaded("sluice", stream, seconds) | events.ask_all("sluice", stream, ask)
        seconds += events.seconds(program, "compact", stream)
        measures |= events.loaded("compacted", stream, seconds)
        return measures | events.ask_all("compacted", stream, ask)


def duckdb_seconds(events: Events, statement: str) -> float:
    """By DuckDB's own timer, which leaves out its start-up and counts whole milliseconds."""
    printed = run(*DUCKDB, "-c", ".timer on", "-c", statement, cwd=events.work)
    timer = re.search(r"Run Time \(s\): real ([0-9.]+)", printed)
    if not timer:
        raise Failure(f"duckdb printed no time, but {printed[:200]!r}")
    return max(float(timer[1]), 0.0005)


def parquet(events: Events, system: str, order: str) -> Measures:
    events.programs.versions["DuckDB"] = run("duckdb", "--version").split()[0].removeprefix("v")
    with events.programs.temporary("events.parquet") as file:
        def ask(query: Query) -> float:
            select = query.sql().replace("FROM events", f"FROM '{file.name}'")
            return duckdb_seconds(events, f"COPY ({select}) TO '{OUTPUT}' "
                                          "(FORMAT csv, HEADER false, QUOTE '', ESCAPE '')")

        measures = events.start_up(system, *DUCKDB)
        paths = ["id", *COLUMNS]  # As a list, so that each event is parsed once.
        columns = ", ".join(f"fields[{at}] AS {name}" for at, name in enumerate(COLUMNS, 2))
        seconds = duckdb_seconds(events, f"""
            COPY (SELECT fields[1]::BIGINT AS id, {columns}, json::VARCHAR AS body
                  FROM (SELECT json, json_extract_string(json, {paths}) AS fields
                        FROM read_ndjson_objects('{INPUT}')) {order})
            TO '{file.name}' (FORMAT parquet)""")
        return measures | events.loaded(system, file, seconds) | events.ask_all(system, file, ask)


def sqlite(events: Events) -> Measures:
    events.programs.versions["SQLite"] = run("sqlite3", "--version").split()[0]
    with events.programs.temporary("events.sqlite") as file:
        measures = events.start_up("sqlite", *SQLITE, ":memory:", "SELECT 1")
        fields = ", ".join(f"json_extract(body, '$.{name}')" for name in ("id", *COLUMNS))
        indexes = ("region", "type", "tenant", KEY, "region, type, priority")
        seconds = events.seconds(
            *SQLITE, file, "PRAGMA temp_store = MEMORY", "BEGIN", "CREATE TEMP TABLE lines (body)",
            ".mode ascii", r'.separator "\037" "\n"', f".import {INPUT} lines",
            f"CREATE TABLE events (id INTEGER PRIMARY KEY, {' TEXT, '.join(COLUMNS)} TEXT, body)",
            f"INSERT INTO events SELECT {fields}, body FROM lines",
            *(f"CREATE INDEX index_{at} ON events ({on})" for at, on in enumerate(indexes)),
            "ANALYZE main", "COMMIT")
        return measures | events.loaded("sqlite", file, seconds) | events.ask_all(
            "sqlite", file, lambda query: events.seconds(*SQLITE, "-readonly", file, query.sql()))


def queries(bench: Bench) -> list[Trial]:
    events = Events(bench)
    trials: list[Trial] = [partial(sluice, events)]
    if bench.has("DuckDB"):
        trials += [partial(parquet, events, "parquet", ""),
                   partial(parquet, events, "sorted", f"ORDER BY {', '.join(TAGS)}")]
    if bench.has("SQLite"):
        trials.append(partial(sqlite, events))
    return trials


QUERIES = all_queries(0)  # For their names, which are the same at any size.
SYSTEMS = {"sluice": "Sluice", "compacted": "Sluice after `compact`",
           "parquet": "Parquet in arrival order", "sorted": "Parquet sorted by the tags",
           "sqlite": "SQLite"}
METHOD = """\
In `queries`, each system has its default settings, and stores each event whole beside the fields
that are asked for. A query writes the matching events to a file, which is checked against the
input. Only Sluice has to keep their order. Only Parquet is compressed, and only it cannot be
appended to. SQLite has an index for each query. DuckDB's times leave out its start-up; the others
are of whole processes. Bytes are the kernel's count, so they include its read-ahead for the peers,
which read through the page cache. The target is for the queries that match 5% or less."""

COLD_QUERIES = Experiment(
    "queries", queries,
    [Row(f"cold query, {query.name}: {what}", f"sluice {query.name} {what}", SYSTEMS["parquet"],
         f"parquet {query.name} {what}", unit, at_most=0.1 if query.selective else None)
     for what, unit in (("time", "ms"), ("bytes", "MB")) for query in QUERIES],
    [Grid("cold query, ms", SYSTEMS, {f"{query.name} time": query.name for query in QUERIES}),
     Grid("cold query, MB read", SYSTEMS, {f"{query.name} bytes": query.name for query in QUERIES}),
     Grid("cost", SYSTEMS, {"load": "load, s", "size": "size, MB", "start": "start-up, ms"})],
    METHOD)
