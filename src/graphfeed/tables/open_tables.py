"""A user's table once it is opened for a build, and the columns that it gives its set."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Generic, NamedTuple, Self, TypeVar, cast

from graphfeed.arrays.columns import Column, as_columns
from graphfeed.arrays.spellings import PLAIN, Spelling
from graphfeed.kernels.jit import Array
from graphfeed.tables.cells import naming
from graphfeed.tables.column_names import Name
from graphfeed.tables.earlier import MisfitError, conformed, field_like
from graphfeed.tables.field_spec import Field
from graphfeed.tables.fields import make_column, make_unnamed_column, read_beside
from graphfeed.tables.gaps import has_values
from graphfeed.tables.origins import NamedTable, TableNames
from graphfeed.tables.paths import files_of
from graphfeed.tables.problems import Problems
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import SetTable, Table
from graphfeed.tables.spellings import spelled_as
from graphfeed.tables.split_sources import split_source
from graphfeed.tables.workspace import Workspace

Spec = TypeVar("Spec", bound=Table)


class SetColumns(NamedTuple):
    """A set's columns, and the name of the one that holds its times."""

    columns: dict[str, Column]
    time: str | None = None


class OpenTable(Generic[Spec]):
    """Opening a table refuses a wrong column name. `source` is None if it has only a size."""

    def __init__(
        self,
        name: str,
        spec: Spec,
        workspace: Workspace,
        names: TableNames,
        linked: Sequence[Name] = (),
    ) -> None:
        self.name = name
        self.earlier: Mapping[str, Column] = {}  # the set's columns in an earlier graph
        self.only_earlier = False  # whether those are its default columns
        self.spellings: Mapping[str, Spelling] = {}  # of those columns, for new rows
        self.spec = spec
        self.workspace = workspace
        self.source: Source | None = None
        # What the columns' origins call the table, and each column's own file or values.
        self._own: NamedTable | None = None
        self._beside: dict[str, NamedTable] = {}
        self._roles = spec.roles()
        self._is_split = False
        self._time = spec.time_field() if isinstance(spec, SetTable) else None
        if spec.source is None:
            return
        self.source = Source(spec, self._wanted(), repr(name), workspace, linked=linked)
        if self.source.paths:
            self._own = names.of_files(self.source.paths, name, spec.sheet)
            self._own.header = self._own.header or self.source.parts[0].names
        else:
            self._own = names.of_object(spec.source, name)
        self.spec = cast(Spec, self.source.table)  # less its frame, which the source now holds

    def split(self, groups: Array, specs: Mapping[str, Spec]) -> list[Self]:
        """A table for each of the `specs`, sorted by name. `groups` has each row's place, or -1."""
        assert self.source is not None
        for name, field in self._named_fields().items():
            if field.file is not None or field.values is not None:
                raise ValueError(
                    f"the rows of {self.name!r} go to several sets, so its column {name!r} must "
                    "come from the table itself"
                )
        sources = split_source(self.source, groups, len(specs), self._wanted())
        tables = []
        for (name, spec), source in zip(specs.items(), sources, strict=True):
            table = copy(self)
            table.name = name
            table.spec = source.table = spec
            table.source = source
            table._is_split = True
            tables.append(table)
        return sorted(tables, key=lambda table: table.name)

    def name_files_beside(self, names: TableNames) -> None:
        """Call this once all tables are open, since a column's file may be one of them."""
        for column, field in self._named_fields().items():
            label = f"{self.name}.{column}"
            if field.values is not None:
                self._beside[column] = names.of_object(field.values, label)
            elif field.file is not None:
                paths = files_of(field.file, self.workspace.home)
                self._beside[column] = names.of_files(paths, label)

    def _named_fields(self) -> dict[str, Field]:
        """The columns that the user asks for, with the time column."""
        fields = dict(self.spec.columns or {})
        if self._time is not None:
            name, field = self._time
            fields[name] = field
        return fields

    def _wanted(self) -> list[Name]:
        return [*self._roles, *_sources_of(self._named_fields().values())]

    def read_columns(
        self, rows: int, problems: Problems | None = None, time_gaps: bool = False
    ) -> SetColumns:
        """The set's columns. `problems` takes the bad cells, which by default stop the build."""
        fields = self._named_fields()
        time = None if self._time is None else self._time[0]
        if self.source is None:
            columns = {name: self._from_beside(name, each, rows) for name, each in fields.items()}
            return SetColumns(columns, time)
        problems = problems or Problems(self.source)
        if self.spec.columns is None:
            fields = self._default_fields(self.source) | fields
        # The time comes first: the rows that it drops do not count in the other columns.
        order = sorted(fields, key=lambda name: name != time)
        columns = {}
        with self.source.reading_in_groups(_sources_of(fields[name] for name in order)):
            for name in order:
                field = fields[name]
                if field.values is not None or field.file is not None:
                    columns[name] = self._from_beside(name, field, rows)
                else:
                    required = name == time and not time_gaps
                    columns[name] = self._from_source(name, field, problems, required)
                if name in self.earlier and field.dtype is None:
                    with suppress(MisfitError):  # then it is as its cells are
                        space = self.workspace.space
                        columns[name] = conformed(columns[name], self.earlier[name], space)
        if self._is_split:  # the other sets' columns are empty here
            kept = {*self._named_fields(), *self.earlier}
            fields = {
                name: fields[name] for name in fields if name in kept or has_values(columns[name])
            }
        return SetColumns({name: columns[name] for name in fields}, time)

    def _default_fields(self, source: Source) -> dict[str, Field]:
        if not self.only_earlier:
            others = source.other_columns(self._wanted())
            return {name: Field(column) for name, column in others.items()}
        fields = {}
        for name, column in self.earlier.items():
            origins: list[Name] = [origin.column for origin in column.origins]
            is_stack = len(origins) > 1 and column.values.shape[1:] == (len(origins),)
            if (is_stack or len(origins) == 1) and all(map(source.has, origins)):
                fields[name] = Field(origins if is_stack else origins[0])
            elif source.has(name):
                fields[name] = Field(name)
        return fields

    def _from_beside(self, name: str, field: Field, rows: int) -> Column:
        if field.values is not None:
            column = as_columns({name: field.values}, rows, "its table")[name]
            return column.replace(origins=column.origins or self._beside[name].whole())
        if field.file is None:
            raise ValueError(f"column {name!r} needs a file, since its table has no source")
        return read_beside(name, field, rows, self.workspace, self._beside[name])

    def _from_source(self, name: str, field: Field, problems: Problems, required: bool) -> Column:
        assert self._own is not None
        if name in self.earlier:
            field = spelled_as(field, self.spellings.get(name, PLAIN))
            field = field_like(field, self.earlier[name])
        by_default = self.spec.columns is None and field.kind is None
        with naming(f"column {name!r} of {problems.source.parts[0].label}"):
            if by_default and problems.dropped is not None:
                column = make_unnamed_column(name, field, problems)
            else:
                column = make_column(name, field, problems, required)
        return column.replace(origins=self._own.origins(problems.source, field.sources))


def _sources_of(fields: Iterable[Field]) -> list[Name]:
    return [source for field in fields for source in field.sources]
