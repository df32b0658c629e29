"""Graphs and batches as short tables, for terminals and notebooks."""

from html import escape

from graphfeed.graph.sets import Rows

Tables = list[tuple[str, str, Rows]]


def _lines(tables: Tables) -> list[tuple[str, str, str, str]]:
    lines = []
    for kind, title, rows in tables:
        columns = [
            f"{name}: {text}" + " (time)" * (name == rows.time)
            for name, text in rows.describe().items()
        ]
        lines.append((kind, title, f"{rows.size:,}", ", ".join(columns)))
    return lines


def as_text(title: str, tables: Tables) -> str:
    """A line a set: its kind, name, rows and columns."""
    lines = _lines(tables)
    kinds, names, sizes = (max((len(line[at]) for line in lines), default=0) for at in range(3))
    body = [
        f"  {kind:<{kinds}}  {name:<{names}}  {size:>{sizes}}  {columns}".rstrip()
        for kind, name, size, columns in lines
    ]
    return "\n".join([title, *body])


def as_html(title: str, tables: Tables) -> str:
    """The same table in HTML."""

    def row(tag: str, cells: tuple[str, ...]) -> str:
        sides = ("left", "left", "right", "left")
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
        )

    head = row("th", ("", "set", "rows", "columns"))
    body = "".join(row("td", line) for line in _lines(tables))
    return f"<table><caption>{escape(title)}</caption>{head}{body}</table>"
