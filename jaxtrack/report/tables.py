"""A table of strings, and its output formats. Each format escapes the cells, so that they stay text."""

import csv
import io
import re
from collections.abc import Callable
from typing import NamedTuple

from jaxtrack.protocols.metrics import METRICS
from jaxtrack.storage.files import escape_formula

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "✓": r"$\surd$", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
_LATEX |= {character: "\\" + character for character in "&%$#_{}"}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    bold: frozenset[tuple[int, int]] = frozenset()  # row and column indices


def find_best_cells(rows: list[list[str]], signs: dict[int, int]) -> frozenset[tuple[int, int]]:
    """Return the best cells, as printed, of each column in `signs`, whose sign makes a higher value better."""
    cells = set()
    for column, sign in signs.items():
        values = {index: sign * float(row[column]) for index, row in enumerate(rows) if row[column] != "n/a"}
        cells |= {(index, column) for index, value in values.items() if value == max(values.values()) and len(rows) > 1}
    return frozenset(cells)


def _format_cells(table: Table, escape: Callable[[str], str], bold_template: str) -> list[list[str]]:
    """Return the header and the rows."""
    return [
        [
            bold_template % escape(cell) if (index, column) in table.bold else escape(cell)
            for column, cell in enumerate(row)
        ]
        for index, row in enumerate([table.header, *table.rows], -1)
    ]


def format_metric(metric: str, value: float | None, signed: bool = False) -> str:
    return "n/a" if value is None else f"{value:{'+' if signed else ''}.{METRICS[metric].decimals}f}"


def as_csv(table: Table) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(escape_formula, row) for row in [table.header, *table.rows])
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def escape(cell: str) -> str:
        return re.sub(r"([\\`*_|<>&$~\[\]])", r"\\\1", " ".join(cell.split()))

    header, *rows = (f"| {' | '.join(cells)} |\n" for cells in _format_cells(table, escape, "**%s**"))
    return header + "|---" + "|---:" * (len(table.header) - 1) + "|\n" + "".join(rows)


def as_latex(table: Table) -> str:
    cells = _format_cells(table, lambda cell: cell.translate(str.maketrans(_LATEX)), r"\textbf{%s}")
    header, *rows = (" & ".join(row) + " \\\\\n" for row in cells)
    start = "\\begin{tabular}{l" + "r" * (len(table.header) - 1) + "}\n\\hline\n"
    return start + header + "\\hline\n" + "".join(rows) + "\\hline\n\\end{tabular}\n"


def as_plain(table: Table) -> str:
    """Format for a terminal, with control characters replaced."""
    rows = [
        ["".join(character if character.isprintable() else "?" for character in cell) for cell in row]
        for row in [table.header, *table.rows]
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    is_left_aligned = [index == 0 or width > 30 for index, width in enumerate(widths)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if left else cell.rjust(width) for cell, width, left in zip(row, widths, is_left_aligned)
        ).rstrip()
        for row in rows
    )
