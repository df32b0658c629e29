"""A store's prepared indexes, which ranks and later runs share through the cache folder."""

import gc
import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from itertools import islice

import numpy as np
import pytest
from helpers import ROOT, digest, run_python, typed_graph, untimed_sets
from hypothesis import given, settings
from hypothesis import strategies as st

import graphfeed as gf
from graphfeed.arrays import array_files, cache_folder, derived
from graphfeed.arrays.mapped_files import map_of
from graphfeed.sampling import preparing
from graphfeed.sampling.index import prepared_index
from graphfeed.tasks.candidate_order import Candidates, in_order

NODES = 20_000
EDGES = derived.FEWEST_SHARED * 6 // 5  # enough, also without those of weight 0
POSIX = pytest.mark.skipif(sys.platform == "win32", reason="it needs fork or resource limits")


def large_graph(seed=0, edges=EDGES, weights_seed=0):
    rng = np.random.default_rng(seed)
    data = {
        "t": rng.integers(0, 1000, edges, np.int32),
        "w": np.random.default_rng(weights_seed).integers(0, 9, edges, np.uint8),
    }
    ends = rng.integers(0, NODES, (2, edges))
    return gf.Graph.from_edges(*ends, num_nodes=NODES, edge_data=data, edge_time="t")


def weighted(graph):
    task = gf.NodeTask(graph, range(64), gf.Neighbors([4, 4], weight="w"), time=700)
    return digest(gf.Loader(task, 32, threads=1))


def everything(graph):
    """Batches that need each kind of prepared array."""
    samplers = [gf.Neighbors([3], direction="out", strategy="top", weight="w"), gf.Labor([3])]
    tasks = [gf.NodeTask(graph, range(64), sampler, time=700) for sampler in samplers]
    negatives = gf.Negatives(2, by="degree")
    pairs = range(32), range(32, 64)
    tasks.append(gf.LinkTask(graph, pairs, gf.Neighbors([3]), time=500, negatives=negatives))
    return weighted(graph) + "".join(digest(gf.Loader(task, 32, threads=1)) for task in tasks)


@pytest.fixture(scope="module")
def in_memory():
    return large_graph()


@pytest.fixture
def store(in_memory, tmp_path, cache):
    in_memory.save(tmp_path / "g.gf")
    return tmp_path / "g.gf"


@pytest.fixture
def builds(monkeypatch):
    """What this process has built into the cache folder."""
    built = []
    fill = cache_folder._fill

    def counted(root, name, what, *others):
        built.append(what)
        fill(root, name, what, *others)

    monkeypatch.setattr(cache_folder, "_fill", counted)
    return built


def timed_index(graph):
    return prepared_index(graph.edge, "edge", weight="w", unit=np.dtype(np.int64))


# It prints its batches' digest, and each pass over all edges that it made.
RANK = """
import json, sys
sys.path.insert(0, "store")
import graphfeed as gf
from test_shared_indexes import EDGES, everything

passes = []
WHOLE = "count_buckets find_descent count_copies sum_runs runs_are_sorted as_rows checksum _checksum by_pieces checked_weights"

def watched(name, function):
    def call(*arguments, **options):
        sizes = [getattr(each, "size", each) for each in arguments]
        if any(type(size) is int and size >= EDGES * 0.8 for size in sizes):
            passes.append(name)
        return function(*arguments, **options)
    return call

for module in [each for name, each in sys.modules.items() if name.startswith("graphfeed.")]:
    for name in WHOLE.split():
        if hasattr(module, name) and ".kernels." not in module.__name__:
            setattr(module, name, watched(name, getattr(module, name)))
print(flush=True)
sys.stdin.read()
print(json.dumps([everything(gf.open(sys.argv[1])), sorted(passes)]))
"""


