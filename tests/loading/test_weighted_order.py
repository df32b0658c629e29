"""`Loader(weights=...)`."""

import json

import numpy as np
import pytest
from helpers import chi_square_passes, digest, random_graph

import graphfeed as gf

SIZES = np.array([1, 9, 2, 8, 1, 1, 7, 2, 500, 3, 9, 1])
WEIGHTS = np.array([0, 1, 2, 3, 4, 5, 1, 2, 0, 0.5, 3, 0])
GRAPHS = gf.GraphTask(gf.Graph.from_edges([0], [0], node_sizes=SIZES))
NODES = gf.NodeTask(random_graph(), range(12), gf.Neighbors([2]))


def drawn(loader):
    return [example for batch in loader for example in batch.seed.example[batch.seed.mask]]


@pytest.mark.parametrize("options", [{}, {"pad": gf.Budget(12)}], ids=["plain", "packed"])
def test_draws_are_in_proportion_to_the_weights(options):
    loader = gf.Loader(GRAPHS, 6, weights=WEIGHTS, threads=0, **options)
    epochs = [drawn(loader) for _ in range(1000)]
    assert {len(epoch) for epoch in epochs} == {12}
    counts = np.bincount(np.ravel(epochs), minlength=12)
    assert not counts[WEIGHTS == 0].any()
    assert chi_square_passes(counts[WEIGHTS > 0], WEIGHTS[WEIGHTS > 0])


def test_one_draw_says_nothing_of_the_next():
    task = gf.GraphTask(GRAPHS.graph, np.zeros(20_000, int))
    halves = np.array(drawn(gf.Loader(task, 5000, weights=np.ones(20_000)))) // 10_000
    assert chi_square_passes(np.bincount(2 * halves[::2] + halves[1::2]), [1] * 4)


@pytest.mark.parametrize(
    "weights", [[1e308] * 11 + [0], [5e-324] * 11 + [0], [True] * 11 + [False]]
)
def test_only_the_proportions_count(weights):
    expected = drawn(gf.Loader(NODES, 5, weights=[1] * 11 + [0]))
    assert drawn(gf.Loader(NODES, 5, weights=weights)) == expected


@pytest.mark.parametrize("task", [GRAPHS, NODES], ids=["graphs", "nodes"])
@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"devices": 2}], ids=str)
def test_ranks_share_the_draws_of_one_loader(task, options):
    whole = drawn(gf.Loader(task, 5, weights=WEIGHTS))
    ranks = [gf.Loader(task, 5, weights=WEIGHTS, rank=r, world_size=2, **options) for r in (0, 1)]
    kept = 10 if options.get("drop_last") else 12
    assert sorted(drawn(ranks[0]) + drawn(ranks[1])) == sorted(whole[:kept])
    assert {len(list(loader)) for loader in ranks for _ in range(5)} == {len(ranks[0])}


@pytest.mark.parametrize("pad", [False, True])
def test_it_resumes_from_every_step(pad):
    def loader(**options):
        return gf.Loader(GRAPHS, 3, weights=WEIGHTS, pad=pad, **options)

    whole, first = list(loader(threads=0)), loader(threads=2)
    for step, _ in zip(range(1, len(whole)), first, strict=False):
        resumed = loader()
        resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert digest(resumed) == digest(whole[step:])


def test_a_state_knows_the_weights():
    loaders = [gf.Loader(NODES, 3, shuffle=True, weights=w) for w in (None, WEIGHTS, WEIGHTS + 1)]
    for saved, loaded in [(0, 1), (1, 0), (1, 2)]:
        with pytest.raises(ValueError, match=r"saved with(out)? weights"):
            loaders[loaded].load_state_dict(loaders[saved].state_dict())


def test_a_found_budget_follows_the_weights():
    assert gf.Loader(GRAPHS, 4, weights=WEIGHTS, pad=True).budget.nodes["node"] < 50
    star = gf.Graph.from_edges(np.arange(1, 500), np.zeros(499, int))
    task = gf.NodeTask(star, None, gf.Neighbors([20], disjoint=True))
    loader = gf.Loader(task, 10, weights=np.r_[500, np.ones(499)], pad=True)
    assert len(drawn(loader)) == 500 and loader.trimmed == 0


def test_changing_the_array_later_changes_nothing():
    weights = WEIGHTS.copy()
    loader = gf.Loader(NODES, 5, weights=weights)
    assert np.array_equal(weights, WEIGHTS)
    weights[:] = 1
    assert drawn(loader) == drawn(gf.Loader(NODES, 5, weights=WEIGHTS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1] * 11 + [-1]}, r"weights\[11\] is -1"),
        ({"weights": [1] * 11 + [np.nan]}, r"weights\[11\] is nan"),
        ({"weights": [np.inf] + [1] * 11}, r"weights\[0\] is inf"),
        ({"weights": [1] * 11}, "one for each of the task's 12"),
        ({"weights": [0] * 12}, "all 0"),
        ({"weights": ["a"] * 12}, "give numbers"),
        ({"weights": WEIGHTS, "shuffle": False}, "leave shuffle=False out"),
    ],
)
def test_bad_weights(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gf.Loader(NODES, 4, **options)
