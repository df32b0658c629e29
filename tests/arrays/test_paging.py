"""Files that are not cached: which pages are read, and that no result depends on it."""

import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from time import sleep

import numpy as np
import pytest
from helpers import digest
from hypothesis import given
from hypothesis import strategies as st

import graphfeed as gf
from graphfeed.arrays import cgroups, mapped_files, memory, paging, residency
from graphfeed.arrays.dense import NO_ROWS, take
from graphfeed.arrays.mapped_files import map_of, mapped, open_maps
from graphfeed.arrays.residency import PAGE
from graphfeed.arrays.spool import Space
from graphfeed.kernels.paging import find_cached, merge_pages
from graphfeed.kernels.segments import search_runs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux evicts on request")

NODES, EDGES = 40_000, 400_000


class Disk:
    """Evicts a test's own files, and records the pages that are asked for."""

    def __init__(self, monkeypatch):
        self.room = 0  # so no store fits
        self.asked = set()
        self.rounds = 0
        self._others = open_maps()
        self._ask = paging.ask_for_pages
        monkeypatch.setattr(paging, "ask_for_pages", self._recording)
        monkeypatch.setattr(residency, "_room_in", lambda second: self.room)
        monkeypatch.setattr(residency, "SECONDS_A_FILE", 0)

    def _recording(self, starts, stops):
        self.rounds += 1
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            self.asked.update(range(start, stop, PAGE))
        self._ask(starts, stops)

    def maps(self):
        return [own for own in open_maps() if own not in self._others and own.path]

    def cached(self):
        pages = [np.arange(own.address, own.address + own.size, PAGE) for own in self.maps()]
        pages = np.concatenate(pages)
        return set(pages[find_cached(pages, PAGE)].tolist())

    def evict(self):
        for own in self.maps():
            own.advise("MADV_DONTNEED")
            with open(own.path, "rb") as file:
                os.fsync(file.fileno())
        for own in self.maps():
            residency.evict(own)
        if self.cached():
            pytest.skip("this file system keeps its files in memory")
        self.asked.clear()
        self.rounds = 0

    def check(self, build):
        """Cold, `build` gives the same batch as hot, and reads just the pages that it asks for."""
        hot = digest([build()])
        self.evict()
        assert digest([build()]) == hot
        assert self.asked and self.cached() == self.asked


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


def mapped_array(path, values):
    values.tofile(path)
    with open(path, "rb") as file:
        return mapped(file, scattered=True).view(values.dtype).reshape(values.shape)


@pytest.fixture
def table(disk, tmp_path):
    """32 MB of rows of 512 bytes, none cached."""
    array = mapped_array(tmp_path / "rows", np.arange(1 << 22).reshape(-1, 64))
    disk.evict()
    return array


def take_some(table, count, seed=0):
    rows = np.random.default_rng(seed).integers(0, len(table), count)
    assert np.array_equal(take(table, rows)[:, 0], rows * 64)


def flags_of(array):
    """The system's own account of a map, in which "hg" stands for huge pages."""
    with open("/proc/self/smaps") as file:
        after = file.read().split(f"\n{map_of(array)[0].address:x}-")[1]
    return after.split("VmFlags:")[1].splitlines()[0].split()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    rng = np.random.default_rng(0)
    offsets = np.arange(NODES + 1) * 20
    text = rng.integers(97, 123, offsets[-1], np.uint8)
    columns = {
        "x": rng.random((NODES, 32), np.float32),
        "gaps": gf.Column(rng.random((NODES, 4)), valid=rng.random((NODES, 4)) < 0.9),
        "text": gf.Ragged(text, offsets, "text"),
        "bag": gf.Sparse(rng.random(len(text), np.float32), text.astype(np.int32), offsets, 128),
    }
    nodes = gf.NodeSet(NODES, columns, keys=[f"node number {row}" for row in range(NODES)])
    src, dst = rng.integers(0, NODES, (2, EDGES))
    data = {"w": rng.random(EDGES, np.float32), "at": np.arange(EDGES)}
    edges = gf.EdgeSet("node", src, "node", dst, data, time="at")
    path = tmp_path_factory.mktemp("paging") / "g.gf"
    gf.Graph({"node": nodes}, {"edge": edges}).save(path)
    return path