def run_together(count, store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", RANK, store]
    ranks = [subprocess.Popen(command, cwd=ROOT / "tests", **pipes) for _ in range(count)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        rank.stdin.close()
    results = []
    for rank in ranks:
        with rank:
            results.append(json.loads(rank.stdout.read()))
    return results


@pytest.mark.slow
def test_ranks_build_once_and_a_later_run_makes_no_pass(store, in_memory, monkeypatch):
    expected = everything(in_memory)
    (first, ours), (second, theirs) = run_together(2, store)
    assert first == second == expected
    passes = ours + theirs
    assert [passes.count(name) for name in ("count_buckets", "sum_runs", "count_copies")] == [1] * 3
    ((later, passes),) = run_together(1, store)
    # Files of less than 1 MiB, here the weights and the numbers of parallel edges, are always read.
    assert later == expected and set(passes) <= {"checksum", "_checksum"} and len(passes) <= 2


def test_a_stores_index_is_mapped_and_others_stay_in_memory(store, in_memory, cache, tmp_path):
    index = timed_index(gf.open(store))
    arrays = [*index.adjacency, index.weights, index.visible_from, index.sums, index.by_neighbor]
    assert all(map_of(array)[0].path.startswith(str(cache)) for array in arrays)
    assert index.in_edge_order and not any(array.flags.writeable for array in arrays)
    held = cache_folder.contents(cache)
    assert sum(each.size for each in held) < 34 * EDGES  # no scratch file stays
    large_graph(edges=10_000).save(tmp_path / "small.gf")
    for graph in (in_memory, gf.open(tmp_path / "small.gf")):
        assert map_of(timed_index(graph).by_neighbor) is None
    assert len(cache_folder.contents(cache)) == len(held)


def test_a_copy_shares_the_index_and_a_changed_graph_does_not(store, tmp_path, builds):
    before = weighted(gf.open(store))
    builds.clear()
    assert weighted(gf.open(shutil.copytree(store, tmp_path / "copy.gf"))) == before
    assert builds == []
    changed = large_graph(weights_seed=1)
    expected = weighted(changed)
    assert expected != before
    assert weighted(gf.open(store).with_columns({"edge": {"w": changed.edge["w"]}})) == expected
    changed.save(store)
    assert weighted(gf.open(store)) == expected


def test_a_file_edited_in_place_neither_gets_nor_spoils_an_index(store, tmp_path, in_memory):
    intact = shutil.copytree(store, tmp_path / "copy.gf")
    changed = large_graph(weights_seed=1)
    (file,) = store.glob("*edge.w.*")
    np.save(file, changed.edge["w"])
    for _ in range(2):
        assert weighted(gf.open(store, verify=False)) == weighted(changed)
        assert weighted(gf.open(intact)) == weighted(in_memory)


DAMAGE = {
    "flipped": lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:],
    "cut": lambda data: data[: len(data) // 2],
    "missing": None,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["arrays.json", "*.bin"])
def test_a_damaged_cache_file_costs_only_time(store, cache, builds, damage, pattern):
    expected = weighted(gf.open(store))
    built = sorted(builds)
    builds.clear()
    for folder in cache.glob("entries/*/files"):
        for file in list(folder.glob(pattern))[:1]:
            if DAMAGE[damage] is None:
                file.unlink()
            else:
                file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert weighted(gf.open(store)) == expected
    assert builds and set(builds) <= set(built)


KILLED = """
import itertools, os, shutil, sys
sys.path.insert(0, "store")
import graphfeed as gf
from test_shared_indexes import weighted

def run():
    return weighted(gf.open(sys.argv[1]))

expected = run()
for last in itertools.count():
    shutil.rmtree(os.environ["GRAPHFEED_CACHE"] + "/entries")
    if not os.fork():
        calls = itertools.count()
        events = "os.truncate", "os.rename"
        sys.addaudithook(lambda event, _: event in events and next(calls) == 7 * last + 2 and os._exit(9))
        run()
        os._exit(0)
    killed = os.wait()[1]
    assert run() == expected
    if not killed:
        break
assert last > 3
"""


@POSIX
def test_a_killed_build_costs_only_time(store):
    run_python("-c", KILLED, store)


@pytest.mark.parametrize("why", ["read-only", "bound", pytest.param("full", marks=POSIX)])
def test_without_room_it_is_built_in_memory(store, in_memory, cache, monkeypatch, request, why):
    expected = weighted(in_memory)
    if why == "read-only":
        cache.touch()  # permissions would not stop root
    elif why == "bound":
        monkeypatch.setenv("GRAPHFEED_CACHE_SIZE", "6MB")
    else:
        import resource

        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits))
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, limits[1]))
    graph = gf.open(store)
    assert weighted(graph) == expected and map_of(timed_index(graph).weights) is None
    assert sum(file.stat().st_size for file in cache.glob("entries/**/*")) < 6e6
    monkeypatch.setattr(derived, "FEWEST_WARNED_OF", EDGES)
    with pytest.warns(UserWarning, match="for itself"):
        timed_index(gf.open(store))


def test_an_index_is_not_evicted_while_a_graph_uses_it(store, cache):
    def evict_all():
        gc.collect()
        for held in cache_folder.contents(cache):
            cache_folder.evict(cache, held.name)
        return [held.what for held in cache_folder.contents(cache)]

    graph = gf.open(store)
    timed_index(graph)
    assert "the index of 'edge' for time, weight='w'" in evict_all()
    del graph
    assert evict_all() == []


