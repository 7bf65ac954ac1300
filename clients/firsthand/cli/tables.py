"""Rows of text, for a terminal or a spreadsheet."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from firsthand.cli.output import one_line, say

_WIDEST = 40


def print_table(
    columns: Sequence[str], rows: Sequence[Sequence[str]], colours: Sequence[str | None] = ()
) -> None:
    """In aligned columns, with a dash for an empty cell."""
    heading = [column.upper().replace("_", " ") for column in columns]
    cells = [[one_line(cell) or "-" for cell in row] for row in rows]
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(heading, *cells, strict=True)]

    def line(row: Sequence[str]) -> str:
        return "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()

    say(line(heading), bold=True)
    for row, colour in zip_longest(cells, colours):
        say(line(row), colour=colour)


def print_tsv(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """With a heading, and no cell that a spreadsheet would take for a formula."""
    from firsthand_reconciler.report.tsv import tsv_row

    for row in (columns, *rows):
        say(tsv_row(row))
