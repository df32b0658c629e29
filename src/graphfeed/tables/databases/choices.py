"""What the user asks for, laid over what the database declares."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from graphfeed.arrays.checks import listed, named
from graphfeed.tables.databases.catalog import CatalogTable, Database, Query, TableName
from graphfeed.tables.field_spec import Field
from graphfeed.tables.specs import MissingTime, SetTable, Table

INHERIT = "inherit"  # in place of a time column
Names = tuple[str, ...]


@dataclass(frozen=True)
class Choices:
    """The arguments of `from_database` that say something of each table."""

    time: Any = None
    keys: Any = None
    links: Any = None
    columns: Any = None
    types: Any = None
    exclude: Any = None
    missing_time: Any = None


@dataclass
class ChosenTable:
    """A table that becomes a node set."""

    name: str
    declared: CatalogTable
    key: Names = ()
    links: dict[Names, tuple[str, Names]] = field(default_factory=dict)  # to a set's columns
    left_out_parents: list[TableName] = field(default_factory=list)
    exact: set[str] = field(default_factory=set)  # the columns of keys, its own or others'
    time: Field | None = None
    time_is_settled: bool = False  # whether the user has said what its time is
    inherits: bool = True
    missing_time: MissingTime = "error"
    fields: dict[str, Field] = field(default_factory=dict)

    @property
    def time_column(self) -> str | None:
        """The table's column that holds its times."""
        return None if self.time is None else str(self.time.source)

    def query(self) -> Query:
        """What to read of it."""
        fields = [*self.fields.values(), *([] if self.time is None else [self.time])]
        needed = {*self.key, *(source for each in fields for source in each.sources), *self.exact}
        declared = list(self.declared.types)
        # Even if no column is needed, one must count the rows.
        columns = [column for column in declared if column in needed] or declared[:1]
        as_stored = {
            str(each.source)
            for each in fields
            if each.unit or each.format or each.kind not in (None, "time")
        }
        return Query(self.declared, columns, self.key, self.exact, self.time_column, as_stored)

    def check_columns(self, columns: Iterable[Any]) -> None:
        """Refuse a name that the table lacks."""
        for column in columns:
            named(self.declared.types, column, f"column of {self.name!r} called")


def choose_tables(
    database: Database, catalog: list[CatalogTable], tables: Any, schema: Any, choices: Choices
) -> dict[str, ChosenTable]:
    """The tables to read, by the names of their node sets."""
    chosen = {
        name: ChosenTable(name, table)
        for name, table in _tables_by_name(database, catalog, tables, schema).items()
    }
    if isinstance(choices.missing_time, str):
        choices = replace(choices, missing_time=dict.fromkeys(chosen, choices.missing_time))
    for argument, given in vars(choices).items():
        if given is not None and not isinstance(given, Mapping):
            raise TypeError(f"{argument} is {given!r}; give a dict with an entry for each table")
        for name in given or ():
            named(chosen, name, f"table (in {argument}=) called")
    for name, table in chosen.items():
        table.key = _as_names((choices.keys or {}).get(name, table.declared.key))
        table.check_columns(table.key)
        table.exact.update(table.key)
    by_place = {table.declared.name: table for table in chosen.values()}
    for name, table in chosen.items():
        _add_links(table, (choices.links or {}).get(name) or {}, chosen, by_place)
    for table in chosen.values():
        _set_time(table, choices)
        _set_fields(table, choices)
    _refuse_names_in_use(chosen)
    return chosen


def _tables_by_name(
    database: Database, catalog: list[CatalogTable], tables: Any, schema: Any
) -> dict[str, CatalogTable]:
    """A table goes by its own name, or by `schema.table` if that is not enough."""
    known_schemas = dict.fromkeys(table.name.schema for table in catalog)
    schemas = _as_names(schema) or (database.default_schema,)
    for each in _as_names(schema):
        named(known_schemas, each, "schema")
    uses = Counter(table.name.name for table in catalog if table.name.schema in schemas)
    by_name = {}
    for table in catalog:
        is_plain = table.name.schema in schemas and uses[table.name.name] == 1
        by_name[table.name.name if is_plain else ".".join(table.name)] = table
    if tables is None:
        found = {
            name: table
            for name, table in by_name.items()
            if table.name.schema in schemas and table.types and not table.is_view
        }
    elif isinstance(tables, Mapping):
        found = {name: named(by_name, table, "table") for name, table in tables.items()}
    else:
        found = {name: named(by_name, name, "table") for name in _as_names(tables)}
    if not found:
        raise ValueError(
            f"no table of {database.label} is chosen; give schema= or tables=. "
            f"Its tables and views are: {listed(by_name)}"
        )
    return found