def test_a_bad_weight_is_named_and_leaves_nothing(tmp_path, cache, in_memory):
    weights = np.ones(EDGES)
    weights[-5] = -1
    in_memory.with_columns({"edge": {"w": weights}}).save(tmp_path / "g.gf")
    with pytest.raises(ValueError, match=rf"edge\['w'\]\[{EDGES - 5}\] is -1"):
        prepared_index(gf.open(tmp_path / "g.gf").edge, "edge", weight="w")
    assert cache_folder.contents(cache) == []


def test_building_takes_no_memory_for_each_edge(store, tmp_path, monkeypatch):
    everything(gf.open(store))  # compiles the kernels
    monkeypatch.setenv("GRAPHFEED_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("graphfeed.graph.adjacency.MOST_SORTED_IN_MEMORY", 1000)
    for module in (derived, preparing):
        monkeypatch.setattr(module, "PIECE", 1 << 12)
    graph = gf.open(store)
    tracemalloc.start()
    try:
        everything(graph)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * EDGES


def test_keys_mirrors_and_long_rows_are_worked_out_once(tmp_path, cache, builds):
    rng = np.random.default_rng(0)
    src, dst = rng.integers(0, EDGES, (2, EDGES))
    tags = gf.Ragged(np.zeros(EDGES, np.int8), np.r_[0, np.arange(EDGES - 1), EDGES])
    nodes = gf.NodeSet(EDGES, {"tags": tags}, keys=np.arange(EDGES, dtype=np.int32) * 3)
    edges = {"to": gf.EdgeSet("n", src, "n", dst), "back": gf.EdgeSet("n", dst, "n", src)}
    graph = gf.Graph({"n": nodes}, edges)
    graph.save(tmp_path / "g.gf")

    def use(graph):
        assert graph.node.lookup([9, 300]).tolist() == [3, 100]
        task = gf.LinkTask(graph, {"to": (src[:8], dst[:8])}, gf.Neighbors([2]))
        return digest(gf.Loader(task, 4, pad=True, threads=1))

    assert use(gf.open(tmp_path / "g.gf")) == use(graph)
    assert all(any(word in what for what in builds) for word in ("keys", "mirrors", "longest"))
    builds.clear()
    assert use(gf.open(tmp_path / "g.gf")) == use(graph) and builds == []


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_any_graph_gives_the_same_batches_through_the_cache(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    graph = typed_graph(rng, times=True)
    path = tmp_path_factory.mktemp("tiny") / "g.gf"
    graph.save(path)
    options = [{"weight": "w"}, {"where": "ok"}, {"strategy": "top", "weight": "w"}]
    direction, end = [("in", "dst_set"), ("out", "src_set")][rng.integers(2)]
    sampler = gf.Neighbors([2, 2], direction=direction, **rng.choice(options))
    seeds = {getattr(graph.edges["e0"], end): None}
    time = [3, "all"][rng.integers(2)]

    def batches(graph):
        task = gf.NodeTask(graph, seeds, sampler, time=time, timeless=untimed_sets(graph))
        return digest(islice(gf.Loader(task, 4, threads=1), 2))

    expected = batches(graph)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(derived, "FEWEST_SHARED", 0)
        patch.setattr(array_files, "SMALLEST_FILE", 40)
        for module in (derived, preparing):
            patch.setattr(module, "PIECE", 3)
        assert batches(gf.open(path)) == batches(gf.open(path)) == expected


@given(st.integers(0, 2**32), st.booleans(), st.booleans())
def test_candidates_are_sorted_by_component_and_then_time(seed, interleaved, timed):
    rng = np.random.default_rng(seed)
    component = rng.integers(0, 3, rng.integers(1, 30), np.int32)
    component = component if interleaved else np.sort(component)
    size = len(component)
    rows = gf.NodeSet.of(size, {}, num_components=3, interleaved=interleaved, component=component)
    ticks = rng.integers(0, 4, size) * timed
    nodes, found = in_order(rows, Candidates(None, ticks if timed else None))
    order = np.lexsort([ticks, component])
    assert np.array_equal(np.arange(size) if nodes is None else nodes, order)
    assert np.array_equal(found, ticks[order]) if timed else found is None


def test_opened_graphs_hold_one_descriptor_in_all(store):
    if not os.path.isdir("/proc/self/fd"):
        pytest.skip("it counts in /proc")
    before = len(os.listdir("/proc/self/fd"))
    graph = gf.open(store)
    everything(graph)
    assert len(os.listdir("/proc/self/fd")) <= before + 1
