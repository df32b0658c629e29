"""Graphs and batches as short tables, for terminals and notebooks."""

from html import escape
from typing import NamedTuple

from graphfeed.graph.rows import Rows

HEADINGS = ("", "set", "rows", "columns")
ALIGNMENTS = ("left", "left", "right", "left")


class Line(NamedTuple):
    """One of a graph's tables."""

    kind: str
    title: str
    rows: Rows

    def cells(self) -> tuple[str, str, str, str]:
        """Its text under each of the `HEADINGS`."""
        columns = [
            f"{name}: {text} (time)" if name == self.rows.time else f"{name}: {text}"
            for name, text in self.rows.describe().items()
        ]
        return self.kind, self.title, f"{self.rows.size:,}", ", ".join(columns)


def as_text(title: str, lines: list[Line]) -> str:
    """A line a set: its kind, name, rows and columns."""
    table = [line.cells() for line in lines]
    kinds, names, sizes = (max((len(cells[at]) for cells in table), default=0) for at in range(3))
    body = [
        f"  {kind:<{kinds}}  {name:<{names}}  {size:>{sizes}}  {columns}".rstrip()
        for kind, name, size, columns in table
    ]
    return "\n".join([title, *body])


def as_html(title: str, lines: list[Line]) -> str:
    """The same table in HTML."""
    head = _html_row("th", HEADINGS)
    body = "".join(_html_row("td", line.cells()) for line in lines)
    return f"<table><caption>{escape(title)}</caption>{head}{body}</table>"


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    parts = [
        f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
        for side, cell in zip(ALIGNMENTS, cells, strict=True)
    ]
    return f"<tr>{''.join(parts)}</tr>"
