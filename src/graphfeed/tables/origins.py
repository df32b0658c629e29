"""Name the user's tables, so that each column can record what it was built from."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path

from graphfeed.arrays.columns import Origin
from graphfeed.tables.column_names import Name, default_name
from graphfeed.tables.sources import Source


@dataclass
class NamedTable:
    """A table under the name that origins give it."""

    name: str
    header: list[str] | None = None  # for a set that reads it by position, below the header

    def origins(self, source: Source, columns: Iterable[Name]) -> tuple[Origin, ...]:
        """The origins of these columns, in the table's own spelling."""
        part = source.parts[0]
        header = part.names or self.header or []
        origins = []
        for column in columns:
            at = part.position(column)
            spelled = header[at] if at < len(header) else ""
            origins.append(Origin(self.name, spelled or default_name(at)))
        return tuple(dict.fromkeys(origins))

    def whole(self) -> tuple[Origin, ...]:
        """The origin of an array, which has no columns of its own."""
        return (Origin(self.name, "values"),)


class TableNames:
    """Names each table after its first use, so that no path ends up in a store."""

    def __init__(self) -> None:
        self._tables: dict[Hashable, NamedTable] = {}
        self._taken: set[str] = set()

    def of_files(
        self, paths: Iterable[Path], name: str, sheet: str | int | None = None
    ) -> NamedTable:
        """The table in these files. Tables that share a file are one."""
        return self._named([(path.resolve(), sheet) for path in paths], name)

    def of_object(self, frame: object, name: str) -> NamedTable:
        """The table in this frame, dict or array, which must outlive the build."""
        return self._named([id(frame)], name)

    def _named(self, identities: list[Hashable], name: str) -> NamedTable:
        known = [self._tables[each] for each in identities if each in self._tables]
        if known:
            table = known[0]
        else:
            while name in self._taken:  # a node set and an edge set may share a name
                name += "'"
            self._taken.add(name)
            table = NamedTable(name)
        for identity in identities:
            self._tables.setdefault(identity, table)
        return table
