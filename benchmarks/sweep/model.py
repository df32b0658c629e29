"""Predict each cell's time from the same call's times on the reference shapes.

predicted = a fixed cost a call + a fixed cost for each further set or column + a cost a byte
"""

from collections import defaultdict
from dataclasses import dataclass

from benchmarks.sweep.shapes import REFERENCES, SHAPES
from benchmarks.sweep.timing import Cell

GOAL = 4
# Each cost is a difference of two times, which noise can bring to nothing. So it has a floor.
COPY_SECONDS_A_BYTE = 1e-10
LEAST_OWN_SHARE = 0.05


@dataclass
class Costs:
    """One call's costs on one kind of input, in seconds."""

    tiny: Cell
    a_part: float = 0
    an_id_byte: float = 0
    a_column_byte: float = 0

    @property
    def a_call(self):
        return own_seconds(self.tiny)

    def predict(self, cell):
        """The fixed cost pays for as much as the tiny input has."""
        return (
            self.a_call
            + self.a_part * max(cell.parts - self.tiny.parts, 0)
            + self.an_id_byte * max(cell.id_bytes - self.tiny.id_bytes, 0)
            + self.a_column_byte * max(cell.column_bytes - self.tiny.column_bytes, 0)
        )

    def left_over(self, cell):
        """The part of a cell's time that the costs so far do not explain."""
        return max(own_seconds(cell) - self.predict(cell), 0)


@dataclass
class Result:
    cell: Cell
    costs: Costs

    @property
    def measured(self):
        return own_seconds(self.cell)

    @property
    def predicted(self):
        return self.costs.predict(self.cell)

    @property
    def ratio(self):
        return self.measured / self.predicted


def own_seconds(cell):
    """The time less that of the framework's constructors."""
    return max(cell.seconds - cell.constructor_seconds, LEAST_OWN_SHARE * cell.seconds)


def a_byte(seconds, count):
    return max(seconds / count if count > 0 else 0, COPY_SECONDS_A_BYTE)


def fit(cells, references):
    """The costs, from one call's cells by shape. Each explains what the earlier ones left over."""
    tiny = cells[references.tiny]
    usual = cells[references.usual]
    costs = Costs(tiny)
    column_bytes = usual.column_bytes - tiny.column_bytes
    if references.bare:
        bare = cells[references.bare]
        costs.an_id_byte = a_byte(costs.left_over(bare), bare.id_bytes - tiny.id_bytes)
        costs.a_column_byte = a_byte(costs.left_over(usual), column_bytes)
    else:
        all_bytes = usual.id_bytes - tiny.id_bytes + column_bytes
        costs.an_id_byte = costs.a_column_byte = a_byte(costs.left_over(usual), all_bytes)
    if many := cells.get(references.tiny_of_many):
        costs.a_part = costs.left_over(many) / (many.parts - tiny.parts)
    return costs


def results_of(cells):
    """A result for each cell on an odd shape, unless it or one of its references failed."""
    groups = defaultdict(dict)
    for cell in cells:
        if cell.error is None:
            groups[cell.call, SHAPES[cell.shape].kind][cell.shape] = cell
    results = []
    for (_, kind), group in groups.items():
        references = REFERENCES[kind]
        needed = {references.tiny, references.usual, references.bare} - {None}
        if needed <= group.keys():
            costs = fit(group, references)
            odd = [shape for shape in group if shape not in (*needed, references.tiny_of_many)]
            results += [Result(group[shape], costs) for shape in odd]
    return results
