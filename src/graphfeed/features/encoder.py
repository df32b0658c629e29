"""`Encoder`: from a graph's columns to a model's inputs."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import Allocate, frozen
from graphfeed.arrays.derived import derived
from graphfeed.features.fitting import fit_set
from graphfeed.features.learned_rows import LearnedRows
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.encoded import encoded_origins, is_encoded, sources_of
from graphfeed.graph.graph import AnyGraph, Graph
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.arguments import check_on_host
from graphfeed.ops.encodings import CODES, Categories, Recipe, X
from graphfeed.ops.selection import ColumnNames, names_by_table
from graphfeed.tasks.examples import as_source, check_graph

Table = TypeVar("Table", bound=Rows)

FORMAT = "graphfeed-encoder"
VERSION = 1


class Encoder:
    """Turns each set's columns into `"x"`, finite float32, and `"codes"`, int32.

    `Encoder.fit` and `Encoder.load` make one.

    Attributes:
        widths: `{set: the width of its "x"}`.
        cardinalities: `{set: how many codes each column of its "codes" has}`, counting 0, which
            stands for a missing or unseen value.
        columns: `{set: the names of the columns that it reads}`.
    """

    def __init__(self, recipes: Iterable[Recipe], reverses: Mapping[str, str]) -> None:
        self._reverses = dict(reverses)  # the set that each reverse shares its columns with
        self._recipes: dict[str, dict[str, Recipe]] = {}
        for recipe in recipes:
            self._recipes.setdefault(recipe.set_name, {})[recipe.name] = recipe
        self._recipes |= {name: self._recipes[base] for name, base in reverses.items()}
        self.widths: dict[str, int] = {}
        self.cardinalities: dict[str, list[int]] = {}
        self.columns: dict[str, list[str]] = {}
        for name, own in self._recipes.items():
            categories = [each for each in own[CODES].encodings if isinstance(each, Categories)]
            self.widths[name] = own[X].width
            self.cardinalities[name] = [len(each.values) + 1 for each in categories]
            self.columns[name] = own[X].sources + own[CODES].sources

    @classmethod
    def fit(
        cls, graph: Graph, *, before: Any = None, rows: Any = None, exclude: ColumnNames = ()
    ) -> "Encoder":
        """Learn the scales and the categories of a graph's columns.

        In a set that `before` and `rows` do not limit, it learns from the rows that the others
        lead to. With neither, it learns from all rows.

        Args:
            graph: The graph, which may be a store of any size.
            before: Learn only from rows that are earlier than this time.
            rows: Learn only from these rows: `{set: ids or a boolean mask}`.
            exclude: Columns to leave out, such as labels: names, wherever they occur, or
                `{set: names}`. Their copies in other sets are left out too.
        """
        graph = as_source(graph)
        sources = _source_columns(graph, exclude)
        learned = LearnedRows(graph, before, rows)
        recipes = []
        for name, columns in sources.items():
            recipes += fit_set(name, columns, graph.sets[name].time, learned)
        reverses = {name: graph.base_of(name) for name in graph.edges if name not in sources}
        encoder = cls(recipes, reverses)
        for name in sources:
            encoder._check_names(name, graph.sets[name])
        return encoder

    def apply(self, graph: AnyGraph) -> AnyGraph:
        """The graph or batch with `"x"` and `"codes"` in each set. Its other columns stay.

        Args:
            graph: One with the columns that the encoder was fitted on. Sets that it was not
                fitted on stay as they are.
        """
        check_graph(graph)
        check_on_host(graph, "encoder.apply")
        if isinstance(graph, Batch):
            return graph.map_sets(self._with_inputs)
        changes: dict[str, dict[str, Column]] = {}
        for name, rows in graph.sets.items():
            if name in self._recipes and graph.base_of(name) == name:
                changes[name] = self._inputs(name, rows, is_in_batch=False)
        return graph.with_columns(changes)

    def _with_inputs(self, name: str, rows: Table) -> Table:
        if name not in self._recipes:
            return rows
        inputs = self._inputs(name, rows, is_in_batch=True)
        return rows.replace(columns={**rows.unread_columns(), **inputs})

    def _inputs(self, name: str, rows: Rows, is_in_batch: bool) -> dict[str, Column]:
        self._check_names(name, rows)
        inputs = {}
        for key, recipe in self._recipes[name].items():
            sources = recipe.chosen(rows.unread_columns())
            if is_in_batch:
                values = recipe.encode(sources, rows.size)
                if rows.was_given("mask"):
                    values[~rows.mask] = 0  # as padding would be, had it come afterwards
            else:
                values = _whole_matrix(recipe, sources, rows.size)
            origins = encoded_origins(f"{recipe.set_name}.{key}", recipe.text, sources)
            inputs[key] = Column.of(values, origins=origins)
        return inputs

    def _check_names(self, name: str, rows: Rows) -> None:
        """The new columns may replace those that go into them, and no others."""
        columns = rows.unread_columns()
        for key in (X, CODES):
            if key not in columns:
                continue
            is_source = key in self.columns[name]
            if is_encoded(columns[key]):
                if is_source:
                    raise ValueError(_encoded_already(name, key))
            elif not is_source or key == rows.time:
                raise ValueError(
                    f"the encoder would replace the column {key!r} of {name!r}, and lose it; "
                    "give that column another name"
                )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the encoder as a JSON file."""
        Path(path).write_text(self._as_json(), "utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Encoder":
        """The encoder that `save` wrote."""
        try:
            return _from_json(Path(path).read_text("utf-8"))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} holds no encoder that can be read: {error!r}") from None

    def _as_json(self) -> str:
        bases = [own for name, own in self._recipes.items() if name not in self._reverses]
        recipes = [recipe.entry() for own in bases for recipe in own.values()]
        body = {"recipes": recipes, "reverses": self._reverses}
        return json.dumps({"format": FORMAT, "version": VERSION, **body})

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_json, (self._as_json(),)

    def __repr__(self) -> str:
        sets = [
            f"{name}: x[{width}], codes{self.cardinalities[name]}"
            for name, width in self.widths.items()
            if self.columns[name] and name not in self._reverses
        ]
        return f"Encoder({'; '.join(sets)})"