@pytest.mark.parametrize("room", [0, 1 << 40])
@pytest.mark.parametrize("count", [5, 300])
def test_a_cold_row_costs_a_page(disk, table, room, count):
    disk.room = room
    take_some(table, count)  # loads the kernels
    disk.evict()
    before = paging.disk_use()
    take_some(table, count)
    used = paging.disk_use().since(before)
    assert disk.rounds == 1 and disk.cached() == disk.asked and len(disk.asked) <= count
    assert len(disk.asked) * PAGE <= used.bytes_read <= 2 * count * PAGE
    assert used.seconds_waited > 0 and "hg" not in flags_of(table)


def test_threads_that_meet_a_cold_file_together_all_know_it(disk, table, monkeypatch):
    take_some(table, 5)
    disk.evict()
    is_deciding = threading.Event()

    def slow_room(second):
        is_deciding.set()
        sleep(0.2)
        return 0

    monkeypatch.setattr(residency, "_room_in", slow_room)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(paging.on_disk, table)
        is_deciding.wait()
        assert paging.on_disk(table) and first.result()


def test_a_cached_file_asks_for_nothing_until_it_is_evicted(disk, tmp_path):
    table = mapped_array(tmp_path / "rows", np.arange(1 << 21).reshape(-1, 64))
    flags = flags_of(table)
    watch = paging.Watch([table, None, np.arange(3)])
    take_some(table, 100)
    assert not disk.rounds and not watch.on_disk() and flags_of(table) == flags
    disk.evict()
    assert watch.on_disk()
    take_some(table, 100)
    assert disk.asked and disk.cached() == disk.asked
    assert not pickle.loads(pickle.dumps(watch)).on_disk()  # its copies of the arrays are in memory


def test_a_new_scratch_file_is_on_disk_only_once_it_is_evicted(disk, tmp_path):
    disk.room = 1 << 40
    with Space(tmp_path, shared=True) as space:
        array = space.allocate(1 << 22, np.dtype(np.int64))
        assert not paging.on_disk(array)
        array[:] = 1
        assert not paging.on_disk(array)
        disk.evict()
        assert paging.on_disk(array)


def test_a_cached_file_is_seldom_looked_at(disk, tmp_path, monkeypatch):
    table = mapped_array(tmp_path / "rows", np.arange(1 << 16).reshape(-1, 64))
    looks = []
    monkeypatch.setattr(residency, "SECONDS_A_FILE", 1000)
    monkeypatch.setattr(residency, "find_cached", lambda *a: looks.append(a) or find_cached(*a))
    for seed in range(20):
        take_some(table, 50, seed)
    assert len(looks) == 1


def test_a_file_that_fits_warms_up_and_gets_huge_pages_again(disk, table):
    disk.room = 1 << 40
    flags = flags_of(table)
    for seed in range(12):
        take_some(table, 400, seed)
    assert 2 <= disk.rounds <= 10 and not paging.on_disk(table)
    assert len(disk.cached()) > 0.9 * table.nbytes / PAGE
    assert ("hg" in flags_of(table)) == ("hg" in flags)


def test_files_that_fit_only_one_by_one_stay_on_disk(disk, table, tmp_path):
    disk.room = 1.5 * table.nbytes
    other = mapped_array(tmp_path / "other", np.zeros(table.size, np.int64))
    disk.evict()
    for seed in range(12):
        take_some(table, 400, seed)
    assert disk.rounds == 12 and disk.cached() == disk.asked and "hg" not in flags_of(other)


def test_a_file_whose_used_rows_are_cached_stops_asking_until_others_miss(disk, table):
    for _ in range(residency.USES_TO_SETTLE + 1):
        take_some(table, 50)
    assert not paging.on_disk(table) and "hg" not in flags_of(table)
    take_some(table, 5, seed=1)
    assert paging.on_disk(table)