def _refuse_names_in_use(chosen: Mapping[str, ChosenTable]) -> None:
    """A table `user_role` and the foreign key `user.role` would be two sets of one name."""
    for table in chosen.values():
        for columns in table.links:
            if (name := "_".join([table.name, *columns])) in chosen:
                raise ValueError(
                    f"{name!r} is both a table and the edge set of a foreign key of "
                    f"{table.name!r}; rename either table with tables={{name: table, ...}}"
                )


def _as_names(given: Any) -> Names:
    if given is None:
        return ()
    return (given,) if isinstance(given, str) or not isinstance(given, Iterable) else tuple(given)


def _add_links(
    table: ChosenTable,
    given: Any,
    chosen: Mapping[str, ChosenTable],
    by_place: Mapping[TableName, ChosenTable],
) -> None:
    """The declared foreign keys, and the user's in place of any on the same columns."""
    if not isinstance(given, Mapping):
        raise TypeError(f"the links of {table.name!r} are {given!r}; give {{column: table}}")
    given = {_as_names(columns): target for columns, target in given.items()}
    for columns, place, targets in table.declared.links:
        if columns in given:
            continue
        table.check_columns(columns)
        table.exact.update(columns)
        if place in by_place:
            parent = by_place[place]
            _add_link(table, columns, parent, targets or parent.declared.key)
        else:
            table.left_out_parents.append(place)
    for columns, target in given.items():
        table.check_columns(columns)
        if target is not None:
            is_pair = isinstance(target, list | tuple) and len(target) == 2
            name, targets = target if is_pair else (target, ())
            parent = named(chosen, name, "table (in links=) called")
            _add_link(table, columns, parent, _as_names(targets))


def _add_link(table: ChosenTable, columns: Names, parent: ChosenTable, targets: Names) -> None:
    targets = targets or parent.key
    what = f"the foreign key {listed(columns)} of {table.name!r}"
    if len(targets) != len(columns):
        raise ValueError(
            f"{what} does not fit the key of {parent.name!r} ({listed(targets)}); name that key "
            "in keys=, or the columns that it points at in links="
        )
    parent.check_columns(targets)
    first = table.links.setdefault(columns, (parent.name, targets))
    if first != (parent.name, targets):
        raise ValueError(
            f"{what} points at both {first[0]!r} and {parent.name!r}; choose one in links="
        )
    table.exact.update(columns)
    parent.exact.update(targets)


def _set_time(table: ChosenTable, choices: Choices) -> None:
    times = choices.time or {}
    given = times.get(table.name, table.declared.time)
    table.time_is_settled = table.name in times or given is not None
    table.inherits = given is not None or not table.time_is_settled
    if given is None or given == INHERIT:
        return
    given = SetTable(time=given).time
    table.time = given if isinstance(given, Field) else Field(given)
    table.check_columns([table.time.source])
    table.missing_time = (choices.missing_time or {}).get(table.name, "error")


def _set_fields(table: ChosenTable, choices: Choices) -> None:
    """The columns that become features, and how each is read."""
    columns = (choices.columns or {}).get(table.name)
    if columns is None:
        columns = [column for column in table.declared.types if column not in table.exact]
    excluded = _as_names((choices.exclude or {}).get(table.name))
    table.check_columns(excluded)
    fields = Table(columns=[columns] if isinstance(columns, str) else columns).columns
    fields |= Table(columns=(choices.types or {}).get(table.name) or {}).columns
    table.fields = {name: each for name, each in fields.items() if name not in excluded}
    for each in table.fields.values():
        table.check_columns(each.sources)
        if each.file is not None or each.values is not None:
            raise ValueError("a database's columns come from its tables; use with_columns after")
    # The time column has one reading, wherever the user gave it.
    if table.time is not None and table.time_column is not None:
        own = table.fields.get(table.time_column)
        if own is not None and own.source == table.time.source and table.time == Field(own.source):
            table.time = own
