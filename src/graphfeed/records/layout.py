"""All records of a job must be alike, since one schema or one header describes them."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from graphfeed.arrays.parsing import as_validity
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import Seeds

Table = TypeVar("Table", bound=Rows)
ABSENT = "absent"


class RecordLayout:
    """The sets, seeds and columns of a job's sample of examples."""

    def __init__(self, samples: Sequence[Batch]) -> None:
        self._with_gaps = set()
        self._vocabularies = {}
        for sample in samples:
            for title, rows in _tables(sample):
                for name, column in rows.columns.items():
                    if column.valid is not None:
                        self._with_gaps.add((title, name))
                    if column.vocabulary is not None:
                        self._vocabularies[title, name] = column.vocabulary
        self._facts = dict(_facts(self._with_masks(samples[0])))

    def conform(self, batch: Batch) -> Batch:
        """The batch with a validity mask wherever a sample has one. Other differences stop."""
        batch = self._with_masks(batch)
        facts = dict(_facts(batch))
        for subject in self._facts | facts:
            expected = self._facts.get(subject, ABSENT)
            found = facts.get(subject, ABSENT)
            if found != expected:
                raise ValueError(
                    f"{subject} is {expected} in some examples and {found} in others, but all "
                    "records must be alike; give every batch the same sets, columns and dtypes, "
                    "and make a column that may have gaps a masked array"
                )
        self._check_vocabularies(batch)
        return batch

    def _check_vocabularies(self, batch: Batch) -> None:
        tables = dict(_tables(batch))
        for (title, name), expected_words in self._vocabularies.items():
            words: Any = tables[title].column(name).vocabulary
            if words is not expected_words and words.tolist() != expected_words.tolist():
                raise ValueError(
                    f"the column {name!r} of {title} has other categories in some examples than "
                    "in others; give it one vocabulary"
                )

    def _with_masks(self, batch: Batch) -> Batch:
        if not self._with_gaps:
            return batch
        nodes = {name: self._masked(repr(name), rows) for name, rows in batch.nodes.items()}
        edges = {name: self._masked(repr(name), rows) for name, rows in batch.edges.items()}
        seeds = {name: self._masked(_seeds_title(name), rows) for name, rows in batch.seeds.items()}
        context = self._masked("the context", batch.context)
        return batch.replace(nodes=nodes, edges=edges, seeds=seeds, context=context)

    def _masked(self, title: str, rows: Table) -> Table:
        columns = rows.columns
        for name, column in columns.items():
            if column.valid is None and (title, name) in self._with_gaps:
                valid = as_validity(np.ones(len(column), bool), column.values)
                columns[name] = column.replace(valid=valid)
        return rows.replace(columns=columns)


def _seeds_title(name: str) -> str:
    return f"the seeds {name!r}"


def _tables(batch: Batch) -> Iterator[tuple[str, Rows]]:
    """Each table, and what a message calls it."""
    yield "the context", batch.context
    for name, rows in batch.sets.items():
        yield repr(name), rows
    for name, seeds in batch.seeds.items():
        yield _seeds_title(name), seeds


def _facts(batch: Batch) -> Iterator[tuple[str, str]]:
    """All that a schema says, in words: a subject, and what it is."""
    yield "the graph", "whole" if batch.whole else "a sample"
    for title, rows in _tables(batch):
        yield title, _role(rows)
        for name, description in rows.describe().items():
            pointing = f" that points into {rows.refs[name]!r}" if name in rows.refs else ""
            yield f"the column {name!r} of {title}", description + pointing


def _role(rows: Rows) -> str:
    if isinstance(rows, EdgeSet):
        return f"edges from {rows.src_set!r} to {rows.dst_set!r}"
    if isinstance(rows, NodeSet):
        if rows.keys is None:
            return "nodes without keys"
        return (
            "nodes with text keys" if isinstance(rows.keys, Ragged) else "nodes with integer keys"
        )
    if isinstance(rows, Seeds):
        return f"{rows.kind} seeds with the targets {list(rows.targets)}"
    return "a table"
