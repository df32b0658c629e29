"""Graphs in one file: SNAP and KONECT edge lists, and Matrix Market."""

import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from graphfeed.graph.graph import Graph
from graphfeed.remote.url import PathOrUrl
from graphfeed.tables.build import from_tables
from graphfeed.tables.downloads import Downloads
from graphfeed.tables.field_spec import Field
from graphfeed.tables.layouts.edge_list_head import count_rows, read_head
from graphfeed.tables.layouts.files import opened
from graphfeed.tables.paths import files_at
from graphfeed.tables.specs import EdgeTable, MultigraphTable, NodeTable

# The format asks for two percent signs, but many published files have one.
BANNER = re.compile(
    r"%%?\s*matrixmarket\s+matrix\s+coordinate"
    r"\s+(?P<kind>real|double|integer|pattern)\s+(?P<symmetry>general|symmetric)"
)
SIZES = re.compile(r"(?P<rows>\d+)\s+(?P<columns>\d+)\s+(?P<entries>\d+)")


def read_snap(
    path: PathOrUrl, *, undirected: bool | None = None, check_count: bool = True, **options: Any
) -> Graph:
    """An edge list as SNAP and KONECT publish them: two ids a line, which become keys as written.

    Further columns are named by the header, or else `column2` and so on. KONECT's `% bip` gives
    the node sets `"left"` and `"right"`.

    Args:
        path: A text file, which may be compressed; or a glob or a folder of them.
        undirected: Whether each row is usable both ways. By default it is if a comment at the top
            says `# Undirected graph` or `% sym`.
        check_count: Whether to refuse a file with fewer rows than its comments declare.
        options: Those of `from_tables`, and the keyword arguments of `EdgeTable`.
    """
    with Downloads.for_build(options) as downloads:
        return _read_snap(Path(downloads.table(path)), undirected, check_count, options)


def _read_snap(
    path: Path, undirected: bool | None, check_count: bool, options: dict[str, Any]
) -> Graph:
    files = files_at(path.expanduser())
    keywords = [field.name for field in fields(EdgeTable) if field.kw_only]
    table = {name: options.pop(name) for name in keywords if name in options}
    encoding = EdgeTable(path, 0, 1, **table).encoding  # a wrong option is refused first
    skip = table.pop("skip", 0)
    head = read_head(files[0], encoding, skip, table.get("sep"))
    if len(files) > 1:  # the others need not start with as many comments as the first
        head = replace(head, skip=skip)
    if check_count and head.edges is not None:
        # More rows are ordinary: some files count an undirected edge once and list it twice.
        rows = sum(count_rows(file, encoding, head) for file in files)
        if rows < head.edges:
            raise ValueError(
                f"{path} declares {head.edges:,} edges but has {rows:,} rows, so it may be cut "
                "short; fetch it again, or give check_count=False to read it as it is"
            )
    src, dst = head.ends or (0, 1)
    src_set, dst_set = ("left", "right") if head.bipartite else ("node", "node")
    table["sep"] = head.sep
    table.setdefault("comment", head.comment)
    table_type = MultigraphTable if head.multigraph else EdgeTable
    edges = table_type(
        path,
        (src_set, src),
        (dst_set, dst),
        skip=head.skip,
        undirected=head.undirected if undirected is None else undirected,
        **table,
    )
    return from_tables(edges={"edge": edges}, **options)


def read_matrix_market(path: PathOrUrl, *, encoding: str = "utf-8", **options: Any) -> Graph:
    """A Matrix Market coordinate file. Entry `(i, j)` is an edge from `i` to `j`, as `weight`.

    A symmetric matrix is undirected, and one that is not square has the node sets `"row"` and
    `"column"`. The options are those of `from_tables`.
    """
    with Downloads.for_build(options) as downloads:
        return _read_matrix_market(downloads.file(path).expanduser(), encoding, options)


def _read_matrix_market(path: Path, encoding: str, options: dict[str, Any]) -> Graph:
    first_line, size_line, skip = "", "", 0
    with opened(path, encoding) as text:
        for line in map(str.strip, text):
            skip += 1
            if not first_line:
                first_line = line
            elif line and not line.startswith("%"):
                size_line = line
                break
    banner, sizes = BANNER.fullmatch(first_line.lower()), SIZES.fullmatch(size_line)
    if banner is None or sizes is None:
        raise ValueError(
            f"{path} starts with {first_line[:100]!r} and the sizes {size_line[:100]!r}; "
            "graphfeed reads '%%MatrixMarket matrix coordinate', real, integer or pattern, "
            "general or symmetric, with rows, columns and entries"
        )
    rows, columns = int(sizes["rows"]), int(sizes["columns"])
    src_set, dst_set = ("node", "node") if rows == columns else ("row", "column")
    weight = Field(2, dtype="int64" if banner["kind"] == "integer" else "float64")
    edges = EdgeTable(
        path,
        (src_set, 0),
        (dst_set, 1),
        columns={} if banner["kind"] == "pattern" else {"weight": weight},
        sep="whitespace",
        skip=skip,
        comment="%",
        encoding=encoding,
        first_id=1,
        undirected=banner["symmetry"] == "symmetric",
        size=int(sizes["entries"]),
    )
    nodes = {src_set: NodeTable(size=rows), dst_set: NodeTable(size=columns)}
    return from_tables(nodes, {"edge": edges}, **options)
