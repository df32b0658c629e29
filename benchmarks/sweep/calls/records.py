"""Writing and reading the records of TF-GNN and AGL, a batch's worth at a time."""

from functools import partial

import graphfeed as gf
from benchmarks.sweep.jobs import Job, bytes_of, call, drain
from benchmarks.sweep.shapes import GRAPHS, WHOLE

RECORDS_A_BATCH = 32


def examples_of(inputs):
    """The task to write, and its bytes. Each record holds its own copy of a shared node."""
    task = inputs.task[: inputs.batch_size]
    return task, bytes_of(inputs.batch(task.apart()))


def writing(write, inputs):
    task, size = examples_of(inputs)
    return Job(partial(write, task, inputs.new_folder() / "records"), size)


def reading(write, read, inputs):
    task, size = examples_of(inputs)
    path = inputs.new_folder() / "records"
    write(task, path)
    return Job(lambda: drain(gf.Loader(read(path), RECORDS_A_BATCH)), size)


call("write_tfgnn", GRAPHS + WHOLE)(partial(writing, gf.write_tfgnn))
call("read_tfgnn", GRAPHS + WHOLE)(partial(reading, gf.write_tfgnn, gf.read_tfgnn))
call("write_agl", GRAPHS + WHOLE)(partial(writing, gf.write_agl))
call("read_agl", GRAPHS + WHOLE)(partial(reading, gf.write_agl, gf.read_agl))

write_gzip = partial(gf.write_tfgnn, compression="gzip")
call("write_tfgnn, gzip", ("10x", "text", *WHOLE))(partial(writing, write_gzip))
call("read_tfgnn, gzip", ("10x", "text", *WHOLE))(partial(reading, write_gzip, gf.read_tfgnn))
