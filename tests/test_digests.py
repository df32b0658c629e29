"""The bytes that a seed gives, for every task, sampler and padding mode.

A change to them breaks users' runs, and needs an entry in the changelog. After one that is meant,
`python tests/test_digests.py` writes the digests anew.
"""

import hashlib
import json
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from helpers import digest, molecules, random_graph, recorded

import graphfeed as gf

DIGESTS = Path(__file__).with_name("digests.json")
PADDINGS = {
    "plain": {},
    "padded": {"pad": True},
    "stacked": {"devices": 2},
    "ranked": {"rank": 1, "world_size": 3},
}


def shop(timed=False):
    """Users and items, with a reverse, an undirected set, keys, text, gaps and refs."""
    rng = np.random.default_rng(1)
    users = {
        "x": rng.random((40, 3), np.float32),
        "y": np.ma.MaskedArray(rng.integers(0, 3, 40), rng.random(40) < 0.2),
        "t": rng.integers(0, 30, 40),
        "likes": rng.integers(-1, 25, 40),
    }
    items = {"title": [f"item {n}" * (n % 3) for n in range(25)], "y": rng.integers(0, 2, 25)}
    time = "t" if timed else None

    def edges(src_set, src_size, dst_set, dst_size, count, **options):
        data = {
            "t": rng.integers(0, 60, count),
            "w": rng.random(count),
            "ok": rng.random(count) < 0.8,
        }
        src, dst = rng.integers(0, src_size, count), rng.integers(0, dst_size, count)
        return gf.EdgeSet(src_set, src, dst_set, dst, data, time=time, **options)

    keys = [f"u{n}" for n in range(40)]
    return gf.Graph(
        {
            "user": gf.NodeSet(40, users, time=time, keys=keys, refs={"likes": "item"}),
            "item": gf.NodeSet(25, items),
        },
        {
            "buys": edges("user", 40, "item", 25, 300, reverse="sold"),
            "knows": edges("user", 40, "user", 40, 120, undirected=True),
        },
    )


STEPS = [gf.Step("sold", 3, name="items"), gf.Step("buys", 2, inputs="items"), gf.Step("knows", 2)]
SAMPLERS = {
    "uniform": gf.Neighbors([3, 2]),
    "all": gf.Neighbors([-1]),
    "layered": gf.Neighbors([3, 2], layered=True),
    "disjoint": gf.Neighbors([3, 2], disjoint=True),
    "replace": gf.Neighbors([3, 2], replace=True),
    "out": gf.Neighbors([3, 2], direction="out"),
    "weighted": gf.Neighbors([3, 2], weight="w", where="ok"),
    "top": gf.Neighbors([3, 2], weight="w", strategy="top"),
    "labor": gf.Labor([3, 2]),
    "labor-weighted": gf.Labor([3, 2], weight="w"),
    "plan": gf.Plan(STEPS),
}
LATEST = gf.Neighbors([3, 2], strategy="latest", window=30, inclusive=True)


def node_task(sampler, timed=False):
    return gf.NodeTask(shop(timed), {"user": None}, sampler, labels="y")


def link_task(sampler, timed=False, **options):
    split = gf.split_links(shop(timed), "buys")
    return gf.LinkTask(split.graph, split.train, sampler, negatives=gf.Negatives(2, **options))


def pile():
    return molecules(60, refs={"angles": "edge"}, edges=["order", "angles"])[1]


def records(kind, form):
    folder = tempfile.TemporaryDirectory()
    return recorded(kind, form, Path(folder.name))[1], folder


USUAL = SAMPLERS["uniform"]
TASKS = {
    **{f"node-{name}": partial(node_task, sampler) for name, sampler in SAMPLERS.items()},
    **{f"link-{name}": partial(link_task, sampler) for name, sampler in SAMPLERS.items()},
    "node-few": lambda: gf.NodeTask(random_graph(), range(40), USUAL, labels="y"),
    "node-sets": lambda: gf.NodeTask(shop(), {"user": None, "item": None}, USUAL, labels="y"),
    "node-timed": partial(node_task, USUAL, True),
    "node-latest": partial(node_task, LATEST, True),
    "node-components": lambda: gf.NodeTask(pile(), range(0, 200, 5), USUAL, labels="z"),
    "node-visible": lambda: gf.NodeTask(random_graph(), range(40), USUAL, labels="y", columns="y"),
    "link-timed": partial(link_task, USUAL, True, by="degree", corrupt="both"),
    "link-fixed": lambda: gf.LinkTask(
        random_graph(), np.arange(80).reshape(2, 40), USUAL, negatives=np.arange(80).reshape(40, 2)
    ),
    "link-components": lambda: gf.LinkTask(
        graph := pile(), (graph.edge.src, graph.edge.dst), USUAL, negatives=1
    ),
    "group": lambda: gf.GroupTask(
        shop(), {"user": [[n, 39 - n] for n in range(30)]}, USUAL, labels=np.arange(30)
    ),
    "graph": lambda: gf.GraphTask(molecules(60)[1], labels="y"),
    "graph-undirected": lambda: gf.GraphTask(molecules(60, undirected=True)[1], labels="y"),
    "graph-refs": lambda: gf.GraphTask(pile(), labels={"graph": "y", "node": "z"}),
    **{
        f"{form}-{kind}": partial(records, kind, form)
        for form in ("tfgnn", "agl")
        for kind in ("node", "link", "graph")
    },
}
BUDGETS = {
    "node-uniform": gf.Budget(edges=20, trim=True),
    "node-layered": gf.Budget(edges=25, trim=True),
    "graph": gf.Budget(nodes=24, edges=30, fill={"z": 7}),
}


def plain(keys):
    return (
        [plain(end) for end in keys]
        if isinstance(keys, tuple)
        else keys
        if keys is None
        else keys.tolist()
    )


def digest_of(loader):
    """Of the first and last steps of two epochs: each array, and the keys and hops."""
    steps = [
        step for _ in range(2) for own in [list(loader)] for step in (*islice(own, 3), own[-1])
    ]
    batches = [batch for step in steps for batch in getattr(step, "devices", [step])]
    rest = [
        [
            [(name, rows.hop_sizes) for name, rows in batch.sets.items()],
            [plain(rows.keys) for rows in (*batch.nodes.values(), *batch.seeds.values())],
            [(dict(block.num_src), dict(block.num_dst)) for block in batch.blocks],
        ]
        for batch in batches
    ]
    return hashlib.sha256((digest(steps) + json.dumps(rest, default=int)).encode()).hexdigest()[:16]


def digests_of(name):
    made = TASKS[name]()
    task = made[0] if isinstance(made, tuple) else made
    modes = PADDINGS | ({"budget": {"pad": BUDGETS[name]}} if name in BUDGETS else {})
    return {
        mode: digest_of(gf.Loader(task, 6, shuffle=True, seed=5, threads=1, **options))
        for mode, options in modes.items()
    }


@pytest.mark.parametrize("name", TASKS)
def test_a_seed_gives_the_same_batches_as_ever(name):
    assert digests_of(name) == json.loads(DIGESTS.read_text())[name]


if __name__ == "__main__":
    DIGESTS.write_text(json.dumps({name: digests_of(name) for name in TASKS}, indent=1) + "\n")
