"""The experiments on the slowest confirms under a steady load."""
import math
import statistics
from pathlib import Path

from . import fio
from .appends import sluice_append
from .experiment import Bench, Experiment, Measures, Row, Trial
from .programs import Json
from .reads import fill

# Left out on both sides, since the first write's delay would be the whole tail.
WARMUP_MS = 200
# Records of 1 KiB: about 100 MB/s, in a batch each millisecond.
STEADY_BATCH = 100
STEADY_RATE = 1000 * STEADY_BATCH


def tail_of_log(log: str, interval_us: float) -> Measures:
    """p99.9 from when each write was due, as Sluice is timed, and by fio's own clock. That starts
    when fio gets round to a write, which hides all that queues up behind a stall. The log has each
    write's end in whole milliseconds, rounded down, which can only favour fio."""
    writes = sorted((int(line.split(",")[0]) * 1000.0, int(line.split(",")[1]) / 1000)
                    for line in log.splitlines())
    measured = [(own_us, end_us - number * interval_us)
                for number, (end_us, own_us) in enumerate(writes)
                if number * interval_us >= WARMUP_MS * 1000]
    rank = math.ceil(0.999 * len(measured)) - 1
    return {"fio": sorted(max(own_us, late_us) for own_us, late_us in measured)[rank],
            "fio_own": sorted(own_us for own_us, _ in measured)[rank]}


def half_load(bench: Bench) -> list[Trial]:
    kept = bench.programs.work / "replayed"
    load = f"--size 1024 --records {bench.records}"
    full_rate = statistics.median(sluice_append(bench, load, *paths)["records_per_second"]
                                  for paths in ((), (), (kept,)))
    full_rate = bench.loads.setdefault("full rate", full_rate)
    # A millisecond's worth, in whole blocks for fio.
    batch = min(1000, max(4, int(full_rate / 2 / 1000) // 4 * 4))
    rate = int(full_rate / 2)
    total_ms = WARMUP_MS + round(bench.seconds * 1000)
    size_bytes = (rate * total_ms // 1000 // batch + 1) * batch * 1024
    segment_bytes = min(256 * fio.MIB, max(fio.MIB, size_bytes // 4))
    replayed_mb_per_second: list[float] = []

    def sluice() -> Measures:
        result = sluice_append(
            bench,
            f"--size 1024 --rate {rate} --batch {batch} --consumers 0 --warmup {WARMUP_MS}ms "
            f"--duration {bench.duration()} --segment-bytes {segment_bytes} --beside-replay", kept)
        replayed_mb_per_second.append(result["replayed_mb_per_second"])
        return {"sluice": result["confirm_us"]["p99_9"], "sluice_written": result["mb_per_second"],
                "sluice_read": result["replayed_mb_per_second"]}

    if not bench.has("fio"):
        return [sluice]
    written = fio.make_written_file(bench, fio.file_bytes(bench.records))

    def device() -> Measures:
        # No more than Sluice's replay took, lest fio's writes have the harder time.
        read_bytes_per_second = max(fio.MIB, int(statistics.median(replayed_mb_per_second) * 1e6))
        writer, reader = fio.write_new_file(
            bench, f"{fio.direct(bench)} --iodepth=8 --sync=dsync --bs={batch}k "
            f"--size={size_bytes} --rate={rate * 1024} --write_lat_log=late",
            f"{written} {fio.direct(bench)} --rw=read --bs=1M --iodepth=8 --time_based "
            f"--rate={read_bytes_per_second} --runtime={total_ms}ms")
        log = (bench.programs.work / "late_lat.1.log").read_text()
        return tail_of_log(log, batch * 1e6 / rate) | {
            "fio_written": writer["write"]["bw_bytes"] / 1e6,
            "fio_read": reader["read"]["bw_bytes"] / 1e6}

    return [sluice, device]


def steady_append(bench: Bench, flags: str, *paths: Path) -> Json:
    return sluice_append(
        bench, f"--size 1024 --rate {STEADY_RATE} --batch {STEADY_BATCH} --consumers 0 "
        f"--warmup {WARMUP_MS}ms --duration {bench.duration()} {flags}", *paths)


def rolls(bench: Bench) -> list[Trial]:
    def sluice(name: str, flags: str) -> Trial:
        def trial() -> Measures:
            times = steady_append(bench, flags)["confirm_us"]
            return {f"{name}_{at}": times[at] for at in ("p50", "p99", "p99_9")}

        return trial

    def device() -> Measures:
        batches = WARMUP_MS + round(bench.seconds * 1000)
        fio.write_new_file(
            bench, f"{fio.direct(bench)} --iodepth=8 --sync=dsync --bs={STEADY_BATCH}k "
            f"--size={batches * STEADY_BATCH}k --rate={STEADY_RATE * 1024} --write_lat_log=late")
        return tail_of_log((bench.programs.work / "late_lat.1.log").read_text(), 1000)

    trials = [sluice("regrouped", "--segment-bytes 16MiB"), sluice("none", "--segment-bytes 4GiB"),
              sluice("rolls", "--segment-bytes 16MiB --regroup off")]
    return trials + [device] if bench.has("fio") else trials


def beside_replay(bench: Bench) -> list[Trial]:
    stream = fill(bench, "replayed", bench.records, 100)

    def beside() -> Measures:
        result = steady_append(bench, "--segment-bytes 4GiB --beside-replay", stream)
        return {"beside": result["confirm_us"]["p99_9"], "paced": result["replayed_mb_per_second"]}

    def append_alone() -> Measures:
        return {"alone": steady_append(bench, "--segment-bytes 4GiB")["confirm_us"]["p99_9"]}

    def replay_alone() -> Measures:
        return {"unpaced": bench.programs.perf("--only replay", stream)["replay"]["mb_per_second"]}

    return [append_alone, beside, replay_alone]


ROLLS = Experiment("rolls", rolls, [
    Row(f"confirm at 100 MB/s, 16 MiB segments{how}: {label}", f"{ours}_{at}", against, theirs,
        "µs", at_most=bound)
    for ours, how in (("rolls", ", `--regroup off`"), ("regrouped", ""))
    for at, label, against, theirs, bound in (
        ("p50", "p50", "no roll", "none_p50", None),
        ("p99", "p99", "no roll", "none_p99", 1.25),
        ("p99_9", "p99.9", "fio on the same schedule", "fio", 1.25))])
BESIDE_REPLAY = Experiment("beside-replay", beside_replay, [
    Row("confirm at 100 MB/s beside a cold replay: p99.9", "beside", "no replay", "alone", "µs",
        at_most=3),
    Row("cold replay beside appends of 100 MB/s", "paced", "no appends", "unpaced", "MB/s",
        at_least=0.5)])
HALF_LOAD_WORK = "confirm at half load, through rolls and beside a replay: p99.9"
HALF_LOAD = Experiment("half-load", half_load, [
    Row(HALF_LOAD_WORK, "sluice", "fio under the same load", "fio", "µs", at_most=2),
    Row(HALF_LOAD_WORK, "sluice", "fio, not counting its backlog", "fio_own", "µs")])
