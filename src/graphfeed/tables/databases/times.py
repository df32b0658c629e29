"""Stop where a table's own times would be passed over, since its later rows would leak."""

import warnings
from collections.abc import Mapping

import pyarrow as pa

from graphfeed.arrays.checks import listed
from graphfeed.tables.databases.catalog import CatalogTable, TableName
from graphfeed.tables.databases.choices import INHERIT, ChosenTable
from graphfeed.tables.link_times import reached
from graphfeed.tables.own_dates import holds_times


def check_times(
    chosen: Mapping[str, ChosenTable], cells: Mapping[str, pa.Table], catalog: list[CatalogTable]
) -> None:
    """In a graph with times, look at each table whose time the user has not settled."""
    if all(table.time is None for table in chosen.values()):
        return
    by_place = {table.name: table for table in catalog}
    has_manifest = any(table.time for table in catalog)  # which says that the others have none
    faults = []
    for name, table in chosen.items():
        if table.time is None and "time" in table.fields and _inherits_a_time(table, chosen):
            faults.append(
                f"{name!r} takes a time from other tables, and has a column 'time' already; name "
                "that in time=, leave it out with exclude=, or rename it in columns="
            )
            continue
        if table.time_is_settled:
            continue
        others = f"or None if its rows hold at all times, as in time={{{name!r}: None}}"
        if dated := _dated_parents(table, by_place, has_manifest):
            faults.append(
                f"{name!r} has no time, and points at {listed(dated)}, which has dates and is "
                f"left out. Add that to tables=, or give {name!r} a time, {others}"
            )
        dates = [] if has_manifest else _date_columns(table, cells[name])
        if not dates:
            continue
        fault = f"{name!r} has times in {listed(dates)}, and time= does not name it"
        mend = "Give the column that says when a row came to be"
        if _inherits_a_time(table, chosen):
            faults.append(
                f"{fault}, so its rows would be seen as early as those that they point at. "
                f"{mend}, {INHERIT!r} if that is right, {others}"
            )
        elif not any(_stays_a_date(table, column, cells[name]) for column in dates):
            faults.append(f"{fault}, so later rows would be seen. {mend}, {others}")
        elif children := [other for other in chosen if name in _parents(chosen[other]) - {other}]:
            # A task refuses this set, for its datetimes. It cannot tell of those that point at it.
            message = f"{fault}, so {listed(children)} takes no time from it. {mend}, {others}"
            warnings.warn(message, stacklevel=3)
    if faults:
        raise ValueError("\n".join(faults))


def _parents(table: ChosenTable) -> set[str]:
    return {parent for parent, _ in table.links.values()}


def _inherits_a_time(table: ChosenTable, chosen: Mapping[str, ChosenTable]) -> bool:
    above = reached([table.name], lambda n: _parents(chosen[n]) if chosen[n].inherits else ())
    return any(chosen[name].time is not None for name in above)


def _dated_parents(
    table: ChosenTable, by_place: Mapping[TableName, CatalogTable], has_manifest: bool
) -> list[str]:
    """The tables with dates that it points at through one that is left out."""

    def parents(place: TableName) -> list[TableName]:
        return [link.table for link in by_place[place].links] if place in by_place else []

    above = [
        by_place[each] for each in reached(table.left_out_parents, parents) if each in by_place
    ]
    return [each.name.name for each in above if (each.time if has_manifest else each.dates)]


def _date_columns(table: ChosenTable, cells: pa.Table) -> list[str]:
    """Those of a date type, and those whose values are all written dates or Unix times."""
    read = set(cells.column_names)
    return [
        column
        for column in table.declared.types
        if column in table.declared.dates
        or (column in read and holds_times(cells[column], is_key=column in table.exact))
    ]


def _stays_a_date(table: ChosenTable, column: str, cells: pa.Table) -> bool:
    """Whether the graph gets a column as datetimes, by which a task knows to refuse its set."""
    for field in table.fields.values():
        if field.source == column:
            kind = cells[column].type
            is_typed = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
            is_written = field.kind == "time" and pa.types.is_string(kind)
            if (is_typed and field.kind in (None, "time")) or is_written or field.unit:
                return True
    return False