def _from_json(text: str) -> Encoder:
    body = json.loads(text)
    if (body["format"], body["version"]) != (FORMAT, VERSION):
        raise ValueError(
            f"its format is {body['format']} {body['version']}, not {FORMAT} {VERSION}"
        )
    return Encoder(map(Recipe.from_entry, body["recipes"]), body["reverses"])


def _encoded_already(name: str, key: str) -> str:
    return (
        f"{name!r} is encoded already, and the result has replaced its own column {key!r}; "
        "use the graph as it was before"
    )


def _source_columns(graph: Graph, exclude: ColumnNames) -> dict[str, dict[str, Column]]:
    """The columns to encode in each set but the reverses."""
    excluded = names_by_table(graph, exclude or (), "exclude")
    left_out = {
        (graph.base_of(name), key): rows.unread_columns()[key]
        for name, rows in graph.sets.items()
        for key in excluded[name]
    }
    # Leaving out a matrix says nothing of its parts.
    copies = {column.origins for column in left_out.values() if column.origins}
    sources: dict[str, dict[str, Column]] = {}
    for name, rows in graph.sets.items():
        if graph.base_of(name) != name:
            continue
        sources[name] = {}
        for key, column in rows.unread_columns().items():
            if is_encoded(column):
                for replaced in {X, CODES}.intersection(sources_of(column)):
                    raise ValueError(_encoded_already(name, replaced))
                continue
            is_excluded = (name, key) in left_out or column.origins in copies
            is_repeated = key == rows.time and _has_nodes_time(graph, rows)
            if not (is_excluded or is_repeated or key in rows.refs):
                sources[name][key] = column
    return sources


def _has_nodes_time(graph: Graph, rows: Rows) -> bool:
    """Whether edges have the time column of their sources, as those of a foreign key do."""
    if not isinstance(rows, EdgeSet) or rows.time is None:
        return False
    nodes = graph.nodes[rows.src_set]
    origins = rows.unread_columns()[rows.time].origins
    if nodes.time is None or not origins:
        return False
    return origins == nodes.unread_columns()[nodes.time].origins


def _whole_matrix(recipe: Recipe, sources: Mapping[str, Column], size: int) -> Array:
    """For a large store it is a mapped file in the cache folder, which ranks and runs share."""

    def build(allocate: Allocate) -> list[Array]:
        return [recipe.encode(sources, size, allocate).reshape(-1)]

    arrays: list[Array] = []
    for column in sources.values():
        arrays += column.arrays()
        if column.vocabulary is not None:
            arrays += Column.of(column.vocabulary).arrays()
    layouts = [column.describe() for column in sources.values()]
    (values,) = derived(
        f"the encoded column {recipe.name!r} of {recipe.set_name!r}",
        ["encoded", recipe.fingerprint, layouts, [array.shape for array in arrays]],
        [array for array in arrays if array.size],
        build,
        rows=size * recipe.width,
    )
    return frozen(np.reshape(values, (size, recipe.width)))
