"""What users say of their tables."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Literal, Self, TypeAlias, get_args

from graphfeed.arrays.checks import as_flag, as_int, one_of
from graphfeed.arrays.times import UNITS, TimeUnit
from graphfeed.tables.column_names import (
    KeyName,
    Name,
    as_key_name,
    as_name,
    default_name,
    names_in,
)
from graphfeed.tables.field_spec import Field, as_field
from graphfeed.tables.mappings import from_mapping

LONGEST_LINE = 1 << 22  # bytes, in a text file
DecimalMark: TypeAlias = Literal[".", ","]
BadRows: TypeAlias = Literal["error", "drop"]
MissingTime: TypeAlias = Literal["error", "always", "never"]


@dataclass(frozen=True)
class Table:
    """A table, and the columns to take from it.

    Args:
        source: A path, a URL, a glob or a list of them (CSV and its kin, Parquet, JSON Lines, a
            spreadsheet, a Delta Lake folder), a pandas, Polars or Arrow frame, or a dict of arrays.
        columns: A list of columns, or `{name: field}`, where a field is a `Field`, its arguments as
            a dict, a kind, a dtype, a position, or a list to stack. The default is all the others.
        sep: The separator in a text file, or `"whitespace"`. The default is to detect it.
        quote: The character that quotes a cell, or `""` for none. The default is `"`.
        skip: Lines to pass over at the top of a text file or a sheet.
        comment: What the lines that are comments start with.
        decimal: `"."` or `","`. The default is the one that fits the cells.
        encoding: Of a text file.
        sheet: The name of the sheet to read, if a spreadsheet has several.
    """

    source: Any = None
    _: KW_ONLY
    columns: Any = None
    sep: str | None = None
    quote: str | None = None
    skip: int = 0
    comment: str | None = None
    decimal: DecimalMark | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def __post_init__(self) -> None:
        given = self.columns
        if isinstance(given, list | tuple):
            given = {default_name(name): Field(name) for name in given}
        if given is not None:
            if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
                raise TypeError(f"columns is {given!r}; give a list, or {{name: field}}")
            object.__setattr__(self, "columns", {n: as_field(n, f) for n, f in given.items()})
        as_int(self.skip, "skip")
        if self.sheet is not None:  # YAML reads the name 2024 as a number
            object.__setattr__(self, "sheet", str(self.sheet))
        if self.quote is not None and len(self.quote) > 1:
            raise ValueError(f"quote is {self.quote!r}; give one character, or '' for none")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding is {self.encoding!r}; give one such as 'cp1252'") from None
        if self.decimal is not None:
            one_of(self.decimal, get_args(DecimalMark), "decimal")
        if self.sep == "\\t":  # as a shell or YAML passes it on
            object.__setattr__(self, "sep", "\t")
        if self.sep not in (None, "whitespace") and not 0 < len(str(self.sep).encode()) <= 4:
            raise ValueError(f"sep is {self.sep!r}; give one to four characters, or 'whitespace'")

    def roles(self) -> list[Name]:
        """The columns that give the set its structure, and so are not among its default columns."""
        return []

    def with_files(self, locate: Callable[[Any], Any]) -> Self:
        """The table with `locate` applied to its source, and to each column's own file."""

        def located(field: Field) -> Field:
            return field if field.file is None else replace(field, file=locate(field.file))

        changes: dict[str, Any] = {"source": None if self.source is None else locate(self.source)}
        if self.columns is not None:
            changes["columns"] = {name: located(field) for name, field in self.columns.items()}
        if isinstance(time := getattr(self, "time", None), Field):
            changes["time"] = located(time)
        return replace(self, **changes)


@dataclass(frozen=True)
class SetTable(Table):
    """What node and edge tables share."""

    _: KW_ONLY
    time: Name | Field | None = None
    time_unit: TimeUnit | None = None
    null: str | Sequence[str] | None = None
    size: int | None = None
    sizes: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.time, Mapping):
            object.__setattr__(self, "time", from_mapping(Field, self.time, "time"))
        elif self.time is not None and not isinstance(self.time, Field):
            as_name(self.time, "time")
        if self.time_unit is not None:
            one_of(self.time_unit, UNITS, "time_unit")
            if self.time is None:
                raise ValueError("time_unit is the unit of the time column; give time= too")
        if self.null is not None:
            object.__setattr__(self, "null", _as_null_words(self.null))

    def time_field(self) -> tuple[str, Field] | None:
        """The time column's name in the graph, and how to make it."""
        if self.time is None:
            return None
        field = as_field("time", self.time if isinstance(self.time, Field) else Field(self.time))
        name = field.source if isinstance(field.source, str) else "time"
        field = (self.columns or {}).get(name, field) if self.time == name else field
        return name, replace(field, kind="time", dtype=None, unit=field.unit or self.time_unit)


