"""Find the dates that a table has of its own. A time from its links would pass over them."""

import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.arrays.checks import listed
from graphfeed.tables.cells import plain, plain_type
from graphfeed.tables.column_names import Name, names_in
from graphfeed.tables.readings import time_readings, whole_numbers, without_missing
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import NodeTable

UNIX_SECONDS = 10**9, 22 * 10**8  # 2001 to 2039
WRITTEN_DATE = r"^((\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d.*)?)?$"
LOOKED_AT = 1000  # rows of a table that is not in memory


def holds_times(column: pa.ChunkedArray, is_key: bool) -> bool:
    """Whether the values are all written dates, or all Unix times."""
    if column.null_count == len(column):
        return False
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        matches = (pc.match_substring_regex(chunk, WRITTEN_DATE) for chunk in column.chunks)
        if not all(pc.all(each, min_count=0).as_py() for each in matches):
            return False
        return bool(pc.max(column).as_py())  # not only empty text
    if is_key or not (pa.types.is_integer(column.type) or pa.types.is_float64(column.type)):
        return False
    bounds = pc.min_max(column).as_py()
    first, last = UNIX_SECONDS
    scales = (1, 10**3, 10**6, 10**9)
    return any(first * each <= bounds["min"] <= bounds["max"] < last * each for each in scales)


def refuse_own_dates(name: str, table: NodeTable, source: Source) -> None:
    """Stop if a table that would inherit a time has dates, other than those in its links."""
    links = [column for link in table.links or () for column in names_in(link)]
    keys = [] if table.key is None else names_in(table.key)
    fields = (table.columns or {}).values()
    declared = {column for field in fields if field.kind == "time" for column in field.sources}
    columns = _columns_but(source, links)
    with source.reading_in_groups(columns):
        dates = [
            column
            for column in columns
            if column in declared or _has_dates(source, column, column in keys)
        ]
    if dates:
        raise ValueError(
            f"{name!r} has dates in {listed(dates)} and no time, so its rows would be seen as "
            "early as those that it links to. Give time= the column that says when a row came to "
            "be; or inherit_time=True if it is as old as those rows, or False if it holds at all "
            "times"
        )


def _columns_but(source: Source, left_out: list[Name]) -> list[Name]:
    """The other columns that each of a table's files has once."""
    first = source.parts[0]
    names: list[Name] = list(range(min(len(part.types) for part in source.parts)))
    if first.names is not None:
        names = [
            name
            for name in first.names
            if all(len(part.positions_like(name)) == 1 for part in source.parts)
        ]
    taken = set(map(first.position, left_out))
    return [name for name in names if first.position(name) not in taken]


def _has_dates(source: Source, column: Name, is_key: bool) -> bool:
    """Its type tells, or else its first values."""
    kinds = map(plain_type, source.types(column))
    if any(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in kinds):
        return True
    for chunk in source.chunks([column]):
        cells = plain(chunk.cells[0])
        is_text = pa.types.is_large_string(cells.type)
        cells = (without_missing(cells) if is_text else cells).drop_null()[:LOOKED_AT]
        if not len(cells):
            continue
        if is_text and any(each.fits(cells) for each in time_readings(source.workspace)):
            return True
        if is_text and chunk.from_text_file and not (numbers := whole_numbers(cells)).null_count:
            cells = numbers
        return holds_times(pa.chunked_array([cells]), is_key)
    return False
