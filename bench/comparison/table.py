"""From raw results to Markdown."""
import math
import statistics
from collections.abc import Sequence

from .experiment import BASELINE, Experiment, Grid, Measures, Row
from .programs import Json

MISSED = "**missed**"
WORSE = "**worse**"
LESS_IS_BETTER = ("ms", "µs", "ns", "KB", "MB")
# With fewer, the ranges of two equal builds are too often apart by chance.
MIN_ROUNDS_TO_JUDGE = 4


def readable(value: float) -> str:
    """Three significant digits, or all that are before the point."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def markdown(headings: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    return "\n".join(map(line, [headings, ["---"] * len(headings), *body]))


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, with the lowest and highest."""
    median = f"{readable(statistics.median(values))} {unit}".strip()
    return f"{median} ({readable(min(values))} to {readable(max(values))})"


def median_of(name: str, rounds: Sequence[Measures], unit: str = "") -> str:
    values = [measures[name] for measures in rounds if name in measures]
    return f"{readable(statistics.median(values))} {unit}".strip() if values else "-"


def grid_of(grid: Grid, rounds: Sequence[Measures]) -> str:
    return markdown([grid.title, *grid.columns.values()],
                    [[label, *(median_of(f"{column} {row}", rounds) for column in grid.columns)]
                     for row, label in grid.rows.items()])


def cells_of(row: Row, rounds: Sequence[Measures]) -> list[str]:
    ratios = [measures[row.ours] / measures[row.theirs] for measures in rounds
              if row.ours in measures and measures.get(row.theirs)]
    cells = [row.work, median_of(row.ours, rounds, row.unit), row.against,
             median_of(row.theirs, rounds, row.unit), "skipped"]
    met = None
    if ratios:
        ratio = statistics.median(ratios)
        cells[-1] = spread(ratios)
        met = (row.at_least or 0) <= ratio <= (row.at_most or math.inf)
    if row.at_least is None and row.at_most is None:
        return cells
    target = f"≥ {row.at_least:g}" if row.at_least else f"≤ {row.at_most:g}"
    return cells + [target, {None: "-", True: "met", False: MISSED}[met]]


def verdict(ours: Sequence[float], theirs: Sequence[float], unit: str) -> str:
    """A difference is beyond the noise if every round of one build beats every round of the
    other."""
    if len(ours) < MIN_ROUNDS_TO_JUDGE:
        return "-"
    higher, lower = min(ours) > max(theirs), max(ours) < min(theirs)
    if not higher and not lower:
        return "within noise"
    return "better" if lower == (unit in LESS_IS_BETTER) else WORSE


def baseline_cells(experiment: Experiment, rounds: Sequence[Measures]) -> list[list[str]]:
    """A row for each figure that both builds have, whichever side of a ratio it is on."""
    labels = {row.theirs: (f"{row.work}, with {row.against} instead", row.unit)
              for row in experiment.rows}
    labels |= {row.ours: (row.work, row.unit) for row in experiment.rows}
    body = []
    for name in dict.fromkeys(name for row in experiment.rows for name in (row.ours, row.theirs)):
        if not all(name in measures and measures.get(BASELINE + name) for measures in rounds):
            continue
        work, unit = labels[name]
        ours = [measures[name] for measures in rounds]
        theirs = [measures[BASELINE + name] for measures in rounds]
        body.append([work, spread(ours, unit), spread(theirs, unit),
                     spread([one / other for one, other in zip(ours, theirs)]),
                     verdict(ours, theirs, unit)])
    return body


def method_of(result: Json) -> str:
    hardware = result["hardware"]
    drive = ", ".join(filter(None, (hardware[key] for key in ("device", "device_model",
                                                              "write_cache"))))
    return (f"{hardware['cpus']} CPUs of {hardware['cpu']} ({hardware['simd']}), "
            f"{hardware['memory_bytes'] / 2**30:.0f} GiB, Linux {hardware['kernel']}, "
            f"{hardware['file_system']} on {drive or 'no drive'}, {hardware['io_backend']}; "
            f"`--rounds {len(result['rounds'])} --records {result['records']} "
            f"--seconds {result['seconds']:g}`")


def render(experiments: Sequence[Experiment], results: dict[str, Json]) -> str:
    measured = [each for each in experiments if each.name in results]
    rows = [cells_of(row, results[each.name]["rounds"]) for each in measured for row in each.rows]
    headings = ["work", "Sluice", "against", "its figure", "ratio (range)", "target", "result"]
    parts = []
    for width in (len(headings), len(headings) - 2):
        if body := [cells for cells in rows if len(cells) == width]:
            parts.append(markdown(headings[:width], body))
    parts += [grid_of(grid, results[each.name]["rounds"])
              for each in measured for grid in each.grids]
    parts += [each.note for each in measured if each.note]
    if body := [cells for each in measured
                for cells in baseline_cells(each, results[each.name]["rounds"])]:
        parts.append(markdown(
            ["work", "Sluice (range)", "the baseline (range)", "ratio (range)", "result"], body))

    methods: dict[str, list[str]] = {}
    for each in measured:
        methods.setdefault(method_of(results[each.name]), []).append(each.name)
    notes = ["Each ratio is Sluice's figure over the other's in the same round: the median, with "
             "the lowest and highest."]
    notes += [f"Measured on {method}" + (f" ({', '.join(names)})." if len(methods) > 1 else ".")
              for method, names in methods.items()]
    versions = sorted({f"{peer} {version}" for each in measured
                       for peer, version in results[each.name]["versions"].items()})
    if versions:
        notes.append(f"Peers: {', '.join(versions)}.")
    return "\n\n".join([*parts, "\n".join(notes)])
