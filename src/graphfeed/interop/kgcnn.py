"""kgcnn's disjoint inputs, in which the padding graph comes first."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_int, as_integers
from graphfeed.arrays.dense import INT64, offsets_of
from graphfeed.arrays.extras import require
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import ABSENT
from graphfeed.graph.rows import Rows
from graphfeed.interop.dicts import check_local, end_to_end, entries
from graphfeed.interop.index_sets import split_index_sets
from graphfeed.interop.labels import dense_labels
from graphfeed.kernels.jit import Array
from graphfeed.loading.loader import Loader
from graphfeed.ops.pad import Padder
from graphfeed.ops.regroup import regroup
from graphfeed.ops.shapes import CONTEXT, Axis, set_axis
from graphfeed.ops.stack import per_device, stack
from graphfeed.ops.time_units import in_one_unit
from graphfeed.tasks.graphs import GraphTask

RARE = math.log(1e9)  # a batch outgrows the drop-in's usual shape less than once in e**RARE


class KgcnnBatch(NamedTuple):
    """What a kgcnn model takes, and a label, a mask and an example number for each prediction.

    With several kinds of labels, those three are dicts by `"graph"` or the name of a set.
    """

    inputs: tuple[Array, ...]
    labels: Array | dict[str, Array | None] | None
    mask: Array | dict[str, Array]
    example: Array | dict[str, Array]


class _PaddingFirst:
    """Moves a batch's padding rows, and the one component that holds them, to the front."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._real = graph, int(graph.context.mask.sum())
        self._padded = self._real < graph.num_components

    def shift(self, rows: Rows) -> int:
        return int(rows.sizes[self._real]) if self._padded else 0

    def rows(self, rows: Rows, array: Array) -> Array:
        shift = self.shift(rows)
        return np.concatenate([array[-shift:], array[:-shift]]) if shift else array

    def pointers(self, rows: Rows, array: Array, target: Rows) -> Array:
        refs = self.rows(rows, array).astype(INT64)
        moved = refs + self.shift(target)
        moved[: self.shift(rows)] %= max(target.size, 1)
        if rows.refs:
            moved[refs == ABSENT] = ABSENT
        return moved

    def graphs(self, array: Array) -> Array:
        real = self._real
        return (
            np.concatenate([array[real : real + 1], array[:real], array[real + 1 :]])
            if self._padded
            else array
        )

    def structure(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Each row's graph, its number within it, and the rows per graph."""
        counts = self.graphs(rows.sizes).astype(INT64)
        graph_ids = np.arange(len(counts)).repeat(counts)
        return graph_ids, np.arange(rows.size) - offsets_of(counts)[graph_ids], counts


def _names(given: str | Sequence[str] | None, rows: Rows) -> list[str]:
    return list(rows) if given is None else [given] if isinstance(given, str) else list(given)


@per_device(stack)
def to_kgcnn(
    batch: Graph,
    nodes: str | Sequence[str] | None = None,
    edges: str | Sequence[str] | None = None,
    context: str | Sequence[str] | None = None,
) -> KgcnnBatch:
    """kgcnn's disjoint inputs as NumPy arrays, for any Keras backend.

    `inputs` is the node columns, the edge columns, `edge_indices` (receivers in row 0), the graph
    attributes, `graph_id_node`, `graph_id_edge`, `node_id`, `edge_id`, `count_nodes` and
    `count_edges`. The arguments choose the columns and their order; the default is all.

    Indices with rows of their own, such as angles, follow `edge_indices`, and their graph ids, ids
    and counts follow those of the edges.
    """
    graph, index_sets = split_index_sets(regroup(in_one_unit(batch)))
    first, node_rows, edge_rows = _PaddingFirst(graph), graph.node, graph.edge
    inputs = []
    for rows, names in ((node_rows, nodes), (edge_rows, edges)):
        for name in _names(names, rows):
            values = _array(rows, name)
            target = graph.sets.get(rows.refs.get(name, ""))
            inputs.append(
                first.rows(rows, values) if target is None else first.pointers(rows, values, target)
            )
    inputs.append(
        np.stack(
            [first.pointers(edge_rows, end, node_rows) for end in (edge_rows.dst, edge_rows.src)]
        )
    )
    for name, rows in index_sets.items():
        target = graph.sets[rows.refs[name]]
        inputs.append(np.ascontiguousarray(first.pointers(rows, _array(rows, name), target).T))
    inputs += [first.graphs(_array(graph.context, name)) for name in _names(context, graph.context)]
    structures = [first.structure(rows) for rows in (node_rows, edge_rows, *index_sets.values())]
    for arrays in zip(*structures, strict=True):
        inputs.extend(arrays)
    if not isinstance(graph, Batch):
        return KgcnnBatch(tuple(inputs), None, graph.context.mask, graph.context.ids)
    labels, masks, examples = {}, {}, {}
    for name in graph.seeds:
        labels[name], masks[name], examples[name] = _targets(graph, name, first)
    if len(graph.seeds) != 1:
        return KgcnnBatch(tuple(inputs), labels, masks, examples)
    (name,) = graph.seeds
    return KgcnnBatch(tuple(inputs), labels[name], masks[name], examples[name])


def _targets(batch: Batch, name: str, first: _PaddingFirst) -> tuple[Array | None, Array, Array]:
    """The labels, mask and example numbers of a seed table, in the order of the model's outputs."""
    seeds = batch.seeds[name]
    labels = dense_labels(seeds)
    if "graph" in seeds:
        return labels, seeds.mask, seeds.example
    if not batch.whole:
        raise ValueError("kgcnn predicts for whole graphs; use a GraphTask, or gf.to_dict")
    owner = batch.sets[name]
    if labels is not None:
        labels = first.rows(owner, labels)
    return labels, first.rows(owner, seeds.mask), first.rows(owner, seeds.example)


def _array(rows: Rows, name: str) -> Array:
    column = rows.column(name)
    if not isinstance(column.values, np.ndarray) or column.valid is not None:
        raise TypeError(
            f"kgcnn takes only dense arrays without gaps, and {name!r} is {column.describe()}"
        )
    return column.values.view(INT64) if column.values.dtype.kind in "mM" else column.values


def _as_dict(container: Any) -> dict[Any, Any]:
    if container is not None and not isinstance(container, list | tuple | Mapping):
        raise ValueError(f"{container!r} is not a list or a dict")
    return dict(container if isinstance(container, Mapping) else enumerate(container or ()))


class _DisjointBatches:
    """The drop-in's batches. Each ragged input is a node set, and indices are refs."""

    def __init__(
        self,
        graphs: list[Any],
        inputs: dict[Any, Any],
        ids: dict[Any, Any],
        indices: dict[Any, Any],
        places: list[dict[Any, Any]],
    ) -> None:
        self._inputs = inputs
        self._derived = {
            key: (kind, number) for kind, each in enumerate(places) for number, key in each.items()
        }
        given = [key for key in inputs if key not in self._derived]
        self._ragged = [key for key in given if ids.get(key) is not None]
        self._owners = {ids[key]: str(key) for key in reversed(self._ragged)}
        self._targets = {
            key: str(indices[key]) for key in self._ragged if indices.get(key) is not None
        }
        for key, (_, number) in self._derived.items():
            if key is not None and number not in self._owners:
                raise ValueError(
                    f"input {key!r} counts the rows of id {number!r}, which no input is assigned to"
                )
        joined = {
            str(key): end_to_end(entries(graphs, inputs[key]["name"]), repr(inputs[key]["name"]))
            for key in self._ragged
        }
        nodes = {}
        for key in self._ragged:
            (column, sizes), spec, refs = joined[str(key)], inputs[key], None
            values = np.asarray(column.values)
            if key in self._targets:
                if self._targets[key] not in joined:
                    raise ValueError(
                        f"input {key!r} indexes input {indices[key]!r}, which has no "
                        "assignment_to_id"
                    )
                limits, refs = joined[self._targets[key]][1], {"values": self._targets[key]}
                values = as_integers(
                    values if len(values) else values.reshape(0, 2), spec["name"], flat=False
                )
                check_local(values, sizes, limits, repr(spec["name"]))
                values = (values.T + offsets_of(limits)[:-1].repeat(sizes)).T
            elif not len(values):
                values = values.reshape(0, *(size or 0 for size in spec["shape"]))
            nodes[str(key)] = NodeSet(
                len(values),
                {"values": values if refs else values.astype(spec["dtype"])},
                sizes=sizes,
                refs=refs,
            )
        context = {
            str(key): np.array(entries(graphs, inputs[key]["name"]), inputs[key]["dtype"])
            for key in given
            if key not in self._ragged
        }
        self.graph = Graph(
            nodes or {"none": NodeSet(0, sizes=np.zeros(len(graphs), INT64))}, {}, context
        )
        self.padders: list[Padder] = []

    def pad_for(self, batch_size: int) -> None:
        """A shape that batches next to never outgrow (by Bernstein's bound), and the worst case."""
        usual = {CONTEXT: batch_size + 1, Axis("seeds", "graph"): batch_size}
        worst = {}
        for name, rows in self.graph.nodes.items():
            jump = float(rows.sizes.max() - rows.sizes.mean()) * RARE / 3
            likely = (
                batch_size * rows.sizes.mean()
                + jump
                + math.sqrt(jump**2 + 2 * RARE * batch_size * rows.sizes.var())
            )
            worst[set_axis(name)] = int(np.sort(rows.sizes)[-batch_size:].sum()) + 2
            usual[set_axis(name)] = min(math.ceil(likely) + 2, worst[set_axis(name)])
        self.padders = [Padder(usual, {}), Padder(usual | worst, {})]

    def __call__(self, batch: Batch) -> dict[Any, Array]:
        if self.padders:
            fits = all(
                rows.size + 2 <= self.padders[0].shape[set_axis(name)]
                for name, rows in batch.nodes.items()
            )
            batch = self.padders[not fits].pad(batch)
        first, out = _PaddingFirst(batch), {}
        structure = (
            {number: first.structure(batch.nodes[name]) for number, name in self._owners.items()}
            if self._derived
            else {}
        )
        for key, spec in self._inputs.items():
            if key in self._derived:
                kind, number = self._derived[key]
                values = structure[number][kind]
            elif key in self._targets:
                rows = batch.nodes[str(key)]
                values = first.pointers(rows, rows["values"], batch.nodes[self._targets[key]]).T
            elif key in self._ragged:
                values = first.rows(batch.nodes[str(key)], batch.nodes[str(key)]["values"])
            else:
                values = first.graphs(batch.context[str(key)])
            out[key] = np.ascontiguousarray(values, spec["dtype"])
        return out


def tf_dataset_disjoint_generator(
    graphs: Sequence[Mapping[str, Any]],
    inputs: Any,
    assignment_to_id: Any = None,
    assignment_of_indices: Any = None,
    pos_batch_id: Any = None,
    pos_subgraph_id: Any = None,
    pos_count: Any = None,
    batch_size: int = 32,
    epochs: int | None = None,
    padded_disjoint: bool = False,
    shuffle: bool = True,
    seed: int = 42,
) -> Any:
    """kgcnn's loader of that name, as a `tf.data.Dataset` that knows its length.

    `epochs` is not needed. A short last batch keeps its padded shape, with empty graphs at its end.
    The order changes only after a whole pass, so a peek keeps two loaders of one seed in step.
    """
    tf = require("tensorflow", "tensorflow")
    single = isinstance(inputs, Mapping) and "shape" in inputs and "dtype" in inputs
    specs, graphs = {0: inputs} if single else _as_dict(inputs), list(graphs)
    if not graphs or not specs:
        raise ValueError("give one or more graphs, and one or more inputs")
    places = [_as_dict(each) for each in (pos_batch_id, pos_subgraph_id, pos_count)]
    batches = _DisjointBatches(
        graphs, specs, _as_dict(assignment_to_id), _as_dict(assignment_of_indices), places
    )
    if padded_disjoint:
        batches.pad_for(as_int(batch_size, "batch_size", least=1))

    def in_form(values: dict[Any, Any]) -> Any:
        return (
            values[0]
            if single
            else values
            if isinstance(inputs, Mapping)
            else tuple(values.values())
        )

    # With one batch, a peek is a whole pass; and its order does not matter.
    options: dict[str, Any] = {"shuffle": bool(shuffle) and len(graphs) > batch_size, "seed": seed}
    loader = Loader(GraphTask(batches.graph), batch_size, transform=batches, **options)
    passes = 0

    def generate() -> Iterator[Any]:
        nonlocal passes
        loader.set_epoch(epoch := passes)
        for step, values in enumerate(loader, 1):
            passes = epoch + 1 if step == len(loader) else passes
            yield in_form(values)

    signature = {
        key: tf.TensorSpec((None, *spec["shape"]), spec["dtype"]) for key, spec in specs.items()
    }
    dataset = tf.data.Dataset.from_generator(generate, output_signature=in_form(signature))
    return dataset.apply(tf.data.experimental.assert_cardinality(len(loader)))
