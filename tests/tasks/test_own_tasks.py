"""A user's own `Task`, and subclasses of ours that override `build`."""

import json
import re

import numpy as np
import pytest
from helpers import digest, molecules, random_graph

import graphfeed as gf

GRAPH = random_graph()


class Crowds(gf.Task):
    """An example is a node, among a random number of others."""

    def __init__(self, size=50):
        self.size = size
        self.sizes = "a name that Task has too"

    def __len__(self):
        return self.size

    def build(self, examples, rng):
        assert len(examples)
        others = rng.choice(np.arange(100, 200), rng.integers(10, 40), replace=False)
        batch = GRAPH.subgraph(np.concatenate([examples, others]))
        return batch.with_seeds(self.seeds(examples))

    def seeds(self, examples):
        return gf.Seeds.for_nodes(np.arange(len(examples)), examples, examples % 2)


class Uneven(Crowds):
    """Odd examples have two seeds."""

    def seeds(self, examples):
        rows = np.arange(len(examples)).repeat(1 + examples % 2)
        return gf.Seeds.for_nodes(rows, examples[rows])


class Doubled(gf.GraphTask):
    """Each graph twice."""

    def build(self, examples, rng):
        assert len(examples)
        return super().build(examples.repeat(2), rng)


def examples_of(batch):
    return batch.seed.example[batch.seed.mask].tolist()


def test_padding_has_one_shape_and_exact_seeds_and_components():
    loader = gf.Loader(Crowds(), 8, shuffle=True, pad=True)
    batches = [batch for _ in range(10) for batch in loader]
    assert len({(batch.node.size, batch.edge.size) for batch in batches}) == 1
    assert {(batch.seed.size, batch.num_components) for batch in batches} == {(8, 2)}
    for batch in batches[:7]:
        whole = Crowds().take(examples_of(batch))
        assert np.array_equal(batch.edge.ids[batch.edge.mask], whole.edge.ids)


@pytest.mark.parametrize("options", [{}, {"pad": True}, {"devices": 3}], ids=str)
@pytest.mark.parametrize("size", [2, 50])
def test_ranks_share_the_examples_and_build_never_gets_none(options, size):
    ranks = [list(gf.Loader(Crowds(size), 4, rank=r, world_size=3, **options)) for r in range(3)]
    assert len(set(map(len, ranks))) == 1
    assert sorted(e for rank in ranks for b in rank for e in examples_of(b)) == list(range(size))


def test_it_resumes_at_any_thread_count():
    def loader(threads):
        return gf.Loader(Crowds(), 8, shuffle=True, pad=True, threads=threads)

    first, resumed = loader(3), loader(2)
    next(iter(first))
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert digest(resumed) == digest(list(loader(0))[1:])


@pytest.mark.parametrize("pad", [False, True])
def test_adapters_take_its_batches(pad):
    loader = gf.Loader(Crowds(), 8, pad=pad)
    batch = next(iter(loader))
    assert gf.to_pyg(batch).seed_label.tolist() == [0, 1] * 4
    assert gf.to_dict(batch)["seed.label"].tolist() == [0, 1] * 4
    assert not gf.to_dict(loader.take([]))["seed.mask"].any()


@pytest.mark.parametrize(
    ("task", "budget", "option"),
    [
        (Crowds(), gf.Budget(nodes=30), "nodes"),
        (Crowds(), gf.Budget(edges=20), "edges"),
        (Uneven(), gf.Budget(seeds=8), "seeds"),
        (Doubled(molecules(50)[1]), gf.Budget(components=9), "components"),
    ],
)
def test_a_batch_over_budget_names_one_that_does(task, budget, option):
    with pytest.raises(ValueError, match=rf"over the budget.*Budget\({option}=") as error:
        list(gf.Loader(task, 8, shuffle=True, pad=budget))
    named = eval(re.search(r"gf\.Budget\(.*\)", str(error.value))[0])
    loader = gf.Loader(task, 8, shuffle=True, pad=named)
    assert all(len({e for b in loader for e in examples_of(b)}) == 50 for _ in range(5))


def test_the_trial_epoch_meets_a_rare_large_example():
    class OneLarge(Crowds):
        def build(self, examples, rng):
            batch = GRAPH.subgraph(np.arange(150 if 333 in examples else 2))
            return batch.with_seeds(gf.Seeds.for_nodes(np.zeros_like(examples), examples))

    loader = gf.Loader(OneLarge(600), 2, shuffle=True, devices=2)
    assert max(stack.node.mask.sum(1).max() for stack in loader) == 150


def test_batches_of_different_columns_cannot_be_padded():
    def sometimes(batch):
        lists = gf.Ragged(np.zeros(batch.node.size), np.arange(batch.node.size + 1))
        return batch.with_columns({"node": {"list": lists}}) if 9 in batch.seed.example else batch

    with pytest.raises(ValueError, match="some batches have values in column 'list'"):
        list(gf.Loader(Crowds().map(sometimes), 8, pad=True))


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("threads", [0, 2])
def test_a_subclass_of_graph_task_builds_every_batch(pad, threads):
    loader = gf.Loader(Doubled(molecules(400)[1]), 2, pad=pad, threads=threads)
    expected = np.arange(400).repeat(2).reshape(200, 4).tolist()
    assert [batch.seed.example.tolist() for batch in loader] == expected


def test_a_build_that_gives_no_batch_is_refused():
    class Wrong(Crowds):
        def build(self, examples, rng):
            return GRAPH

    with pytest.raises(TypeError, match=r"Wrong\.build gave a Graph"):
        list(gf.Loader(Wrong(), 4))
