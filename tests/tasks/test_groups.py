"""Examples that are groups of seeds."""

import numpy as np
import pytest

import graphfeed as gf

GRAPH = gf.Graph.from_edges(
    [4, 5, 6, 6], [0, 1, 2, 0], edge_data={"t": [10, 20, 30, 40]}, edge_time="t"
)


def test_a_group_is_one_component_and_sees_only_its_own_past():
    task = gf.GroupTask(
        GRAPH, [[0, 1], [2], [1, 2, 0]], gf.Neighbors([-1]), labels=[7, 8, 9], time=[15, 99, 35]
    )
    batch = task.take([2, 0])
    assert batch.seed.example.tolist() == [2, 2, 2, 0, 0]
    assert batch.seed["label"].tolist() == [9, 9, 9, 7, 7]
    assert batch.node.ids[batch.seed["node"]].tolist() == [1, 2, 0, 0, 1]
    assert [sorted(part.edge["t"].tolist()) for part in batch.unbatch()] == [[10, 20, 30], [10]]
    padded = list(gf.Loader(task, 2, pad=True))
    assert [int(each.seed.mask.sum()) for each in padded] == [3, 3] and padded[0].seed.size == 6


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([[0], []], {}, r"sizes\[1\] is 0"),
        ([[0], [1, 2]], {"labels": np.zeros(3)}, "3 entries for 2 groups"),
        ([[0]], {"labels": [1], "member_labels": [1]}, "not both"),
        ([[0]], {"time": "t"}, "one a group"),
    ],
)
def test_bad_groups(groups, options, message):
    with pytest.raises(ValueError, match=message):
        gf.GroupTask(GRAPH, groups, gf.Neighbors([1]), **{"time": "all", **options})
