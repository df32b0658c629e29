"""Records are one whole job, or reading them stops."""

import glob
import os
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import digest, random_graph

import graphfeed as gf
from graphfeed.records.agl.samples import Samples

each_format = pytest.mark.parametrize("form", ["tfgnn", "agl"])


def write(form, path, label=0, **options):
    """Eight records with this label. Jobs of one digit's labels have files of equal sizes."""
    graph, sampler = random_graph(8, 20), gf.Neighbors([-1])
    task = gf.NodeTask(graph, None, sampler, labels=[label] * 8, columns=["x"])
    getattr(gf, f"write_{form}")(task, path, **options)


def read(form, path):
    return getattr(gf, f"read_{form}")(path)


def labels(form, path):
    records = read(form, path)
    return records.take(range(len(records))).seed["label"].tolist()


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("tfgnn", {}),
        ("tfgnn", {"compression": "gzip"}),
        ("tfgnn", {"compression": "zlib"}),
        ("agl", {}),
    ],
)
def test_an_emptied_shard_stops(tmp_path, form, options):
    write(form, tmp_path / "r@2", **options)
    assert labels(form, tmp_path / "r@2") == [0] * 8
    (tmp_path / "r-00001-of-00002").write_bytes(b"")
    for name in ["r@2", "r-00001-of-00002", *(["r-*", ""] if form == "agl" else [])]:
        with pytest.raises(gf.DamagedError, match="r-00001-of-00002 does not hold the 4 records"):
            read(form, tmp_path / name)
    assert labels(form, tmp_path / "r-00000-of-00002") == [0] * 4


def test_a_table_that_is_cut_or_edited_stops_until_its_checksums_go(tmp_path):
    path = tmp_path / "t.csv"
    write("agl", path, label=12)
    whole = path.read_bytes()
    for changed, expected in [
        (b"".join(whole.splitlines(keepends=True)[:4]), [12] * 3),
        (whole[:-2], [12] * 7 + [1]),
        (whole[:-2] + b"3\n", [12] * 7 + [13]),
    ]:
        write("agl", path, label=12)
        path.write_bytes(changed)
        with pytest.raises(gf.DamagedError, match="the 8 records") as error:
            gf.read_agl(path)
        Path(str(error.value).split("delete ")[1]).unlink()
        assert labels("agl", path) == expected


@each_format
def test_a_shard_of_another_job_stops(tmp_path, form):
    write(form, tmp_path / "a/r@2", label=1)
    write(form, tmp_path / "b/r@2", label=2)
    shutil.copy(tmp_path / "b/r-00001-of-00002", tmp_path / "a")
    with pytest.raises(gf.DamagedError, match="r-00001-of-00002"):
        read(form, tmp_path / "a/r@2")


@each_format
@pytest.mark.parametrize("text", ["", "[1]", '{"r": 3}'])
def test_damaged_checksums_are_named(tmp_path, form, text):
    write(form, tmp_path / "r")
    (tmp_path / ".r.checksums.json").write_text(text)
    with pytest.raises(gf.DamagedError, match=r"\.r\.checksums\.json is damaged"):
        read(form, tmp_path / "r")


@each_format
def test_the_checksums_are_in_nobodys_way(tmp_path, form):
    write(form, tmp_path / "a/r@2", label=3)
    shards = ["r-00000-of-00002", "r-00001-of-00002"]
    assert (
        sorted(glob.glob("*", root_dir=tmp_path / "a"))
        == ["graph_schema.pbtxt"] * (form == "tfgnn") + shards
    )
    shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns(shards[0]))
    assert labels(form, tmp_path / "b" / shards[1]) == [3] * 4
    (tmp_path / "b" / shards[1]).rename(tmp_path / "b/mine")
    assert labels(form, tmp_path / "b/mine") == [3] * 4


@each_format
def test_more_shards_than_examples(tmp_path, form):
    write(form, tmp_path / "r@11", label=3)
    assert labels(form, tmp_path / "r@11") == [3] * 8


