"""Few file descriptors, and a kernel cache that is full or damaged."""

import gc
import os
import sys

import numpy as np
import pytest
from helpers import random_graph, run_python

import graphfeed as gf
from graphfeed.arrays.mapped_files import map_of, mapped, open_maps, release_pages

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits and /proc")


@pytest.fixture
def few_descriptors():
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    yield
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 1024
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_store_of_130_relations(tmp_path, few_descriptors):
    size = 17_000  # so that every array is over 64 KiB
    src, dst = np.random.default_rng(0).integers(0, size, (2, size))
    edges = {f"e{at}": gf.EdgeSet("n", src, "n", dst, reverse=f"r{at}") for at in range(130)}
    gf.Graph({"n": gf.NodeSet(size)}, edges).save(tmp_path / "g.gf")
    graph = gf.open(tmp_path / "g.gf")
    assert sum(str(tmp_path) in str(each.path) for each in open_maps()) > 1024
    graph.save(tmp_path / "copy.gf")
    edges = gf.NodeTask(graph, dst[:1], gf.Neighbors([-1])).take([0]).edges["e129"]
    assert sorted(edges.ids) == np.flatnonzero(dst == dst[0]).tolist()


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_records_in_1024_shards(tmp_path, few_descriptors, compression):
    x = np.arange(1024, dtype=np.float32)[:, None].repeat(17_000, 1)  # a row is over 64 KiB
    graph = gf.Graph({"n": gf.NodeSet(1024, {"x": x}, sizes=[1] * 1024)})
    gf.write_tfgnn(gf.GraphTask(graph), tmp_path / "t@1024", compression=compression)
    records = gf.read_tfgnn(tmp_path / "t@1024")
    assert records.take([1023, 0, 512]).node["x"][:, -1].tolist() == [1023, 0, 512]


def test_a_map_lives_as_long_as_its_last_view(tmp_path):
    def is_mapped():
        gc.collect()
        with open("/proc/self/maps") as listing:
            return str(tmp_path) in listing.read()

    random_graph(50_000).save(tmp_path / "g.gf")
    row = gf.open(tmp_path / "g.gf").node["x"][-1]
    assert is_mapped() and np.array_equal(row, random_graph(50_000).node["x"][-1])
    with pytest.raises(ValueError, match="WRITEABLE"):
        row.flags.writeable = True
    del row
    assert not is_mapped()


def test_changes_to_a_writable_map_reach_its_file(tmp_path):
    (tmp_path / "f").write_bytes(bytes(10))
    with (tmp_path / "f").open("r+b") as file:
        data = mapped(file, writable=True)
    data[7] = 9
    release_pages()
    own, offset = map_of(data[7:])
    own.flush()
    assert (offset, data[7], (tmp_path / "f").read_bytes()[7]) == (7, 9, 9)
    with (tmp_path / "f").open("rb") as file, pytest.raises(PermissionError):
        mapped(file, writable=True)


KERNEL = """
import resource, sys
from graphfeed.kernels.jit import kernel

@kernel
def scaled(x):
    return x * {factor}

if sys.argv[1:]:  # there is room for the cache's index, but not for the kernel
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
print(scaled(2), "cached" if scaled.stats.cache_hits else "compiled")
"""


def run_kernel(folder, *arguments):
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    return run_python(folder / "script.py", *arguments, env=env).strip()


def flip_machine_code(data):
    at = data.index(b"\x7fELF") + 70
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


@pytest.mark.slow
def test_a_damaged_kernel_cache_is_made_again(tmp_path):
    (tmp_path / "script.py").write_text(KERNEL.format(factor=3))
    assert run_kernel(tmp_path) == "6 compiled"
    for suffix, damage in [
        ("nbi", lambda data: b""),
        ("nbc", lambda data: data[:100]),
        ("nbc", flip_machine_code),
    ]:
        (file,) = tmp_path.rglob(f"*.{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert run_kernel(tmp_path) == "6 compiled"
    assert run_kernel(tmp_path) == "6 cached"


def test_a_cached_kernel_for_other_types_is_not_used(tmp_path):
    (tmp_path / "script.py").write_text(KERNEL.format(factor=3) + "print(scaled(0.5))")
    run_kernel(tmp_path)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert run_kernel(tmp_path).split() == ["6", "cached", "1.5"]


def test_a_full_kernel_cache_runs_uncached_and_never_an_older_kernel(tmp_path):
    (tmp_path / "script.py").write_text(KERNEL.format(factor=3))
    assert run_kernel(tmp_path) == "6 compiled"
    (tmp_path / "script.py").write_text(KERNEL.format(factor=50))
    assert run_kernel(tmp_path, "full") == "100 compiled"
    assert run_kernel(tmp_path) == "100 compiled"