@pytest.mark.parametrize("room", [0, 1 << 40])
def test_sizes_decide_where_the_system_hides_what_is_cached(disk, tmp_path, monkeypatch, room):
    monkeypatch.setattr(mapped_files, "_hides_pages", lambda path, owner: True)
    disk.room = room
    table = mapped_array(tmp_path / "rows", np.arange(1 << 16).reshape(-1, 64))
    for _ in range(residency.USES_TO_SETTLE + 5):
        take_some(table, 5)
    assert disk.rounds == (0 if room else residency.USES_TO_SETTLE + 5)


def test_a_pass_over_a_file_on_disk_still_reads_ahead(disk, table):
    take_some(table, 300)
    before = paging.disk_use()
    assert paging.on_disk(table) and table.sum() == table.size * (table.size - 1) // 2
    assert paging.disk_use().since(before).major_faults < table.nbytes / PAGE / 8


def test_a_long_take_goes_in_pieces_and_refuses_a_bad_row(disk, table, monkeypatch):
    monkeypatch.setattr(paging, "MOST_ASKED", 30 * PAGE)
    take_some(table, 100)
    assert disk.rounds > 3 and disk.cached() == disk.asked
    for bad in (-1, len(table), 2**62):
        with pytest.raises(gf.DamagedError, match=f"out of range at {bad}"):
            take(table, np.array([*range(40), bad]))


def test_spans_are_cut_to_their_array(disk, table):
    part = table[800:1600]
    starts = np.array([-5, 0, 799, 800, 400, 2**62])
    paging.read_spans(part, starts, np.array([9, 1, 2**62, 1, -3, 1]))
    paging.read_rows(part, NO_ROWS)
    assert disk.asked == {part.ctypes.data, part[-8:].ctypes.data}


