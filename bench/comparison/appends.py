"""The experiments on the rate of appending."""
import os
import tempfile
from pathlib import Path

from . import fio
from .experiment import Bench, Experiment, Measures, Row, Trial
from .programs import Json, run, say

MEMORY = Path("/dev/shm")
FIELD_FLAGS = "--tag data.region --key case_id --time occurred_at"
OSIRIS_MESSAGES = ("--writer message --window 10000 --batch 256",
                   "--writer message --window 2000 --batch 256")
OSIRIS_SUB_ENTRIES = ("--writer subentry --window 10000 --batch 256",
                      "--writer subentry --window 50000 --batch 5000")
OSIRIS_LOG = "--writer log --batch 1000"
# The arguments of sluice-rocksdb-log: memtable, its MiB, threads, and MiB in a batch. At most as
# much is on its way as Sluice's write budget allows.
ROCKSDB_MODES = ("vector 512 1 1", "vector 512 2 8", "vector 512 4 8", "skiplist 512 4 8")


def sluice_append(bench: Bench, flags: str, *paths: str | Path) -> Json:
    return dict(bench.programs.perf(f"--only append {flags}", *paths)["append"])


def osiris_append(bench: Bench, size: int, count: int, mode: str) -> Json:
    """Each figure at its best."""
    results = bench.programs.osiris(f"append --size {size} --count {count} {mode}")
    rates = {key: max(result[key] for result in results)
             for key in ("mb_per_s", "msgs_per_s", "synced_msgs_per_s")}
    return rates | {"synced_cpu_seconds": min(each["synced_cpu_seconds"] for each in results)}


def append_1k(bench: Bench) -> list[Trial]:
    records = 2 * bench.records  # Enough for starting and ending to count for little.

    def sluice(durability: str) -> Trial:
        flags = f"--size 1024 --records {records} --durability {durability}"
        return lambda: {durability: sluice_append(bench, flags)["mb_per_second"]}

    def rocksdb(mode: str) -> float:
        return float(bench.programs.rocksdb(f"{bench.share(4)} 1024 {mode}")["mb_per_second"])

    def osiris(mode: str) -> float:
        return float(osiris_append(bench, 1024, bench.share(4), mode)["mb_per_s"])

    trials = [sluice("sync")]
    if bench.has("fio"):
        trials.insert(0, fio.durable_write(bench, records))
    if bench.has("RocksDB"):
        rocksdb_mode = bench.best_mode("RocksDB", ROCKSDB_MODES, rocksdb)
        trials.append(lambda: {"rocksdb": rocksdb(rocksdb_mode)})
    if bench.has("Osiris"):
        osiris_mode = bench.best_mode(
            "Osiris", (OSIRIS_MESSAGES[0], OSIRIS_SUB_ENTRIES[0], OSIRIS_LOG), osiris)
        trials.append(lambda: {"osiris": osiris(osiris_mode)})
    return trials + [sluice("written")]


def append_100(bench: Bench) -> list[Trial]:
    def sluice(durability: str) -> Trial:
        def trial() -> Measures:
            result = sluice_append(
                bench, f"--size 100 --records {5 * bench.records} --durability {durability}")
            return {durability: result["records_per_second"] / 1e6,
                    f"{durability}_cpu": result["cpu_ns_per_record"]}

        return trial

    def osiris(name: str, modes: tuple[str, ...], count: int) -> Trial:
        def measure(mode: str) -> Measures:
            result = osiris_append(bench, 100, count, mode)
            return {name: result["synced_msgs_per_s"] / 1e6,
                    f"{name}_unsynced": result["msgs_per_s"] / 1e6,
                    f"{name}_cpu": result["synced_cpu_seconds"] * 1e9 / count}

        best = bench.best_mode(f"Osiris {name}", modes, lambda mode: measure(mode)[name])
        return lambda: measure(best)

    if not bench.has("Osiris"):
        return [sluice("sync"), sluice("written")]
    return [osiris("message", OSIRIS_MESSAGES, bench.records), sluice("sync"),
            osiris("subentry", OSIRIS_SUB_ENTRIES, 2 * bench.records), sluice("written")]


