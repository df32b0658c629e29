"""One property over every task, kind of graph, loader option and adapter. See `crossings.py`."""

import pytest
from crossings import check_crossing
from helpers import SEEDS
from hypothesis import given, settings

import graphfeed as gf
from graphfeed.interop.dgl import to_minibatch


def to_minibatch_of_layers(step):
    """A batch without hops must be told how many layers the model has."""
    blocks = getattr(step, "devices", [step])[0].blocks
    return to_minibatch(step, layers=len(blocks) or 2)


ADAPTERS = {
    gf.to_dict: lambda case: True,
    gf.to_pyg: lambda case: True,
    gf.to_kgcnn: lambda case: case.kind == "graph" and len(case.graph.nodes) == 1,
    # It leaves out a positive whose negative is masked, and has no place for a graph's label.
    to_minibatch_of_layers: lambda case: case.kind != "graph" and not case.has_negatives(),
}


@pytest.mark.slow
@settings(max_examples=max(300, settings().max_examples))
@given(SEEDS)
def test_what_must_always_hold(seed):
    check_crossing(seed, ADAPTERS)
