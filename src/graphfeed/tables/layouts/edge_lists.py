"""Graphs in one file: SNAP edge lists and Matrix Market."""

from pathlib import Path
from typing import Any

from graphfeed.graph.graph import Graph
from graphfeed.tables.build import from_tables
from graphfeed.tables.layouts.files import PathLike
from graphfeed.tables.specs import EdgeTable, Field, NodeTable


def read_snap(path: PathLike, *, undirected: bool = False, **options: Any) -> Graph:
    """A SNAP edge list: two ids a line, and `#` comments. The ids become keys, as written.

    Further columns are kept as `column2` and so on. The options are those of `from_tables`.
    """
    sep = None if ".csv" in Path(path).suffixes else "whitespace"
    edges = EdgeTable(path, 0, 1, sep=sep, comment="#", undirected=undirected)
    return from_tables(edges={"edge": edges}, **options)


def read_matrix_market(path: PathLike, **options: Any) -> Graph:
    """A Matrix Market coordinate file. Entry `(i, j)` is an edge from `i` to `j`, as `weight`.

    A symmetric matrix is undirected, and one that is not square has the node sets `"row"` and
    `"column"`. The options are those of `from_tables`.
    """
    from graphfeed.tables.delimited import open_text

    with open_text(Path(path)) as text:
        banner = text.readline().lower().split()
        lines = ((at, line) for at, line in enumerate(text, 2) if line.strip()[:1] not in "%")
        skip, shape = next(lines, (0, ""))
    match banner, shape.split():
        case (
            [
                "%%matrixmarket",
                "matrix",
                "coordinate",
                "real" | "double" | "integer" | "pattern" as kind,
                "general" | "symmetric" as symmetry,
            ],
            [rows, columns, entries],
        ) if (rows + columns + entries).isdecimal():
            pass
        case _:
            raise ValueError(
                f"{path} starts with {' '.join(banner)[:100]!r} and the sizes "
                f"{shape.strip()[:100]!r}; "
                "graphfeed reads '%%MatrixMarket matrix coordinate', real, integer or pattern, "
                "general or symmetric, with rows, columns and entries"
            )
    ends = ("node", "node") if rows == columns else ("row", "column")
    nodes = {
        name: NodeTable(size=int(size)) for name, size in zip(ends, (rows, columns), strict=True)
    }
    weight = Field(2, dtype="int64" if kind == "integer" else "float64")
    edges = EdgeTable(
        path,
        (ends[0], 0),
        (ends[1], 1),
        columns={} if kind == "pattern" else {"weight": weight},
        sep="whitespace",
        skip=skip,
        comment="%",
        first_id=1,
        undirected=symmetry == "symmetric",
        size=int(entries),
    )
    return from_tables(nodes, {"edge": edges}, **options)