def _as_null_words(given: Any) -> tuple[str, ...]:
    words = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(word, str) or type(word) is int for word in words):
        raise TypeError(f"null is {given!r}; give a string such as 'NULL', or a list of strings")
    return tuple(map(str, words))


@dataclass(frozen=True)
class NodeTable(SetTable):
    """A table with a row per node. It takes the arguments of `Table` too.

    Args:
        source: As for `Table`. It may be None if `size` or `sizes` is given.
        key: The column that names each node, or a list of them. Without one, edges give row
            numbers.
        links: Foreign keys, as `{column: node set}`. Each makes the edge set `"<set>_<column>"`
            and its reverse `"rev_<set>_<column>"`. A tuple of columns names a key of several, and
            `(node set, column)` names other columns than that set's key.
        join: Further tables with at most one row for each node, whose columns the set gets too.
            Each is a `NodeTable`, or a source that has the same key columns.
        set_column: A column whose values name the node sets that the rows are split into.
        time: The column that says when each node came to be.
        time_unit: The `unit` of that column, if it holds numbers that stand for datetimes.
        missing_time: What a gap in that column means: `"error"`, `"always"` for a node that every
            example may see, or `"never"` for one that none may.
        inherit_time: Whether a table without a time takes the latest one of the rows that its
            links lead to. By default it does, and it is an error if it has dates of its own.
        null: The cells that mean "no key": in `key` they stop the build, and in a link they give
            no edge, as an empty cell does. With `[]`, even `NULL` is a key.
        bad_rows: `"error"`, or `"drop"` to leave out, and report, each link and each joined row
            that names an unknown key. The node itself stays, but if it would have taken its time
            by that link, no example sees it.
        size: The number of nodes. A source with another number of rows is an error.
        sizes: Nodes per component.
    """

    key: Any = None
    _: KW_ONLY
    links: Mapping[Any, Any] | None = None
    join: Any = ()
    set_column: Name | None = None
    missing_time: MissingTime = "error"
    inherit_time: bool | None = None
    bad_rows: BadRows = "error"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key is not None:
            object.__setattr__(self, "key", as_key_name(self.key, "key"))
        if self.links is not None:
            object.__setattr__(self, "links", _as_links(self.links))
        joined = self.join if isinstance(self.join, list | tuple) else [self.join]
        object.__setattr__(self, "join", tuple(map(self._as_joined, joined)))
        has_size = self.size is not None or self.sizes is not None
        if self.source is None and (self.roles() or not has_size):
            raise ValueError("a node table needs a source; or no key, and a size")
        timed = [table for table in (self, *self.join) if table.time is not None]
        if len(timed) > 1:
            raise ValueError("a node set has one time; give time= to only one of its tables")
        one_of(self.missing_time, get_args(MissingTime), "missing_time")
        if self.missing_time != "error" and not timed:
            raise ValueError("missing_time is for gaps in the time column; give time= too")
        if self.inherit_time is not None:
            object.__setattr__(self, "inherit_time", as_flag(self.inherit_time, "inherit_time"))
        one_of(self.bad_rows, get_args(BadRows), "bad_rows")
        if self.set_column is not None:
            as_name(self.set_column, "set_column")
            if self.join or self.sizes is not None:
                raise ValueError("set_column splits the rows, so it excludes join and sizes")

    def _as_joined(self, given: Any) -> "NodeTable":
        if type(given) is Table:
            given = NodeTable(**{field.name: getattr(given, field.name) for field in fields(Table)})
        table = given if isinstance(given, NodeTable) else NodeTable(given)
        if self.key is None:
            raise ValueError("join brings columns by key; give key= too")
        if table.links or table.join or table.set_column or table.missing_time != "error":
            raise ValueError(
                "a joined table only brings columns; give links, join, set_column and missing_time "
                "to the table that it is joined to"
            )
        return replace(table, key=self.key if table.key is None else table.key)

    def roles(self) -> list[Name]:
        """The key, the links, and the column of sets."""
        keys = [self.key, *(self.links or ()), self.set_column]
        return [name for key in keys if key is not None for name in names_in(key)]

    def with_files(self, locate: Callable[[Any], Any]) -> Self:
        """As for any table, and the joined tables too."""
        joined = [table.with_files(locate) for table in self.join]
        return replace(super().with_files(locate), join=joined)


def may_be_searched_for_dates(table: Table) -> bool:
    """Whether it may inherit a time unasked. All of its columns are then looked over first."""
    if not isinstance(table, NodeTable) or not table.links:
        return False
    return table.time is None and table.inherit_time is None


