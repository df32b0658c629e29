"""A job's files: their names, putting them in place, and the checksums that lie beside them.

Neither record format has an end mark, so a file that is cut between records looks whole. A hidden
file beside the shards therefore says what each one held. Ordinary globs and other readers skip it.
"""

import glob
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from graphfeed.arrays.dense import DamagedError
from graphfeed.store.publish import sync_folder, written_whole

SHARD_NAME = re.compile(r"(?P<job>.+)-\d{5}-of-(?P<count>\d{5})")
CHECKSUMS_SUFFIX = ".checksums.json"


class Written(NamedTuple):
    """What went into one file."""

    records: int
    xxh3: str  # of an AGL table's bytes, or of the checksums that end TF-GNN's records


def shard_paths(path: str | os.PathLike[str]) -> list[Path]:
    """The files that `name@N` stands for, or the one file."""
    path = Path(path).expanduser()
    match = re.fullmatch(r"(?P<job>.+)@(?P<count>\d+)", path.name)
    if not match:
        return [path]
    count = int(match["count"])
    if not 0 < count < 100_000:
        raise ValueError(f"{path} has {count} shards; give 1 to 99,999")
    return [path.with_name(f"{match['job']}-{shard:05}-of-{count:05}") for shard in range(count)]


def require_shard(path: Path) -> None:
    """Refuse a shard that is not there."""
    if not path.is_file():
        raise FileNotFoundError(f"the shard {path} is missing")


def table_source(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """For `name@N`, a glob of its shards, which must all be there. Any other path stays."""
    shards = shard_paths(path)
    if shards == [Path(path).expanduser()]:
        return path
    for shard in shards:
        require_shard(shard)
    head, _, count = glob.escape(str(shards[0])).rpartition("-00000-of-")
    return f"{head}-?????-of-{count}"


def job_name(path: Path) -> str:
    """A file's name, less the numbers of a shard."""
    match = SHARD_NAME.fullmatch(path.name)
    return match["job"] if match else path.name


def _checksum_files(file: Path) -> list[Path]:
    """Where a file's checksum may be: under its own name, or else under its job's `name@N`."""
    names = [file.name]
    if match := SHARD_NAME.fullmatch(file.name):
        names.append(f"{match['job']}@{int(match['count'])}")
    return [file.with_name(f".{name}{CHECKSUMS_SUFFIX}") for name in names]


class Output:
    """The files that a job is to write: one, or the shards of `name@N`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        given = Path(path).expanduser().absolute()
        self.files = shard_paths(given)
        self.folder = given.parent
        self.sharded = self.files != [given]
        self.name = job_name(self.files[0]) if self.sharded else given.name
        for file in self.files:
            if file.is_dir() or file.name == "..":
                raise IsADirectoryError(
                    f"{file} is a folder; give the records a name, such as {file / 'train@8'}"
                )

    def publish(self, staged: Path, written: list[Written], *others: str) -> None:
        """Move the staged files into place, and any `others`. The caller locks the folder.

        At no step do the files of two jobs pass for one: a kill leaves the earlier job, or this
        one, or missing shards.
        """
        checksums = _checksum_files(self.files[0])[-1 if self.sharded else 0]
        entries = {
            file.name: each._asdict() for file, each in zip(self.files, written, strict=True)
        }
        with written_whole(staged / checksums.name, staged) as stream:
            stream.write(json.dumps(entries, indent=1).encode())
        if self.sharded:
            self._remove_earlier_shards()
            order = [checksums, *reversed(self.files)]
        else:  # one rename replaces the file, which must never lie beside the other's checksum
            checksums.unlink(missing_ok=True)
            order = [*self.files, checksums]
        sync_folder(self.folder)
        for file in [*(self.folder / name for name in others), *order]:
            (staged / file.name).replace(file)
        sync_folder(self.folder)

    def _remove_earlier_shards(self) -> None:
        """Those of any job of this name, however many it had; then their checksums."""
        numbered = [file for file in self.folder.iterdir() if SHARD_NAME.fullmatch(file.name)]
        shards = [file for file in numbered if job_name(file) == self.name]
        for shard in shards:
            shard.unlink()
        for checksums in {each for shard in shards for each in _checksum_files(shard)}:
            checksums.unlink(missing_ok=True)


def verify(found: Mapping[Path, str]) -> None:
    """Compare files' checksums with those written beside them. Other programs' files have none."""
    lists: dict[Path, dict[str, Written]] = {}
    for file, checksum in found.items():
        for source in _checksum_files(file):
            if source not in lists:
                lists[source] = _read_checksums(source)
            written = lists[source].get(file.name)
            if written is None:
                continue
            if written.xxh3 != checksum:
                raise DamagedError(
                    f"{file} does not hold the {written.records:,} records that were written to "
                    "it: it was cut short, changed or replaced. Write or copy the records again; "
                    f"if you changed it on purpose, delete {source}"
                )
            break


def _read_checksums(path: Path) -> dict[str, Written]:
    try:
        return {name: Written(**entry) for name, entry in json.loads(path.read_bytes()).items()}
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, AttributeError):
        raise DamagedError(
            f"{path} is damaged; write or copy the records again, or delete it to read them "
            "without its checksums"
        ) from None
