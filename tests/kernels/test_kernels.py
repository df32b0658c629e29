"""Kernels against slow, obvious twins."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import SEEDS, chi_square_passes, usable_edges
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

import graphfeed as gf
from graphfeed.arrays import buffers
from graphfeed.arrays.dense import INT32, INT64, offsets_of, owners_of, take
from graphfeed.arrays.numbering import DirectTable, Numbering, find_rows
from graphfeed.graph.adjacency import group_by
from graphfeed.kernels.random import draw_below, fraction, shuffled
from graphfeed.kernels.segments import SUMMED, search_runs, sum_runs
from graphfeed.kernels.uniform import draw_uniform, lay_out
from graphfeed.kernels.weighted import draw_weighted


@given(SEEDS, st.sampled_from([1, 7, 300, 70_000, 300_000]), st.sampled_from([0, 5, 900, 150_000]))
def test_group_by_is_a_stable_sort(seed, nodes, edges):
    rng = np.random.default_rng(seed)
    owners, others = (nodes * rng.random((2, edges)) ** 3).astype(np.int32)
    index, order = group_by(owners, others, nodes), np.argsort(owners, kind="stable")
    assert np.array_equal(index.ids, order) and np.array_equal(index.neighbors, others[order])
    assert np.array_equal(np.diff(index.indptr), np.bincount(owners, minlength=nodes))


@given(SEEDS, st.lists(st.sampled_from([1, 15, 16, 17, 256, 257, 3000]), min_size=1, max_size=5))
def test_weighted_draws_search_the_whole_running_sum(seed, lengths):
    rng, indptr = np.random.default_rng(seed), offsets_of(np.array(lengths))
    weights, sums = np.exp(rng.normal(0, seed % 4, indptr[-1])), np.empty(indptr[-1] // SUMMED + 1)
    sum_runs(indptr, weights, sums)
    firsts, stops = indptr[:-1], indptr[1:]
    starts = rng.integers(firsts, stops) if seed % 3 == 0 else firsts  # as under a window
    states, none = rng.integers(0, 2**63, len(lengths), np.uint64), [np.empty(0, int)] * 4
    offsets, drawn = np.arange(len(indptr)) * 20, np.empty((len(lengths), 20), int)
    options = True, firsts, sums, weights, drawn.reshape(-1)
    draw_weighted(starts, stops - starts, *none, states, offsets, *options)
    for first, start, stop, state, own in zip(firsts, starts, stops, states, drawn, strict=True):
        running = np.r_[0, weights[first:stop].cumsum()][start - first :]
        shares = np.array([share_of(state, ~draw) for draw in range(20)])
        points = running[0] + shares * (running[-1] - running[0])
        assert np.array_equal(own, start + running.searchsorted(points, "right") - 1)


@njit
def share_of(state, draw):
    return fraction(state, draw)


@given(SEEDS, st.booleans())
def test_undirected_index_lists_each_usable_direction(seed, timed):
    src, dst, time = np.random.default_rng(seed).integers(0, 5, (3, 20))
    options = {"edge_data": {"t": time}, "edge_time": "t" if timed else None, "undirected": True}
    edges = gf.Graph.from_edges(src, dst, 5, **options).edge
    index = edges.adjacency()
    entries = zip(index.neighbors, owners_of(index.indptr), index.ids, strict=True)
    assert sorted(entries) == sorted(usable_edges(edges))


@given(SEEDS, st.sampled_from([0, 1, 2, 3, 4, 8, 12, 16, 400, 5000]), st.integers(0, 200))
def test_take_is_fancy_indexing(seed, width, count):
    rng = np.random.default_rng(seed)
    source, rows = rng.integers(0, 256, (50, width), np.uint8), rng.integers(0, 50, count)
    assert np.array_equal(take(source, rows), source[rows])


@pytest.mark.parametrize("width", [4, 12, 16, 100, 101, 1028])
def test_take_of_a_result_larger_than_the_cache(width):
    rng = np.random.default_rng(0)
    source, rows = rng.random((999, width), np.float32), rng.integers(0, 999, 5_000_000 // width)
    assert np.array_equal(take(source, rows), source[rows])


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("bad", [-1, 5, 2**40])
def test_take_checks_its_rows(count, bad):
    with pytest.raises(gf.DamagedError, match=str(bad)):
        take(np.arange(5), np.full(count, bad))


@given(st.lists(st.integers(0, 40)))
def test_owners_of_is_repeat(counts):
    counts = np.array(counts, int)
    assert np.array_equal(owners_of(offsets_of(counts)), np.arange(len(counts)).repeat(counts))


@given(SEEDS, st.sampled_from(["direct", "hashed", "grouped"]), st.sampled_from([3, 50, 5000]))
def test_numbering_is_a_dict(seed, kind, id_range):
    rng = np.random.default_rng(seed)
    table = DirectTable(id_range) if kind == "direct" else None
    if table:
        table.base = 2**31 - 2  # about to wrap
    for _ in range(3):
        numbering, rows = Numbering(INT64, table), {}
        for count in rng.integers(0, 700, 3):
            ids, groups = rng.integers(0, id_range, count), rng.integers(0, 4, count, INT32)
            keys = zip(ids.tolist(), (groups * (kind == "grouped")).tolist(), strict=True)
            expected = [rows.setdefault(key, len(rows)) for key in keys]
            assert numbering.add(ids, *[groups] * (kind == "grouped")).tolist() == expected
        assert numbering.ids().tolist() == [node for node, _ in rows]
        if table:
            table.forget(numbering.count)


@given(SEEDS, st.sampled_from([1, 5, 48, 49]))
def test_uniform_draws_are_floyds(seed, fanout):
    rng = np.random.default_rng(seed)
    hubs = 2**31 - 1, 2**31, 2**33
    many = 300 if fanout <= 5 else 8  # more than draw together
    counts = np.r_[0, 1, 15:18, 47:51, hubs, rng.integers(0, rng.choice([12, 300]), many)]
    starts, states = offsets_of(counts)[:-1], rng.integers(0, 2**64, len(counts), np.uint64)
    expected = []
    for at, (start, count) in enumerate(zip(starts, counts, strict=True)):
        chosen = list(range(count)) if count <= fanout else []
        for draw, last in enumerate(range(count - fanout, count) if count > fanout else ()):
            choice = draw_below(states[at : at + 1], draw, np.array([last + 1]))[0]
            chosen.append(last if choice in chosen else choice)
        expected += [start + choice for choice in chosen]
    offsets = lay_out(counts, fanout, False)
    positions = np.empty(offsets[-1], INT64)
    draw_uniform(starts, counts, states, offsets, fanout, False, positions)
    assert positions.tolist() == expected


@given(SEEDS, st.sampled_from([INT32, INT64]), st.sampled_from([3, 20, 700]))
def test_search_runs_is_searchsorted(seed, dtype, longest):
    rng = np.random.default_rng(seed)
    runs = [np.sort(rng.integers(-9, 9, rng.integers(longest))) for _ in range(30)]
    counts = np.array([len(run) for run in runs])
    starts = offsets_of(counts)[:-1]
    limits = rng.choice([*range(-10, 11), -(2**40), 2**40], len(runs))
    values = np.concatenate(runs).astype(dtype)
    found = search_runs(values, np.empty(0, INT32), starts, counts, limits)
    assert (found - starts).tolist() == list(map(np.searchsorted, runs, limits))


@given(st.lists(st.integers(0, 9)), st.lists(st.integers(-1, 12)))
def test_find_rows_is_list_index(known, sought):
    expected = [known.index(value) if value in known else -1 for value in sought]
    assert find_rows(np.array(known, int), np.array(sought, int)).tolist() == expected


@given(SEEDS, st.integers(1, 3000), st.data())
def test_shuffled_is_a_permutation_in_any_pieces(key, size, data):
    cut = data.draw(st.integers(0, size))
    whole = shuffled(key, size, 0, size)
    assert sorted(whole) == list(range(size))
    assert np.array_equal(whole[cut:], shuffled(key, size, cut, size))


def test_every_order_is_equally_likely():
    counts = Counter(tuple(shuffled(key, 5, 0, 5)) for key in range(60_000))
    assert len(counts) == 120 and chi_square_passes(list(counts.values()), [1] * 120)


def test_a_buffer_is_recycled_only_when_every_view_is_gone():
    with buffers.BufferPool(4).serving(1):
        first = buffers.empty((1000, 100), INT64)
        address, corner = first.ctypes.data, first[5:, 3].T
        del first
        second = buffers.empty((1000, 100), INT64)
        assert second.ctypes.data != address
        del corner
        assert buffers.empty((1000, 100), INT64).ctypes.data == address


def test_a_thread_gets_its_own_buffer_back():
    pool = buffers.BufferPool(4)
    with ThreadPoolExecutor(1) as other:
        leases = [pool.lend(1 << 20), other.submit(pool.lend, 1 << 20).result()]
        mine, theirs = (lease.ctypes.data for lease in leases)
        other.submit(leases.clear).result()
        assert pool.lend(1 << 20).ctypes.data == mine
        assert other.submit(lambda: pool.lend(1 << 20).ctypes.data).result() == theirs