@pytest.mark.parametrize("with_order", [False, True])
def test_a_search_of_long_runs_reads_a_few_pages_of_each(disk, tmp_path, with_order):
    rng = np.random.default_rng(0)
    counts = np.array([0, 3, 900, 1025, 70_000, 300_000])
    starts = counts.cumsum() - counts
    values = rng.integers(0, 10**6, counts.sum())
    order = np.lexsort((values, np.arange(len(counts)).repeat(counts)))
    values = mapped_array(tmp_path / "values", values if with_order else values[order])
    order = mapped_array(tmp_path / "order", order) if with_order else NO_ROWS
    search = values, order, starts, counts, rng.integers(0, 10**6, len(counts))
    disk.evict()
    paging.read_for_search(*search)
    search_runs(*search)
    assert disk.cached() == disk.asked and len(disk.asked) < 100


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 40))), st.integers(1, 50))
def test_merged_runs_are_the_first_pages_of_the_spans(spans, most):
    starts = np.sort(np.array([start for start, _ in spans], np.int64))
    stops = np.sort(np.array([start + length for start, length in spans], np.int64))
    count = merge_pages(starts, stops, 8, 8 * most)
    pages = sorted({at // 8 for start, length in spans for at in range(start, start + length)})
    runs = zip(starts[:count], stops[:count], strict=True)
    assert [at // 8 for start, stop in runs for at in range(start, stop, 8)] == pages[:most]
    assert (starts[1:count] > stops[: max(count - 1, 0)]).all()


SAMPLERS = {
    "uniform": (gf.Neighbors([3, 2]), "all"),
    "timed": (gf.Neighbors([3, 2], window=EDGES // 2), EDGES - 9),
    "latest": (gf.Neighbors([3, 2], strategy="latest"), EDGES // 2),
    "weighted": (gf.Neighbors([3, 2], weight="w"), "all"),
    "induced": (gf.Neighbors([3, 2], edges="induced"), "all"),
    "labor": (gf.Labor([3, 2], weight="w"), "all"),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampled_batch_asks_for_all_that_it_reads(disk, store, name):
    sampler, time = SAMPLERS[name]
    task = gf.NodeTask(gf.open(store), None, sampler, time=time)
    disk.check(lambda: task.take([5, 20_000, 39_000]))


@pytest.mark.parametrize("time", ["all", "at"])
def test_a_link_batch_asks_for_all_that_it_reads(disk, store, time):
    graph = gf.open(store)
    pairs = graph.edge.src, graph.edge.dst
    negatives = gf.Negatives(2, by="degree")
    task = gf.LinkTask(graph, pairs, gf.Neighbors([3, 2]), time=time, negatives=negatives)
    disk.check(lambda: task.take([70_000, 200_000, 390_000]))


def test_finding_keys_asks_for_all_that_it_reads(disk, store):
    nodes = gf.open(store).node
    nodes.lookup("node number 0")
    disk.evict()
    assert nodes.lookup(["node number 39000", "node number 17"]).tolist() == [39_000, 17]
    assert disk.cached() == disk.asked and disk.rounds == 2
    with pytest.raises(KeyError, match="nobody"):
        nodes.lookup("nobody")


def small_graphs(count):
    rng = np.random.default_rng(0)
    src, dst = rng.integers(0, 10, (2, 20 * count)) + np.arange(count).repeat(20) * 10
    lists = gf.Ragged(rng.random(30 * count, np.float32), np.arange(10 * count + 1) * 3)
    return gf.Graph.from_edges(
        src,
        dst,
        node_data={"x": rng.random((10 * count, 8), np.float32), "lists": lists},
        edge_data={"e": rng.random(20 * count, np.float32)},
        context={"y": rng.random((count, 8), np.float32)},
        node_sizes=np.full(count, 10),
        edge_sizes=np.full(count, 20),
    )


def test_whole_graphs_ask_for_all_that_they_read(disk, tmp_path):
    small_graphs(5000).save(tmp_path / "g.gf")
    task = gf.GraphTask(gf.open(tmp_path / "g.gf"), labels="y")
    disk.check(lambda: task.take([4000, 3, 2500]))


@pytest.mark.parametrize("examples", [[590, 3, 310, 40], [100, 101, 102]])
def test_tfgnn_records_ask_for_all_that_they_read(disk, tmp_path, examples):
    gf.write_tfgnn(gf.GraphTask(small_graphs(600)), tmp_path / "train@2")
    task = gf.read_tfgnn(tmp_path / "train@2")
    disk.check(lambda: task.take(examples))


def test_agl_records_ask_for_all_that_they_read(disk, tmp_path):
    graph = small_graphs(300)
    gf.write_agl(gf.GraphTask(graph, columns=["x", "e"]), tmp_path / "train.csv")
    task = gf.read_agl(tmp_path / "train.csv")
    task._data = mapped_array(tmp_path / "messages", task._data)  # only a named file is evicted
    disk.check(lambda: task.take([290, 3, 150]))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/memory.max": "1000",
                "job/memory.high": "max",
                "job/memory.current": "900",
                "job/memory.stat": "anon 300\nactive_file 200\ninactive_file 400",
                "job/step/memory.max": "max",
                "job/step/memory.high": "5000",
                "job/step/memory.current": "10",
                "job/step/memory.stat": "active_file 0\ninactive_file 0",
            },
        ),
        (
            "5:cpu:/elsewhere\n4:memory:/seen/only/by/the/host",
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "900",
                "memory/memory.stat": "total_active_file 200\ntotal_inactive_file 400",
            },
        ),
    ],
)
def test_the_room_for_files_is_within_a_jobs_limit(tmp_path, monkeypatch, membership, files):
    assert memory.room_for_files() > 1 << 20
    mounts = [
        f"30 20 0:30 / {tmp_path} rw - cgroup2 cgroup2 rw",
        f"32 20 0:32 / {tmp_path}/memory rw - cgroup cgroup rw,memory",
    ]
    texts = {"self/cgroup": membership, "self/mountinfo": "\n".join(mounts), **files}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "PROC", tmp_path)
    assert memory.room_for_files() == 700
