"""The public API under arrays in odd forms, and under spoiled ones: right answers, or errors."""

import copy

import numpy as np
import pytest
from helpers import SEEDS, digest
from hypothesis import Phase, given, settings

import graphfeed as gf

EXTREMES = [-1, 0, 2**40, 2**62, 2**63 - 1, -(2**63), 2**64 - 1, 2**70, np.nan, np.inf, 0.5]
NONSENSE = [
    None,
    "x",
    b"x",
    {},
    [[]],
    [None],
    [[1], [1, 2]],
    object(),
    1j,
    np.datetime64("NaT", "s"),
    True,
]


def clean():
    rng = np.random.default_rng(0)
    src, dst = rng.integers(0, 6, (2, 12))
    return {
        "src": src, "dst": dst, "size": 6, "ids": np.array([3, 0, 3]), "others": np.array([1, 2, 5]),
        "w": rng.integers(0, 4, 12), "t": rng.integers(0, 9, 12), "times": np.array([4, 9, 2]), "window": 5,
        "fanouts": np.array([2, 1]), "batch_size": 2, "seed": 1, "k": 2, "indices": np.array([2, 0]),
        "indptr": np.array([0, 2, 2, 5, 9, 10, 12]), "sizes": np.array([2, 4]), "refs": np.array([1, 0, 5, 2, 2, 3]),
        "small_src": np.array([0, 2, 5]), "small_dst": np.array([1, 3, 4]), "keys": np.array([9, 4, 7, 1, 3, 0]),
        "budget": 9, "rank": 1, "world_size": 2, "fixed": np.array([[0, 1], [2, 3], [4, 5]]),
    }  # fmt: skip


def graph_of(a, **options):
    data = {"x": np.arange(6.0), "lists": gf.Ragged(np.arange(12), a["indptr"])}
    return gf.Graph.from_edges(
        a["src"],
        a["dst"],
        a["size"],
        node_data=data,
        edge_data={"w": a["w"], "t": a["t"]},
        **options,
    )


def loaded(task, a, **options):
    options |= {name: a[name] for name in ("seed", "rank", "world_size")}
    return [
        *gf.Loader(task, a["batch_size"], shuffle=True, threads=0, **options),
        task.take(a["indices"]),
    ]


def nodes(a):
    sampler = gf.Neighbors(a["fanouts"], weight="w", window=a["window"])
    return loaded(
        gf.NodeTask(
            graph_of(a, edge_time="t"), a["ids"], sampler, time=a["times"], columns=["x", "lists"]
        ),
        a,
    )


def csc(a):
    sparse = gf.Sparse(np.arange(12.0), a["dst"], a["indptr"], a["size"])
    graph = gf.Graph.from_csc(a["indptr"], a["src"], node_data={"s": sparse})
    return loaded(gf.NodeTask(graph, a["ids"], gf.Neighbors(a["fanouts"], replace=True)), a)


def links(a):
    graph, pairs = graph_of(a, undirected=True), (a["ids"], a["others"])
    tasks = [
        gf.LinkTask(graph, pairs, gf.Labor(a["fanouts"]), negatives=each, columns=["x"])
        for each in (
            gf.Negatives(a["k"], by="degree", exclude=(a["src"], a["dst"])),
            np.asarray(a["fixed"]),
        )
    ]
    return [batch for task in tasks for batch in loaded(task, a)]


def whole_graphs(a):
    own = gf.NodeSet(a["size"], {"r": a["refs"]}, keys=a["keys"], sizes=a["sizes"], refs={"r": "n"})
    graph = gf.Graph({"n": own}, {"e": gf.EdgeSet("n", a["small_src"], "n", a["small_dst"])})
    graph = gf.Graph.concat(graph.unbatch() * 2)
    batches = loaded(gf.GraphTask(graph, a["ids"]), a, pad=gf.Budget(a["budget"]))
    return [
        batch.replace(nodes={"n": batch.node.replace(_columns={}, refs={})}) for batch in batches
    ]