def write_events(file: Path, count: int) -> None:
    """The demo's events. Those beyond the first 50,000 repeat them, as awk is slow."""
    generator = Path(__file__).parents[2] / "docs/examples/case_events.awk"
    lines = run("awk", "-v", f"count={min(count, 50_000)}", "-f", generator).splitlines(True)
    with file.open("w") as events:
        for first in range(0, count, len(lines)):
            events.writelines(lines[:count - first])


def json_lines(bench: Bench) -> list[Trial]:
    file = bench.programs.work / "events.jsonl"
    write_events(file, bench.records)
    size_mb = file.stat().st_size / 1e6

    def sluice(name: str, flags: str) -> Trial:
        return lambda: {name: size_mb / bench.programs.append_seconds(flags, file, bench.records)}

    def simdjson(mode: str) -> float:
        case, = bench.programs.benchmarks(f"^validate_json/{mode}/", f"--json_file={file}").values()
        return float(case["bytes_per_second"]) / 1e6

    def on_one_cpu() -> Measures:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(allowed)])
        try:
            return sluice("one_cpu", FIELD_FLAGS)()
        finally:
            os.sched_setaffinity(0, allowed)

    trials = [sluice("plain", ""), sluice("fields", FIELD_FLAGS), on_one_cpu]
    if bench.has("simdjson"):
        best = bench.best_mode("simdjson", ("by_line", "as_stream"), simdjson)
        device = fio.durable_write(bench, int(size_mb * 1000)) if bench.has("fio") else None

        def limit() -> Measures:
            measures = {"simdjson": simdjson(best)} | (device() if device else {})
            half = measures["simdjson"] / 2
            return measures | {"limit": min(half, measures.get("fio", half))}

        trials.insert(1, limit)
    return trials


def append_in_memory(bench: Bench, flags: str) -> Json:
    with tempfile.TemporaryDirectory(prefix="sluice-measure-", dir=MEMORY) as directory:
        return sluice_append(bench, f"{flags} --directory", directory)


def workers(bench: Bench) -> list[Trial]:
    if not os.access(MEMORY, os.W_OK) or len(os.sched_getaffinity(0)) < 2:
        say(f"skipping workers: it needs two CPUs and {MEMORY}")
        return []

    def sluice(size: int, records: int, count: int) -> Trial:
        def trial() -> Measures:
            result = append_in_memory(
                bench, f"--size {size} --records {records} --partitions 2 --workers {count}")
            return {f"{size}_by_{count}": result["records_per_second"] / 1e6}

        return trial

    return [sluice(size, records, count)
            for size, records in ((100, 3 * bench.records), (1024, bench.share(2)))
            for count in (1, 2)]


JSON_LIMIT = "half of simdjson validating it, or fio's write if lower"

APPEND_1K = Experiment("append-1k", append_1k, [
    Row("append, 1 KiB", "sync", "fio's durable sequential write", "fio", "MB/s", at_least=0.95),
    Row("append, 1 KiB", "sync", "RocksDB with sync", "rocksdb", "MB/s", at_least=3),
    Row("append, 1 KiB, `written`", "written", "Osiris, unsynced", "osiris", "MB/s")])
APPEND_100 = Experiment("append-100", append_100, [
    Row("append, 100 B", "sync", "Osiris by message", "message", "M/s", at_least=3),
    Row("append, 100 B: CPU a record", "sync_cpu", "Osiris by message", "message_cpu", "ns",
        at_most=0.1),
    Row("append, 100 B", "sync", "Osiris by sub-entry", "subentry", "M/s"),
    Row("append, 100 B, `written`", "written", "Osiris by message, unsynced", "message_unsynced",
        "M/s"),
    Row("append, 100 B, `written`", "written", "Osiris by sub-entry, unsynced",
        "subentry_unsynced", "M/s")])
JSON_LINES = Experiment("json", json_lines, [
    Row("`sluice append` of JSON Lines", "plain", JSON_LIMIT, "limit", "MB/s", at_least=1),
    Row("`sluice append --tag --key --time`", "fields", JSON_LIMIT, "limit", "MB/s", at_least=1),
    Row("`sluice append --tag --key --time`", "fields", "one CPU", "one_cpu", "MB/s")])
WORKERS = Experiment("workers", workers, [
    Row("append in memory, 100 B, 2 workers", "100_by_2", "1 worker", "100_by_1", "M/s"),
    Row("append in memory, 1 KiB, 2 workers", "1024_by_2", "1 worker", "1024_by_1", "M/s")])
