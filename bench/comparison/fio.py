"""The device's limits."""
from .experiment import Bench, Measures, Trial
from .programs import Json

MIB = 1 << 20
# Every byte is flushed: by its own write, or with as many others as Sluice has on their way.
DURABLE_WRITES = ("--iodepth=8 --sync=dsync", "--iodepth=32 --sync=dsync",
                  "--iodepth=8 --fdatasync=32", "--iodepth=32 --fdatasync=32")
READS = ("--iodepth=4", "--iodepth=8", "--iodepth=32")


def direct(bench: Bench) -> str:
    """By io_uring wherever Sluice has it."""
    engine = "io_uring" if bench.hardware["io_backend"] == "io_uring" else "libaio"
    return f"--direct=1 --ioengine={engine}"


def file_bytes(records: int) -> int:
    """What as many records of 1 KiB take."""
    return max(1, records // 1024) * MIB


def write_new_file(bench: Bench, flags: str, *beside: str) -> list[Json]:
    """The file is preallocated and unwritten, as a segment is."""
    with bench.programs.temporary("new") as file:
        return bench.programs.fio(f"--filename={file.name} --rw=write --fallocate=native {flags}",
                                  *beside)


def make_written_file(bench: Bench, size_bytes: int) -> str:
    """Returns the flags that use it."""
    flags = f"--filename=written --size={size_bytes}"
    bench.programs.fio(f"{flags} {direct(bench)} --rw=write --bs=1M --iodepth=8 --end_fsync=1")
    return flags


def percentile_us(side: Json, percent: int) -> float:
    return float(side["lat_ns"]["percentile"][f"{percent:.6f}"]) / 1000


def durable_write(bench: Bench, records: int) -> Trial:
    def rate(mode: str) -> float:
        job, = write_new_file(
            bench, f"{direct(bench)} --bs=1M --size={file_bytes(records)} --end_fsync=1 {mode}")
        return float(job["write"]["bw_bytes"]) / 1e6

    best = bench.best_mode("fio write", DURABLE_WRITES, rate)
    return lambda: {"fio": rate(best)}


def sequential_read(bench: Bench) -> Trial:
    file = make_written_file(bench, file_bytes(bench.records))

    def rate(mode: str) -> float:
        job, = bench.programs.fio(f"{file} {direct(bench)} --rw=read --bs=1M {mode}")
        return float(job["read"]["bw_bytes"]) / 1e6

    best = bench.best_mode("fio read", READS, lambda mode: max(rate(mode), rate(mode)))
    return lambda: {"fio": rate(best)}


def one_read(bench: Bench, count: int) -> Trial:
    file = make_written_file(bench, file_bytes(bench.records))

    def trial() -> Measures:
        job, = bench.programs.fio(f"{file} --direct=1 --ioengine=psync --rw=randread --bs=1M "
                                  f"--randrepeat=0 --number_ios={count}")
        return {"fio": percentile_us(job["read"], 50)}

    return trial