def groups(a):
    split = gf.split_links(graph_of(a), val=0.2, seed=a["seed"])
    members = gf.Ragged(a["src"], np.unique(a["indptr"]))
    return loaded(gf.GroupTask(split.graph, members, gf.Neighbors(a["fanouts"]), columns=[]), a)


def renumbering(a):
    unique, positions = gf.unique_and_compact(a["src"])
    nodes, pairs = gf.unique_and_compact_node_pairs(
        (a["src"], a["src"][::-1] if np.ndim(a["src"]) else a["dst"])
    )
    rows = gf.NodeSet(6, keys=a["keys"]).lookup(np.atleast_1d(a["keys"])[::-1])
    return [np.asarray(each).tolist() for each in (unique, positions, nodes, *pairs, rows)]


CALLS = [nodes, csc, links, whole_graphs, groups, renumbering]


def outcome(call, arguments):
    result = call(arguments)
    return result if call is renumbering else digest(result)


def disguised(rng, value):
    """The same numbers in another dtype, byte order, layout or container."""
    kind = rng.choice(["i1", "u1", "i2", ">i2", "u4", "i4", ">i4", "i8", ">i8", "u8", ">u8"])
    if np.ndim(value) == 0:
        return np.dtype(kind).type(value)
    array = value.astype(kind)
    match rng.integers(6):
        case 0:
            array = np.repeat(array, 3, axis=0)[::3]
        case 1:
            array = array[::-1].copy()[::-1]
        case 2:
            array = np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(
                array.shape
            )
        case 3:
            array = np.asfortranarray(array)
            array.setflags(write=False)
        case 4:
            return value.tolist()
    return array


def spoiled(rng, value):
    extreme = EXTREMES[rng.integers(len(EXTREMES))]
    if rng.random() < 0.15:
        return NONSENSE[rng.integers(len(NONSENSE))]
    if np.ndim(value) == 0:
        return extreme
    changed = value.astype(object)
    changed.flat[rng.integers(value.size)] = extreme
    forms = [changed.tolist()] * 5 + [
        value[:0],
        value[1:],
        value[None],
        value[0],
        value[::-1],
        np.r_[value, value],
    ]
    forms += [value.astype(kind) for kind in ("f2", "f8", bool, "c8", "U3", "M8[s]", object)]
    return forms[rng.integers(len(forms))]


@pytest.mark.parametrize("call", CALLS)
@settings(max_examples=settings().max_examples // 4, phases=[Phase.generate])
@given(seed=SEEDS)
def test_odd_forms_give_the_same_bytes_and_are_not_changed(call, seed):
    rng = np.random.default_rng(seed)
    kept = {"times", "t"} if call is nodes else set()  # their dtype is the batch's
    odd = {
        name: value if name in kept else disguised(rng, value) for name, value in clean().items()
    }
    before = copy.deepcopy(odd)
    assert outcome(call, odd) == outcome(call, clean())
    assert all(np.array_equal(odd[name], before[name]) for name in odd)


class Noting(dict):
    def __getitem__(self, name):
        self.used[name] = True
        return super().__getitem__(name)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("call", CALLS)
@settings(max_examples=3 * settings().max_examples, phases=[Phase.generate])
@given(seed=SEEDS)
def test_spoiled_arguments_give_errors_or_sound_batches(call, seed):
    rng, arguments = np.random.default_rng(seed), Noting(clean())
    arguments.used = {}
    call(arguments)
    name = rng.choice(list(arguments.used))
    arguments[name] = spoiled(rng, arguments[name])
    try:
        result = call(arguments)
    except (ValueError, TypeError, MemoryError) as error:
        assert str(error)
        return
    for batch in result if call is not renumbering else ():
        digest([batch])
        for edges in batch.edges.values():
            for ends, of in ((edges.src, edges.src_set), (edges.dst, edges.dst_set)):
                assert ((ends >= 0) & (ends < batch.nodes[of].size)).all()
        assert ((batch.node.ids >= 0) == batch.node.mask).all()