@each_format
def test_shards_that_are_written_one_by_one_leave_the_others(tmp_path, form):
    write(form, tmp_path / "r@2", label=5)
    write(form, tmp_path / "r-00001-of-00002", label=1)
    assert labels(form, tmp_path / "r@2") == [5] * 4 + [1] * 8
    write(form, tmp_path / "r@2", label=2)
    assert labels(form, tmp_path / "r@2") == [2] * 8


@each_format
def test_two_jobs_of_one_name_leave_one_whole_job(tmp_path, form, monkeypatch):
    """The first job is held up after it has moved one shard, and the second one starts then."""
    replace, moved_one, second_done = os.replace, threading.Event(), threading.Event()

    def slow_replace(source, target):
        replace(source, target)
        if Path(target) == tmp_path / "r-00001-of-00002" and not moved_one.is_set():
            moved_one.set()
            second_done.wait(1)

    monkeypatch.setattr(os, "replace", slow_replace)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(write, form, tmp_path / "r@2", label=1)
        assert moved_one.wait(200)
        write(form, tmp_path / "r@2", label=2)
        second_done.set()
        first.result()
    assert labels(form, tmp_path / "r@2") == [2] * 8


def test_a_table_that_is_replaced_while_it_is_read_stops(tmp_path, monkeypatch):
    write("agl", tmp_path / "r@2", label=1)
    messages = Samples.messages

    def replace_first(self):
        write("agl", tmp_path / "r@2", label=2)
        return messages(self)

    monkeypatch.setattr(Samples, "messages", replace_first)
    with pytest.raises(ValueError, match="replaced while"):
        gf.read_agl(tmp_path / "r@2")


@each_format
@pytest.mark.parametrize("checksums", [True, False])
def test_a_pickled_task_stops_after_a_rewrite(tmp_path, form, checksums):
    def rewrite(label):
        write(form, tmp_path / "r@2", label=label)
        if not checksums:
            (tmp_path / ".r@2.checksums.json").unlink()

    rewrite(1)
    task = read(form, tmp_path / "r@2")
    pickled = pickle.dumps(task)
    rewrite(1)
    assert digest([pickle.loads(pickled).take([7])]) == digest([task.take([7])])
    rewrite(2)
    assert task.take([7]).seed["label"].tolist() == [1]
    with pytest.raises(ValueError, match="r@2 were replaced"):
        pickle.loads(pickled)


@each_format
def test_a_loaders_state_is_of_its_own_records(tmp_path, form):
    write(form, tmp_path / "r", label=1)
    state = gf.Loader(read(form, tmp_path / "r"), 2).state_dict()
    gf.Loader(read(form, tmp_path / "r"), 2).load_state_dict(state)
    write(form, tmp_path / "r", label=2)
    with pytest.raises(ValueError, match="strict=False"):
        gf.Loader(read(form, tmp_path / "r"), 2).load_state_dict(state)


@each_format
def test_every_file_and_the_folder_are_synced(tmp_path, form, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    write(form, tmp_path / "r@2")
    assert synced == {path.stat().st_ino for path in (tmp_path, *tmp_path.iterdir())}


@each_format
@pytest.mark.parametrize("path", [".", "", "..", "new/..", "data"])
def test_a_folder_is_no_name_for_records(tmp_path, form, path, monkeypatch):
    (tmp_path / "work/data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    with pytest.raises(IsADirectoryError, match=r"is a folder.*train@8"):
        write(form, path)
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["data", "work"]


def test_a_numpy_seed_draws_as_the_equal_integer(tmp_path):
    task = gf.LinkTask(random_graph(), [[0, 1], [2, 3]], gf.Neighbors([2]), negatives=3)
    gf.write_agl(task, tmp_path / "a", seed=np.int64(731))
    gf.write_agl(task, tmp_path / "b", seed=731)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
