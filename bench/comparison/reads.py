"""The experiments on replaying, filtering and seeking, all with records of 1 KiB."""
from functools import cache, partial
from pathlib import Path

from . import fio
from .experiment import Bench, Experiment, Measures, Row, Trial

# Osiris's log writer makes chunks of exactly --batch records, and their size decides its reads.
OSIRIS_REPLAYS = tuple(f"--writer log --batch {batch}" for batch in (250, 1000, 4000))
OSIRIS_FILTERS = tuple(f"--writer log --filter-size 255 --batch {batch}"
                       for batch in (10, 50, 250, 1000))
OSIRIS_SEEKS = ("--writer log --batch 100", "--writer log --batch 1000",
                "--writer log --batch 100 --segment-bytes 50000000")
MOST_SEEK_KB = 256


def fill(bench: Bench, name: str, records: int, cardinality: int) -> Path:
    stream = bench.programs.work / name
    bench.programs.perf(
        f"--only append --size 1024 --records {records} --cardinality {cardinality}", stream)
    return stream


def replay(bench: Bench) -> list[Trial]:
    stream = fill(bench, "replayed", bench.records, 100)

    def sluice(flags: str, phase: str) -> Trial:
        def trial() -> Measures:
            report = bench.programs.perf(f"--only {phase} {flags}", stream)
            return {name: report[name]["mb_per_second"] for name in (phase, f"{phase}_warm")}

        return trial

    def osiris(flags: str) -> Measures:
        results = bench.programs.osiris(f"replay --size 1024 --reader chunk {flags}")
        results.sort(key=lambda result: float(result["mb_per_s"]))  # The fastest stays.
        return {f"osiris_{result['cache']}": result["mb_per_s"] for result in results}

    trials = [sluice("--selectivity 99", "filter"), sluice("", "replay")]
    if bench.has("fio"):
        trials.append(fio.sequential_read(bench))
    if bench.has("Osiris"):
        best = bench.best_mode("Osiris", OSIRIS_REPLAYS, lambda mode: osiris(
            f"--count {bench.share(4)} --cache cold {mode}")["osiris_cold"])
        trials.append(lambda: osiris(f"--count {bench.records} --cache both {best}"))
    return trials


def filtered(cardinality: int, bench: Bench) -> list[Trial]:
    stream = fill(bench, "filtered", bench.records, cardinality)

    def sluice() -> Measures:
        report = bench.programs.perf("--only filter", stream)
        return {"sluice": bench.records / report["filter"]["seconds"] / 1e6}

    def osiris(count: int, mode: str) -> float:
        results = bench.programs.osiris(f"filter --size 1024 --count {count} --reader iterator "
                                        f"--cache cold --cardinality {cardinality} {mode}")
        return count / min(float(result["seconds"]) for result in results) / 1e6

    if not bench.has("Osiris"):
        return [sluice]
    best = bench.best_mode("Osiris", OSIRIS_FILTERS, partial(osiris, bench.share(4)))
    return [sluice, lambda: {"osiris": osiris(bench.records, best)}]


def seek(bench: Bench) -> list[Trial]:
    seeks = min(100, bench.records // 500)

    def sluice(name: str, records: int, cardinality: int) -> Trial:
        stream = fill(bench, name, records, cardinality)

        def trial() -> Measures:
            result = bench.programs.perf(f"--only seek --seeks {seeks}", stream)["seek"]
            measures = {f"{first}{name}_{by}": result[f"{first}by_{by}_us"]["p50"]
                        for first in ("", "first_") for by in ("offset", "time")}
            if most_bytes := result.get("first_most_bytes_read"):
                measures |= {f"{name}_kb": most_bytes / 1000, "bound_kb": MOST_SEEK_KB}
            return measures

        return trial

    def osiris(mode: str) -> Measures:
        results = bench.programs.osiris(
            f"seek --size 1024 --count {bench.records} --cache cold --seeks {seeks // 2} {mode}",
            repeat=1)  # A median of many seeks already.
        return {"osiris_" + result["by"].removesuffix("stamp"): result["wanted_p50_us"]
                for result in results}

    trials = [sluice("large", 10 * bench.records, 0), sluice("untagged", bench.records, 0),
              sluice("grouped", bench.records, 100)]
    if bench.has("fio"):
        trials.append(fio.one_read(bench, seeks))
    if bench.has("Osiris"):
        tried = cache(osiris)
        best = {name: bench.best_mode(name, OSIRIS_SEEKS, lambda mode: -tried(mode)[name])
                for name in ("osiris_offset", "osiris_time")}

        def osiris_at_its_best() -> Measures:
            results = {mode: osiris(mode) for mode in set(best.values())}
            return {name: results[mode][name] for name, mode in best.items()}

        trials.append(osiris_at_its_best)
    return trials


def probe(bench: Bench) -> list[Trial]:
    if not bench.has("sluice-bench"):
        return []

    def kernel(name: str, instructions: str) -> Trial:
        def trial() -> Measures:
            cases = bench.programs.benchmarks(f"^bloom_probe/{instructions}/")
            return {f"{name}_{case.split(':')[-1]}": result["items_per_second"] / 1e6
                    for case, result in cases.items()}

        return trial

    return [kernel("simd", bench.hardware["simd"]), kernel("scalar", "scalar")]


REPLAY = Experiment("replay", replay, [
    Row("cold replay", "replay", "fio's sequential read", "fio", "MB/s", at_least=0.95),
    Row("cold replay", "replay", "Osiris with its CRC check", "osiris_cold", "MB/s", at_least=1.5),
    Row("cold replay of 99% of the tags", "filter", "no filter", "replay", "MB/s", at_least=0.8),
    Row("warm replay", "replay_warm", "Osiris with its CRC check, from the page cache",
        "osiris_warm", "MB/s")])
FILTERS = [
    Experiment(f"filter-{values}", partial(filtered, values), [
        Row(f"cold replay of one tag in {values:,}: records searched", "sluice", "Osiris", "osiris",
            "M/s", at_least=bound)])
    for values, bound in ((10, 5), (100, 15), (10_000, 30))]
SEEK = Experiment("seek", seek, [
    Row(f"cold seek by {by}, {work}: p50", f"{ours}_{by}", against, theirs.format(by), "µs",
        at_most=bound)
    for work, ours, against, theirs, bounds in (
        ("untagged", "untagged", "Osiris", "osiris_{}", (0.1, 0.1)),
        ("grouped by tag", "grouped", "fio's 1 MiB read", "fio", (1.5, 1.5)),
        ("ten times the records", "large", "the smaller stream", "untagged_{}", (1.25, 1.25)),
        ("just opened, untagged", "first_untagged", "Osiris", "osiris_{}", (0.333, 1)),
        ("just opened, grouped by tag", "first_grouped", "fio's 1 MiB read", "fio", (1.5, 1.5)),
        ("just opened, ten times the records", "first_large", "the smaller stream",
         "first_untagged_{}", (1.25, 1.25)))
    for by, bound in zip(("offset", "time"), bounds)] + [
    Row("cold seek, just opened, grouped by tag: the most read", "grouped_kb", "the bound",
        "bound_kb", "KB", at_most=1)])
PROBE = Experiment("probe", probe, [
    Row(f"Bloom probe, {tags} tags a chunk", f"simd_{tags}", "scalar", f"scalar_{tags}", "M/s",
        at_least=3) for tags in (14, 160)])
