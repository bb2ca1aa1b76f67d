"""Runs Sluice and each peer once, and returns what it printed."""
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Word = str | int | Path

PEERS = ("fio", "Osiris", "RocksDB", "simdjson", "DuckDB", "SQLite")
# The peers that are commands, each with a way to install it.
COMMANDS = {
    "fio": ("fio", "apt-get install fio"),
    "DuckDB": ("duckdb", "micromamba create -p DIR -c conda-forge duckdb-cli; PATH=$PATH:DIR/bin"),
    "SQLite": ("sqlite3", "apt-get install sqlite3")}


class Failure(Exception):
    """Ends the command with this message."""


def say(message: str) -> None:
    print(f"peers: {message}", file=sys.stderr, flush=True)


def run(*words: Word, cwd: Path | None = None, environment: dict[str, str] | None = None,
        output: Path | None = None) -> str:
    """Returns standard output, unless that goes to `output`. Standard error is shown only if the
    program fails."""
    command = [str(word) for word in words]
    with open(output or os.devnull, "wb") as file:
        done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL,
                              stdout=file if output else subprocess.PIPE, stderr=subprocess.PIPE,
                              text=True, errors="replace", env=os.environ | (environment or {}))
    printed = done.stdout or ""
    if done.returncode != 0:
        raise Failure(f"{' '.join(command)} ended with status {done.returncode}: "
                      f"{done.stderr.strip() or printed.strip()}")
    return printed


def parse(text: str, program: str) -> Json:
    try:
        parsed = json.loads(text)
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise Failure(f"{program} did not print a JSON object, but {text[:200]!r}")
    return parsed


def raise_descriptor_limit() -> None:
    """For 100 readers, and RocksDB's files."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@dataclass
class Programs:
    """Flags come as one string, and paths, which may hold spaces, apart from it."""

    bin: Path
    work: Path
    osiris_driver: Path | None
    # This build's sluice-records, which makes the baseline's input too.
    generator: Path
    versions: dict[str, str] = field(default_factory=dict)

    def why_missing(self, peer: str) -> str | None:
        if peer in COMMANDS:
            command, install = COMMANDS[peer]
            return None if shutil.which(command) else f"{command} is not on PATH ({install})"
        if peer == "Osiris":
            return None if self.osiris_driver else "give its driver as --osiris or OSIRIS_BENCH"
        name = {"RocksDB": "sluice-rocksdb-log", "simdjson": "sluice-bench"}.get(peer, peer)
        program = self.bin / name
        return None if program.exists() else f"{program} is not built"

    @contextmanager
    def temporary(self, name: str) -> Iterator[Path]:
        """A path that is removed afterwards."""
        path = self.work / name
        try:
            yield path
        finally:
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)

    def version(self) -> str:
        return run(self.bin / "sluice", "--version").strip()

    @cached_property
    def perf_flags(self) -> list[str]:
        """Here fio measures the drive. A baseline may be too old to do that itself."""
        offered = run(self.bin / "sluice", "perf", "--help")
        return [flag for flag in ("--json", "--skip-drive") if flag in offered]

    def perf(self, flags: str, *paths: Word) -> Json:
        output = run(self.bin / "sluice", "perf", *self.perf_flags, *flags.split(), *paths,
                     cwd=self.work)
        return parse(output, "sluice perf")

    def append_seconds(self, flags: str, file: Path, records: int) -> float:
        """Of the whole `sluice append` process, which makes a new stream."""
        with self.temporary("appended") as stream:
            start = time.perf_counter()
            output = run(self.bin / "sluice", "append", stream, file, "--json", *flags.split())
            seconds = time.perf_counter() - start
        if parse(output, "sluice append")["appended"] != records:
            raise Failure(f"sluice append of {records} records printed {output}")
        return seconds

    def benchmarks(self, pattern: str, *flags: str) -> dict[str, Json]:
        output = run(self.bin / "sluice-bench", f"--directory={self.work}", *flags,
                     f"--benchmark_filter={pattern}", "--benchmark_format=json",
                     "--benchmark_min_time=0.1")
        return {case["name"]: case for case in parse(output, "sluice-bench")["benchmarks"]}

    def fio(self, *jobs: str) -> list[Json]:
        """Runs the jobs at once. Their files are named from the working directory."""
        words = ["--thread", "--output-format=json", "--output=fio.json", "--lat_percentiles=1",
                 "--percentile_list=50:99", f"--iomem_align={2 << 20}"]
        for number, job in enumerate(jobs):
            words += [f"--name=job{number}", *job.split()]
        # Buffers in huge pages, as Sluice's are. Without them fio can run at half its speed.
        run("fio", *words, cwd=self.work, environment={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"})
        text = (self.work / "fio.json").read_text()
        report = parse(text[text.find("{"):], "fio")  # Notes may come first.
        self.versions["fio"] = report["fio version"].removeprefix("fio-")
        return list(report["jobs"])

    def osiris(self, flags: str, repeat: int = 2) -> list[Json]:
        """Callers take the best repeat: the first in a new VM can be several times slower."""
        assert self.osiris_driver
        output = run(self.osiris_driver, *flags.split(), "--repeat", repeat, "--dir", self.work)
        results = [parse(line, "the Osiris driver") for line in output.splitlines()]
        if not results:
            raise Failure("the Osiris driver printed nothing")
        self.versions["Osiris"] = results[0]["version"]
        return results

    def rocksdb(self, flags: str) -> Json:
        with self.temporary("rocksdb") as database:
            output = run(self.bin / "sluice-rocksdb-log", database, *flags.split())
        result = parse(output, "sluice-rocksdb-log")
        self.versions["RocksDB"] = result["version"]
        return result


def settle() -> None:
    """So that no run pays for what the one before it left unwritten."""
    os.sync()