def _as_links(given: Any) -> dict[KeyName, str | tuple[str, KeyName]]:
    if not isinstance(given, Mapping):
        raise TypeError(f"links is {given!r}; give {{column: node set}}")
    links: dict[KeyName, str | tuple[str, KeyName]] = {}
    for columns, target in given.items():
        pair = tuple(target) if isinstance(target, list | tuple) else (target, None)
        if len(pair) != 2 or not isinstance(pair[0], str):
            raise TypeError(
                f"the link {columns!r} leads to {target!r}; give a node set's name, or "
                "(node set, column)"
            )
        name = as_key_name(columns, "a link")
        links[name] = pair[0] if pair[1] is None else (pair[0], as_key_name(pair[1], "a link"))
    return links


@dataclass(frozen=True)
class EdgeTable(SetTable):
    """A table with a row per edge. It takes the arguments of `Table` too.

    Args:
        source: As for `Table`.
        src: `(node set, column)`, with a list of columns for a key of several. A column alone is
            for the node set `"node"`.
        dst: Likewise.
        time: The column that says when each edge came to be.
        time_unit: The `unit` of that column, if it holds numbers that stand for datetimes.
        null: A string, or several, that mean "no key", such as `"NULL"`, or `""` for an empty
            cell. A row with such an end is no edge. With `[]`, even `NULL` is a key.
        reverse: A name for the mirrored edge set. With `relation`, a pattern such as `"rev_{}"`.
        undirected: Whether each row is usable both ways.
        relation: A column whose values name the edge sets that the rows are split into.
        src_set_column: A column whose values name each row's source node set. `src` is then a
            column alone, and each edge set is called `"<source set>_<name>_<destination set>"`.
        dst_set_column: Likewise.
        dst_sep: What separates several keys in a `dst` cell, each of which gets an edge.
        bad_rows: `"error"`, or `"drop"` to leave out, and report, each row with an unknown or empty
            key, an empty time or a cell that does not parse.
        first_id: The number of a node set's first row, where it has no keys.
        size: The number of rows that the table must have.
        sizes: Edges per component. Row numbers then count within each component.
    """

    src: Any = None
    dst: Any = None
    _: KW_ONLY
    reverse: str | None = None
    undirected: bool = False
    relation: Name | None = None
    src_set_column: Name | None = None
    dst_set_column: Name | None = None
    dst_sep: str | None = None
    bad_rows: BadRows = "error"
    first_id: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.source is None:
            raise ValueError("an edge table needs a source")
        for end in ("src", "dst"):
            given = getattr(self, end)
            pair = tuple(given) if isinstance(given, list | tuple) else ("node", given)
            if len(pair) != 2 or not isinstance(pair[0], str) or pair[1] is None:
                raise ValueError(f"{end} is {given!r}; give (node set, column)")
            object.__setattr__(self, end, (pair[0], as_key_name(pair[1], end)))
            if (column := getattr(self, f"{end}_set_column")) is not None:
                as_name(column, f"{end}_set_column")
                if pair[0] != "node":
                    raise ValueError(f"{end}_set_column names the sets; give {end} a column alone")
        if self.dst_sep is not None and isinstance(self.dst[1], tuple):
            raise ValueError("dst_sep is for one column of keys, and dst has several")
        as_flag(self.undirected, "undirected")
        as_int(self.first_id, "first_id")
        one_of(self.bad_rows, get_args(BadRows), "bad_rows")
        if self.relation is not None:
            as_name(self.relation, "relation")
        if self.splits and self.reverse is not None and "{}" not in self.reverse:
            option = "a set column" if self.relation is None else "relation"
            raise ValueError(f"with {option}, reverse must be a pattern such as 'rev_{{}}'")
        leaves_rows_out = self.splits or self.bad_rows == "drop" or self.null
        if self.sizes is not None and leaves_rows_out:
            raise ValueError(
                "sizes counts every row, so it excludes relation, null and bad_rows='drop'"
            )

    @property
    def splits(self) -> list[Name]:
        """The columns that split the rows into several edge sets."""
        names = self.src_set_column, self.relation, self.dst_set_column
        return [name for name in names if name is not None]

    def roles(self) -> list[Name]:
        """The two ends, the relation, and the columns of sets."""
        return [*names_in(self.src[1]), *names_in(self.dst[1]), *self.splits]


class MultigraphTable(EdgeTable):
    """An edge table in which, if it is undirected, `1 2` and `2 1` are two edges.

    An undirected edge set takes two such rows for each other's mirror. So each row is turned to
    start at the node with the lower row number.
    """


class DroppedEdgesWarning(UserWarning):
    """`bad_rows="drop"` left `count` rows of `table` out, for these `reasons`."""

    def __init__(self, table: str, count: int, reasons: list[str]) -> None:
        super().__init__(table, count, reasons)
        self.table = table
        self.count = count
        self.reasons = reasons

    def __str__(self) -> str:
        return f"dropped {self.count:,} rows of {self.table!r}: {'; '.join(self.reasons)}"
