"""Runs Sluice beside fio, Osiris, RocksDB, DuckDB, SQLite and another build of itself, in
alternating rounds, and prints the ratios as Markdown. A peer that is missing is skipped. Exits 1 if
a target is missed, or if a row is worse than the other build's. docs/internals/peers.md has the
method."""
import argparse
import json
import os
import signal
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from . import appends, first_release, latencies, queries, reads, table, tails
from .experiment import Bench, Experiment
from .programs import PEERS, Failure, Json, Programs, parse, raise_descriptor_limit, say

EXPERIMENTS = [appends.APPEND_1K, appends.APPEND_100, latencies.CONFIRM, tails.ROLLS,
               tails.BESIDE_REPLAY, tails.HALF_LOAD, reads.REPLAY, *reads.FILTERS, reads.SEEK,
               reads.PROBE, appends.JSON_LINES, latencies.LIVE_READERS, appends.WORKERS,
               first_release.GAINS, queries.COLD_QUERIES]
NAMES = [experiment.name for experiment in EXPERIMENTS]


def absolute(text: str) -> Path:
    return Path(text).absolute()


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/peers", description=__doc__, allow_abbrev=False,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        epilog="Example: bench/peers --directory /mnt/nvme --results peers.json --only 'seek json'")
    add = parser.add_argument
    add("--bin", type=absolute, default=Path(__file__).parents[2] / "build/release/bin",
        help="the built programs")
    add("--baseline", type=absolute, metavar="DIR",
        help="the programs of another build, such as the last release, to compare each row with")
    add("--first-release", type=absolute, metavar="DIR",
        help="the programs of release 0.1, which some targets are set against")
    add("--peers", type=names, default=" ".join(PEERS), metavar="NAMES",
        help="the peers to run; '' runs none")
    add("--directory", type=absolute, default="/var/tmp", help="on the drive to measure")
    add("--osiris", type=absolute, default=os.environ.get("OSIRIS_BENCH") or None,
        metavar="PROGRAM", help="the Osiris driver, or else OSIRIS_BENCH")
    add("--only", type=names, default=" ".join(NAMES),
        metavar="NAMES", help="the experiments to run; '' only prints --results")
    add("--rounds", type=int, default=5, help="1 to 1000")
    add("--records", type=int, default=1_000_000,
        help="of 1 KiB in a stream, from 2000 on; every other size follows it")
    add("--seconds", type=float, default=3,
        help="of a run at half load, 0.1 to 3600; the other timed runs take a third")
    add("--results", type=absolute, metavar="FILE",
        help="keeps every round's figures; an experiment replaces its own, and the rest are "
             "printed with it")
    options = parser.parse_args()
    if unknown := set(options.only) - set(NAMES):
        parser.error(f"--only takes {', '.join(NAMES)}, not {sorted(unknown)}")
    if unknown := set(options.peers) - set(PEERS):
        parser.error(f"--peers takes {', '.join(PEERS)}, not {sorted(unknown)}")
    if not (1 <= options.rounds <= 1000 and options.records >= 2000
            and 0.1 <= options.seconds <= 3600):
        parser.error("--rounds, --records or --seconds is out of range: see --help")
    return options


def load(file: Path | None) -> dict[str, Json]:
    if not file or not file.exists():
        return {}
    results = parse(file.read_text(), str(file))
    if not all(name in NAMES and isinstance(result, dict) and "rounds" in result
               for name, result in results.items()):
        raise Failure(f"{file} does not hold results of this command; name another")
    return results


def save(file: Path | None, results: dict[str, Json]) -> None:
    if file:
        unfinished = file.with_name(file.name + ".unfinished")
        unfinished.write_text(json.dumps(results, indent=1) + "\n")
        unfinished.replace(file)


def measure(experiment: Experiment, options: argparse.Namespace, earlier: Json) -> Json:
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="sluice-measure-", dir=options.directory) as work:
        programs = Programs(options.bin, Path(work), options.osiris, options.bin / "sluice-records")
        setting = {"hardware": programs.perf("--only append --records 1")["hardware"],
                   "records": options.records, "seconds": options.seconds}
        alike = all(earlier.get(key) == value for key, value in setting.items())
        bench = Bench(programs, setting["hardware"], options.records, options.seconds,
                      earlier["modes"] if alike else {}, options.peers, loads={})

        def with_build(name: str, directory: Path | None) -> Bench | None:
            if not directory:
                return None
            other = Programs(directory, Path(work) / name, None, programs.generator)
            other.work.mkdir()
            programs.versions[name] = other.version()
            return replace(bench, programs=other, peers=())

        baseline = with_build("baseline", options.baseline)
        bench.first_release = with_build("first-release", options.first_release)
        rounds = experiment.run(bench, baseline, options.rounds)
    say(f"  took {time.monotonic() - start:.0f} s")
    return setting | {"versions": programs.versions, "modes": bench.modes, "rounds": rounds}


def compare(options: argparse.Namespace) -> None:
    results = load(options.results)
    if not options.only and not results:
        raise Failure("there is nothing to run or print: give --only names, or --results")
    if options.only and not (options.bin / "sluice").exists():
        raise Failure(f"sluice is not in {options.bin}: run tests/run, or give --bin")
    for flag, build in (("--baseline", options.baseline),
                        ("--first-release", options.first_release)):
        if options.only and build and not (build / "sluice").exists():
            raise Failure(f"sluice is not in {build}, which {flag} names")
    if options.only:
        save(options.results, results)  # A wrong path fails now, not after the first experiment.
    for experiment in EXPERIMENTS:
        if experiment.name in options.only:
            say(experiment.name)
            results[experiment.name] = measure(experiment, options,
                                               results.get(experiment.name, {}))
            save(options.results, results)
    text = table.render(EXPERIMENTS, results)
    print(text, flush=True)
    missed, worse = text.count(table.MISSED), text.count(table.WORSE)
    if missed or worse:
        raise Failure(f"targets missed: {missed}; rows worse than the baseline: {worse}")


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("peers: stopped"))
    raise_descriptor_limit()
    try:
        compare(options)
    except (Failure, OSError) as failure:
        say(str(failure))
        return 1
    except KeyboardInterrupt:
        say("stopped")
        return 1
    return 0
