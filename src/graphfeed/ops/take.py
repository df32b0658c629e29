"""Take whole components out of a graph: one gather a column, and no loop over them in Python."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, INT64, damaged, frozen, id_dtype, take
from graphfeed.arrays.ragged import rows_in_spans
from graphfeed.graph.graph import Graph
from graphfeed.graph.refs import rewrite_refs, spread
from graphfeed.graph.sets import EdgeSet, NodeSet, Rows
from graphfeed.graph.validation import context_of
from graphfeed.kernels.components import move_ends, place_runs
from graphfeed.kernels.jit import OK, Array
from graphfeed.ops.selection import Chosen, Selection


class _Plan(NamedTuple):
    name: str
    source: Any  # for an undirected set, its directed form
    offsets: Array
    chosen: Chosen
    originals: Array | None  # for an undirected set, each direction's own row


class Picker:
    """Picks from a graph whose components are contiguous."""

    def __init__(self, graph: Graph, selection: Selection) -> None:
        self._graph, self._context, self._has_refs = graph, selection.context, selection.has_refs
        self.plans: dict[str, _Plan] = {}
        for name, rows in graph.sets.items():
            originals = None
            if isinstance(rows, EdgeSet):
                if rows.undirected:
                    rows = rows.directed(with_columns=False)
                    originals = rows.ids
                rows = rows.replace(src=frozen(rows.src), dst=frozen(rows.dst))
            self.plans[name] = _Plan(name, rows, rows.offsets, selection.sets[name], originals)

    def pick(self, components: Array) -> tuple[dict[str, NodeSet], dict[str, EdgeSet], Rows]:
        """The node sets, edge sets and context of these components, in this order."""
        count, placed = len(components), {}
        nodes: dict[str, NodeSet] = {}
        edges: dict[str, EdgeSet] = {}
        for name, source, offsets, chosen, originals in self.plans.values():
            places = placed[name] = np.empty((2, count + 1), INT64)
            size = place_runs(offsets, source.size, components, places)
            if not 0 <= size < 2**31:
                if size > 0:
                    raise ValueError(f"a batch would have {size:,} rows of {name!r}; use a smaller")
                raise damaged(f"the sizes of {name!r}", f"component {components[~size]}")
            starts, landings = places[0, :count], places[1]
            ids = partial(_ids, starts, landings, source.size, originals)
            makers: dict[str, Callable[[], Any]] = {"ids": ids, "sizes": partial(np.diff, landings)}
            if (originals is None and not chosen.held) or not chosen.columns:
                columns = {
                    key: each.runs(starts, landings, size) for key, each in chosen.columns.items()
                }
            else:
                columns = chosen.take(ids())
            fields = {"size": size, "offsets": landings, "num_components": count, **chosen.roles}
            if type(source) is NodeSet:
                makers["keys"] = partial(_keys, source, ids)
                nodes[name] = NodeSet.assemble(makers, _columns=columns, **fields)
                continue
            src, dst = buffers.empty(size, INT32), buffers.empty(size, INT32)
            ends = placed[source.src_set], placed[source.dst_set]
            if (bad := move_ends(source.src, source.dst, places, *ends, src, dst)) != OK:
                raise damaged(f"an end of {name!r}", f"component {components[bad]}")
            roles = {"src_set": source.src_set, "dst_set": source.dst_set}
            edges[name] = EdgeSet.assemble(
                makers, src=src, dst=dst, _columns=columns, **roles, **fields
            )
        if self._has_refs:
            nodes = {name: self._moved_refs(rows, placed, edges) for name, rows in nodes.items()}
            edges = {name: self._moved_refs(rows, placed, edges) for name, rows in edges.items()}
        return nodes, edges, context_of(self._context.take(components), count, ids=components)

    def _moved_refs(self, rows: Any, placed: dict[str, Array], edges: dict[str, EdgeSet]) -> Any:
        def rewrite(target: str, refs: Array, column: Column) -> Array:
            if (originals := self.plans[target].originals) is not None:
                refs = originals.searchsorted(refs.astype(originals.dtype))  # the stored direction
            return refs + spread(
                take(placed[target][1] - placed[target][0], rows.component), column
            )

        return rewrite_refs(rows, rewrite)


def _ids(starts: Array, landings: Array, size: int, originals: Array | None) -> Array:
    rows = rows_in_spans(starts, landings)
    return rows.astype(id_dtype(size)) if originals is None else take(originals, rows)


def _keys(source: NodeSet, ids: Callable[[], Array]) -> Any:
    return source.keys_of(ids())
