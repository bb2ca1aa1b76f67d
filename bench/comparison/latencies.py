"""The experiments on the time to a confirm, and to a live reader."""
import math
import statistics

from . import fio
from .appends import sluice_append
from .experiment import Bench, Experiment, Measures, Row, Trial

# Left out on both sides at half load, where the first write's delay would be the whole tail.
WARMUP_MS = 200


def one_in_flight(bench: Bench) -> list[Trial]:
    duration = bench.duration(1 / 3)

    def sluice(name: str, flags: str) -> Trial:
        def trial() -> Measures:
            times = sluice_append(bench, f"--size 1024 --batch 1 --duration {duration} "
                                  f"--warmup 0s {flags}")["confirm_us"]
            return {f"{name}_p50": times["p50"], f"{name}_p99": times["p99"]}

        return trial

    trials = [sluice("callback", "--in-flight 1"), sluice("blocking", "--blocking")]
    if not bench.has("fio"):
        return trials
    size_bytes = fio.file_bytes(bench.share(4))
    written = fio.make_written_file(bench, size_bytes)

    def write(name: str, mode: str) -> Measures:
        flags = f"{mode} --bs=4k --sync=dsync --runtime={duration}"
        if name == "new":
            job, = fio.write_new_file(bench, f"--size={size_bytes} {flags}")
        else:
            job, = bench.programs.fio(f"{written} --rw=write --overwrite=1 {flags}")
        return {f"{name}_p{percent}": fio.percentile_us(job["write"], percent)
                for percent in (50, 99)}

    best = bench.best_mode("fio", ("--direct=1 --ioengine=psync", fio.direct(bench)),
                           lambda mode: -write("new", mode)["new_p50"])
    return [trials[0], lambda: write("new", best), trials[1], lambda: write("overwrite", best)]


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


def live_readers(bench: Bench) -> list[Trial]:
    def paced(count: int) -> Trial:
        def trial() -> Measures:
            times = sluice_append(bench, f"--size 1024 --rate 10000 --batch 100 --warmup 100ms "
                                  f"--duration {bench.duration(1 / 3)} --consumers {count}")
            return {f"{name}_of_{count}": times["end_to_end_us"][name] for name in ("p50", "p99")}

        return trial

    def full_speed(count: int, records: int) -> Trial:
        flags = f"--size 100 --records {records} --consumers {count}"
        return lambda: {
            f"rate_of_{count}": sluice_append(bench, flags)["delivered_per_second"] / 1e6}

    return [paced(1), paced(100), full_speed(1, bench.records), full_speed(100, bench.share(5))]


CONFIRM = Experiment("confirm", one_in_flight, [
    Row(f"{work}, one 1 KiB record in flight: {at}", f"{ours}_{at}", against, f"{theirs}_{at}",
        "µs", at_most=bound if targeted else None)
    for work, ours, against, theirs, targeted in (
        ("confirm", "callback", "fio's durable 4 KiB write", "new", True),
        ("blocking append", "blocking", "fio's durable 4 KiB write", "new", False),
        ("confirm", "callback", "fio's durable 4 KiB overwrite", "overwrite", False))
    for at, bound in (("p50", 1.25), ("p99", 1.5))])
HALF_LOAD_WORK = "confirm at half load, through rolls and beside a replay: p99.9"
HALF_LOAD = Experiment("half-load", half_load, [
    Row(HALF_LOAD_WORK, "sluice", "fio under the same load", "fio", "µs", at_most=2),
    Row(HALF_LOAD_WORK, "sluice", "fio, not counting its backlog", "fio_own", "µs")])
LIVE_READERS = Experiment("live-readers", live_readers, [
    *(Row(f"100 live readers, 10,000 records/s: end to end {at}", f"{at}_of_100", "1 reader",
          f"{at}_of_1", "µs") for at in ("p50", "p99")),
    Row("100 live readers, 100 B at full speed: delivered", "rate_of_100", "1 reader", "rate_of_1",
        "M/s")])
