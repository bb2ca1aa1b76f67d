"""The experiments on the time to a confirm, and to a live reader."""
from . import fio
from .appends import sluice_append
from .experiment import Bench, Experiment, Measures, Row, Trial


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
        "µs", at_most=bound)
    for work, ours, against, theirs, bounds in (
        ("confirm", "callback", "fio's durable 4 KiB write", "new", (1.25, 1.5)),
        ("blocking append", "blocking", "fio's durable 4 KiB write", "new", (None, None)),
        ("confirm", "callback", "fio's durable 4 KiB overwrite", "overwrite", (1.15, 1.4)))
    for at, bound in zip(("p50", "p99"), bounds)])
LIVE_READERS = Experiment("live-readers", live_readers, [
    *(Row(f"100 live readers, 10,000 records/s: end to end {at}", f"{at}_of_100", "1 reader",
          f"{at}_of_1", "µs") for at in ("p50", "p99")),
    Row("100 live readers, 100 B at full speed: delivered", "rate_of_100", "1 reader", "rate_of_1",
        "M/s")])
