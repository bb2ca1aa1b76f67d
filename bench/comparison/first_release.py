"""The experiment on what has been gained since release 0.1."""
import os
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from .appends import FIELD_FLAGS, MEMORY, append_in_memory, sluice_append, write_events
from .experiment import Bench, Experiment, Measures, Row, Trial
from .programs import run, say

PARTITIONS = 1000


def trials_of(bench: Bench, side: str, events: Path, keyed: Path) -> list[Trial]:
    programs = bench.programs

    def small_records() -> Measures:
        result = sluice_append(bench, f"--size 100 --records {5 * bench.records}")
        return {f"{side}_100": result["records_per_second"] / 1e6,
                f"{side}_100_cpu": result["cpu_ns_per_record"]}

    def in_memory() -> Measures:
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        result = append_in_memory(bench, f"--size 1024 --records {bench.records}")
        user_seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
        return {f"{side}_memory_cpu": result["cpu_ns_per_record"],
                f"{side}_memory_user": user_seconds * 1e9 / bench.records}

    def json_lines() -> Measures:
        size_mb = events.stat().st_size / 1e6
        with tempfile.TemporaryDirectory(prefix="sluice-measure-", dir=MEMORY) as directory:
            places = {"json": programs, "json_memory": replace(programs, work=Path(directory))}
            return {f"{side}_{name}": size_mb / each.append_seconds(FIELD_FLAGS, events,
                                                                    bench.records)
                    for name, each in places.items()}

    def first_appends() -> Measures:
        # Kept to the end: ext4 is slow to make files for a while after many were removed.
        stream = tempfile.mkdtemp(dir=programs.work)
        run(programs.bin / "sluice", "create", stream, "--partitions", PARTITIONS)
        start = time.perf_counter()
        run(programs.bin / "sluice", "append", stream, keyed, "--key", "id")
        return {f"{side}_partitions": 1000 * (time.perf_counter() - start)}

    return [small_records, in_memory, json_lines, first_appends]


def gains(bench: Bench) -> list[Trial]:
    if not bench.first_release or not os.access(MEMORY, os.W_OK):
        say(f"skipping first-release: it needs --first-release and {MEMORY}")
        return []
    events, keyed = bench.programs.work / "events.jsonl", bench.programs.work / "keyed.jsonl"
    write_events(events, bench.records)
    run(bench.programs.generator, 20 * PARTITIONS, 100, 100, output=keyed)
    pairs = zip(trials_of(bench, "ours", events, keyed),
                trials_of(bench.first_release, "first", events, keyed))
    return [trial for pair in pairs for trial in pair]


def row(work: str, name: str, unit: str) -> Row:
    return Row(work, f"ours_{name}", "release 0.1", f"first_{name}", unit)


GAINS = Experiment("first-release", gains, [
    replace(row("append, 100 B", "100", "M/s"), at_least=1.3),
    replace(row("append, 100 B: CPU a record", "100_cpu", "ns"), at_most=0.7),
    replace(row("append in memory, 1 KiB: CPU a record", "memory_cpu", "ns"), at_most=0.5),
    row("append in memory, 1 KiB: CPU a record, outside the kernel", "memory_user", "ns"),
    replace(row("`sluice append --tag --key --time`", "json", "MB/s"), at_least=1.6),
    row("`sluice append --tag --key --time`, in memory", "json_memory", "MB/s"),
    replace(row(f"the first append to {PARTITIONS:,} partitions", "partitions", "ms"),
            at_most=0.333)])
