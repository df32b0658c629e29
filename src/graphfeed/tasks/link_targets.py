"""The pairs that a link task predicts in one edge set."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_rows, is_tensor, refuse
from graphfeed.arrays.dense import INT32
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.sampling.backend import backend_of
from graphfeed.tasks.examples import ExampleRows, Section
from graphfeed.tasks.known_pairs import relations_of
from graphfeed.tasks.negative_options import Negatives
from graphfeed.tasks.sampled import SeedNodes
from graphfeed.tasks.splits import LinkPart
from graphfeed.tasks.timing import is_all


class Links(NamedTuple):
    """A batch's positives in one edge set, and then each one's negatives."""

    src: Array
    dst: Array
    positives: Array  # the place of each one's positive
    mask: Array  # False for a negative that could not be drawn


class DrawnLinks(NamedTuple):
    """One target set's part of a batch, before its neighborhood is sampled."""

    section: Section
    times: Array | None
    links: Links


def each_pair_apart(parts: list[DrawnLinks], examples: Array) -> tuple[list[DrawnLinks], Array]:
    """A disjoint batch's parts as if each negative were an example too; and each group's example.

    The positives keep their groups, and the negatives get those that follow.
    """
    apart = []
    of_groups = [examples]
    num_groups = len(examples)
    for section, times, links in parts:
        owners = links.positives
        own_examples = section.examples[owners]
        of_groups.append(own_examples[len(section.examples) :])
        new_groups = np.arange(num_groups, num_groups + len(of_groups[-1]), dtype=INT32)
        num_groups += len(new_groups)
        groups = np.concatenate([section.groups, new_groups], dtype=INT32)
        apart.append(
            DrawnLinks(
                Section(section.name, own_examples, section.numbers[owners], groups),
                None if times is None else times[owners],
                links._replace(positives=np.arange(len(owners), dtype=INT32)),
            )
        )
    return apart, np.concatenate(of_groups)


class LinkTargets:
    """Checked pairs. `pairs` is its own copy of the task's argument."""

    def __init__(self, graph: Graph, name: str, pairs: Any) -> None:
        self.graph = graph
        self.name = name
        self.edges = graph.edges[name]
        self.part = pairs if isinstance(pairs, LinkPart) else None
        self.held_out = self.part is not None and self.part.held_out
        self.default_time = None if self.part is None else self.part.time
        self.src, self.dst = self.checked_pairs(pairs, "pairs")
        self.pairs = self.part if self.part is not None else (self.src, self.dst)
        self.relation: str | None = None  # the edge column of the relations
        self.relations: Array | None = None  # each pair's

    def __len__(self) -> int:
        return len(self.src)

    def seed_nodes(self) -> list[SeedNodes]:
        """Each pair's two ends."""
        return [SeedNodes(self.edges.src_set, self.src), SeedNodes(self.edges.dst_set, self.dst)]

    def node_set(self, end: str) -> str:
        """That of `"src"` or of `"dst"`."""
        return self.edges.src_set if end == "src" else self.edges.dst_set

    def checked_ids(self, ids: Any, end: str, what: str, flat: bool = True) -> Array:
        """A copy of a user's ids for one end."""
        node_set = self.node_set(end)
        size = self.graph.nodes[node_set].size
        return as_rows(ids, size, f"{what} {end}", repr(node_set), flat=flat).copy()

    def checked_pairs(self, pairs: Any, what: str) -> tuple[Array, Array]:
        """A copy of a user's `(src, dst)`, or of a part's."""
        if isinstance(pairs, LinkPart):
            if pairs.edge_set != self.name:
                raise ValueError(f"{what} are a part of {pairs.edge_set!r}, not of {self.name!r}")
            pairs = pairs.src, pairs.dst
        if not (np.iterable(pairs) or is_tensor(pairs)) or len(pairs) != 2:
            raise ValueError(f"give {what} as (src, dst), two lists of one length")
        src = self.checked_ids(pairs[0], "src", f"the {what}'")
        dst = self.checked_ids(pairs[1], "dst", f"the {what}'")
        if len(src) != len(dst):
            raise ValueError(
                f"the {what} have {len(src):,} src and {len(dst):,} dst; give one each"
            )
        return src, dst

    def are_all_edges(self) -> bool:
        """Whether the pairs are the edge set's own rows, in order."""
        return (
            len(self) == self.edges.size
            and np.array_equal(self.src, self.edges.src)
            and np.array_equal(self.dst, self.edges.dst)
        )

    def rows_for(self, given: Any, mend: str | None = None) -> ExampleRows:
        """Each pair's edge, if `given` names a column. `mend` is for a pair without just one."""
        if self.part is not None:
            return ExampleRows(self.part.source, self.part.ids, len(self))
        if not isinstance(given, str) or is_all(given) or self.are_all_edges():
            return ExampleRows(self.edges, None, len(self))
        self.edges.column(given)  # an unknown name is the first thing to tell
        pairs = backend_of(self.graph).pairs(self.graph, self.name)
        offsets, ids = pairs.edges_between(self.src, self.dst)
        mend = mend or f"give the values of {given!r}, not its name"
        cause = f"with its dst it is not exactly one edge of {self.name!r}"
        refuse(self.src, np.diff(offsets) != 1, "the pairs' src", f"{cause}, so {mend}")
        return ExampleRows(self.edges, ids, len(self))

    def set_relation(self, negatives: Any, label_columns: Collection[str]) -> None:
        """Read each pair's relation, if the negatives or the split name a column of them."""
        relation = negatives.relation if isinstance(negatives, Negatives) else None
        if relation in label_columns:
            raise ValueError(
                f"the labels are the relations, {relation!r}, which negatives by relation would "
                "give away; leave out labels= or relation="
            )
        if relation is None and self.part is not None and self.part.relation not in label_columns:
            relation = self.part.relation
        if relation is None:
            return
        mend = (
            "its relation is not known; give all of the set's edges, or a part of split_links, "
            "whose parts= takes a split of your own"
        )
        table, ids, _ = self.rows_for(relation, mend)
        assert isinstance(table, EdgeSet)
        relations = relations_of(table, self.name, relation)
        self.relation = relation
        self.relations = relations if ids is None else relations[ids]
