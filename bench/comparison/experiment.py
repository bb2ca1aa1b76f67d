"""What an experiment is, and how its rounds are run."""
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .programs import PEERS, Json, Programs, say, settle

Measures = dict[str, float]
Trial = Callable[[], Measures]

# Before the name of each measure of the build that Sluice is compared with.
BASELINE = "baseline_"


@dataclass(frozen=True)
class Row:
    """Compares two measures of the same round."""

    work: str
    ours: str
    against: str
    theirs: str
    unit: str
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Grid:
    """Shows several systems side by side. A cell is the measure named "COLUMN ROW"."""

    title: str
    # Each from its name to its label.
    columns: dict[str, str]
    rows: dict[str, str]


@dataclass
class Bench:
    """What an experiment works with."""

    programs: Programs
    hardware: Json
    records: int
    seconds: float
    # Each peer's best flags. Those that are here already are not searched for again.
    modes: dict[str, str]
    peers: Sequence[str]
    # Loads that were chosen by measuring. The baseline shares them, so that it does the same work.
    loads: dict[str, float]
    # The same bench with the programs of release 0.1, if they were given.
    first_release: "Bench | None" = None
    skipped: list[str] = field(default_factory=list)

    def has(self, peer: str) -> bool:
        if peer in PEERS and peer not in self.peers:
            return False
        reason = self.programs.why_missing(peer)
        if reason and peer not in self.skipped:
            self.skipped.append(peer)
            say(f"skipping {peer}: {reason}")
        return reason is None

    def best_mode(self, name: str, modes: Sequence[str], score: Callable[[str], float]) -> str:
        """The one that scores highest, each being tried once."""
        if name not in self.modes:
            scores = {}
            for mode in modes:
                settle()
                scores[mode] = score(mode)
                say(f"  {name}, {mode}: {abs(scores[mode]):.4g}")
            self.modes[name] = max(modes, key=scores.__getitem__)
        return self.modes[name]

    def share(self, divisor: int) -> int:
        """Of the records, for a slow peer or a search for its best mode."""
        return max(1000, self.records // divisor)

    def duration(self, share: float = 1) -> str:
        return f"{max(1, round(self.seconds * share * 1000))}ms"


def as_baseline(trial: Trial) -> Trial:
    return lambda: {BASELINE + name: value for name, value in trial().items()}


@dataclass(frozen=True)
class Experiment:
    name: str
    # Makes the files that the rounds share, and returns the trials of one round.
    prepare: Callable[[Bench], list[Trial]]
    rows: Sequence[Row]
    grids: Sequence[Grid] = ()
    # What a reader of the figures has to know.
    note: str = ""

    def run(self, bench: Bench, baseline: Bench | None, round_count: int) -> list[Measures]:
        trials = self.prepare(bench)
        if baseline:
            trials += map(as_baseline, self.prepare(baseline))
        rounds = []
        for _ in range(round_count):
            measures: Measures = {}
            for trial in trials:
                settle()
                measures |= trial()
            rounds.append(measures)
            if measures:
                say("  " + ", ".join(f"{name} {measures[name]:.5g}" for name in sorted(measures)))
            trials.reverse()  # Neither side always goes first.
        return rounds
