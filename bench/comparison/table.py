"""From raw results to Markdown."""
import math
import statistics
from collections.abc import Sequence

from .experiment import Experiment, Measures, Row
from .programs import Json

MISSED = "**missed**"


def readable(value: float) -> str:
    """Three significant digits, or all that are before the point."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def cells_of(row: Row, rounds: Sequence[Measures]) -> list[str]:
    def median(name: str) -> str:
        values = [measures[name] for measures in rounds if name in measures]
        return f"{readable(statistics.median(values))} {row.unit}" if values else "-"

    ratios = [measures[row.ours] / measures[row.theirs] for measures in rounds
              if row.ours in measures and measures.get(row.theirs)]
    cells = [row.work, median(row.ours), row.against, median(row.theirs), "skipped"]
    met = None
    if ratios:
        ratio = statistics.median(ratios)
        cells[-1] = f"{readable(ratio)} ({readable(min(ratios))} to {readable(max(ratios))})"
        met = (row.at_least or 0) <= ratio <= (row.at_most or math.inf)
    if row.at_least is None and row.at_most is None:
        return cells
    target = f"≥ {row.at_least:g}" if row.at_least else f"≤ {row.at_most:g}"
    return cells + [target, {None: "-", True: "met", False: MISSED}[met]]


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
            parts.append("\n".join(map(line, [headings[:width], ["---"] * width, *body])))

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
