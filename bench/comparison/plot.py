#!/usr/bin/env python3
"""Draws the README's plot from Markdown tables with the rows that bench/peers prints:

    bench/comparison/plot.py <docs/reference/performance.md >docs/throughput.svg
"""
import sys
from html import escape
from typing import NamedTuple


class Panel(NamedTuple):
    title: str
    work: str  # The first cell of its rows.
    peers: dict[str, str]  # From a row's third cell to its bar's label.


class Bar(NamedTuple):
    label: str
    figure: str  # As in the table, such as "4,106 MB/s".

    def value(self) -> float:
        return float(self.figure.split()[0].replace(",", ""))

    def caption(self) -> str:
        return self.figure.replace(" M/s", " M records/s")


PANELS = [
    Panel("Durable append, 1 KiB records", "append, 1 KiB",
          {"fio's durable sequential write": "The disk (fio)", "RocksDB with sync": "RocksDB"}),
    Panel("Durable append, 100 B records", "append, 100 B",
          {"Osiris by sub-entry": "Osiris, batches", "Osiris by message": "Osiris, messages"}),
    Panel("Cold replay of everything", "cold replay",
          {"fio's sequential read": "The disk (fio)", "Osiris with its CRC check": "Osiris"}),
    Panel("Cold search for one tag in 100",
          "cold replay of one tag in 100: records searched", {"Osiris": "Osiris"}),
]
SLUICE = "Sluice"
COLUMNS = 2
MARGIN_PX, PANEL_WIDTH_PX, PANEL_HEIGHT_PX = 20, 440, 124
LABEL_WIDTH_PX, LONGEST_BAR_PX, ROW_HEIGHT_PX = 130, 180, 26


def bars_of(panel: Panel, rows: list[list[str]]) -> list[Bar]:
    found = {row[2]: row for row in rows if len(row) >= 4 and row[0] == panel.work}
    for peer in panel.peers:
        if peer not in found or not all(found[peer][cell][:1].isdigit() for cell in (1, 3)):
            sys.exit(f'the input has no figures for "{panel.work}" against "{peer}"')
    ours = Bar(SLUICE, found[next(iter(panel.peers))][1])
    return [ours, *(Bar(label, found[peer][3]) for peer, label in panel.peers.items())]


def draw(panel: Panel, bars: list[Bar], left_px: int, top_px: int) -> list[str]:
    shapes = [f'<text x="{left_px}" y="{top_px + 14}" font-weight="bold">'
              f'{escape(panel.title)}</text>']
    highest = max(bar.value() for bar in bars)
    x = left_px + LABEL_WIDTH_PX
    for place, bar in enumerate(bars, start=1):
        y = top_px + place * ROW_HEIGHT_PX
        width = round(LONGEST_BAR_PX * bar.value() / highest)
        color = "#0969da" if bar.label == SLUICE else "#afb8c1"
        shapes += [f'<text x="{left_px}" y="{y + 14}">{escape(bar.label)}</text>',
                   f'<rect x="{x}" y="{y}" width="{width}" height="19" fill="{color}"/>',
                   f'<text x="{x + width + 6}" y="{y + 14}">{escape(bar.caption())}</text>']
    return shapes


def main() -> None:
    rows = [[cell.strip() for cell in line.strip().strip("|").split("|")]
            for line in sys.stdin if line.startswith("|")]
    width = 2 * MARGIN_PX + COLUMNS * PANEL_WIDTH_PX
    height = MARGIN_PX + len(PANELS) // COLUMNS * PANEL_HEIGHT_PX
    # Its own background keeps the text readable on a dark page.
    shapes = [f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>']
    for place, panel in enumerate(PANELS):
        row, column = divmod(place, COLUMNS)
        shapes += draw(panel, bars_of(panel, rows), MARGIN_PX + column * PANEL_WIDTH_PX,
                       MARGIN_PX + row * PANEL_HEIGHT_PX)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
          f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">',
          *shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
