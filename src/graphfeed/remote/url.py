"""A URL that does what graphfeed asks of a `Path`, and never shows its secrets."""

import errno
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self, TypeAlias
from urllib.parse import unquote

from graphfeed.remote.drivers import Connection, driver_class, is_protocol
from graphfeed.remote.secrets import LOGIN, shown_link, without_secrets

StorageOptions: TypeAlias = Mapping[str, Any] | None

WEB = ("http", "https")
ARCHIVES = ("zip", "tar", "libarchive")
WILDCARD = re.compile(r"[*?[]")
_PROTOCOL = r"[A-Za-z][A-Za-z0-9+._-]+"  # one letter is a drive
# `simplecache::s3://bucket/key`, or `zip://edges.csv::s3://bucket/all.zip`
_URL = re.compile(
    rf"(?P<head>(?:{_PROTOCOL}::)*(?P<protocol>{_PROTOCOL})://)(?P<link>.*?)(?P<rest>::.*)?",
    re.DOTALL,
)
_MANGLED_URL = re.compile(rf"(?:{_PROTOCOL}::)*(?P<protocol>{_PROTOCOL}):[/\\](?!/)")
# What drivers call the fields that change with a file's content, the surest first.
VERSION_FIELDS = (
    *("ETag", "etag", "generation", "md5Hash", "Content-MD5", "CRC", "sha", "blob_id"),
    *("mtime", "LastModified", "Last-Modified", "last_modified", "modificationTime", "modify"),
    "created",
)


class Stat(NamedTuple):
    """What a service says of a file or a folder."""

    is_dir: bool
    size: int | None  # a web server need not say
    version: str | None  # changes with the content; None if the service has no such thing


@dataclass(frozen=True, repr=False)
class Url:
    """A file or a folder at a URL. Its text is `head + path + tail`."""

    protocol: str
    head: str  # up to the path, with any login
    path: str  # from the bucket or the host on
    tail: str  # a query, or the rest of a chain
    options: Mapping[str, Any] = field(compare=False)
    connection: Connection = field(default_factory=Connection, compare=False)

    @property
    def text(self) -> str:
        """All of it, secrets too."""
        return self.head + self.path + self.tail

    def __str__(self) -> str:
        return "::".join(map(shown_link, self.text.split("::")))

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Url, (self.protocol, self.head, self.path, self.tail, self.options)

    @property
    def name(self) -> str:
        """The last part of the path."""
        return posixpath.basename(self.path)

    @property
    def suffix(self) -> str:
        """As for a `Path`."""
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Self:
        """The folder that holds it."""
        return replace(self, path=posixpath.dirname(self.path))

    def with_name(self, name: str) -> Self:
        """Another file in its folder."""
        return self.parent / name

    def __truediv__(self, relative: str) -> Self:
        # An object store would take `..` for a name.
        path = posixpath.normpath(posixpath.join(self.path, relative))
        return replace(self, path="" if path == "." else path)

    def expanduser(self) -> Self:
        """Itself, as a URL has no `~`."""
        return self

    def absolute(self) -> Self:
        """The same URL without its open connection, to be kept for later."""
        return replace(self, connection=Connection())

    resolve = absolute

    @property
    def file_system(self) -> Any:
        """fsspec's. Use it within `errors`."""
        return self.connection.file_system(self.text, self._protocols(), self.options)

    @property
    def key(self) -> str:
        """What its file system calls it."""
        link = self.head.rpartition("::")[2] + self.path + self.tail.partition("::")[0]
        return driver_class(self.protocol)._strip_protocol(link)

    @property
    def is_object_store(self) -> bool:
        """Whether it takes many requests at once, and has no folders to make."""
        with self.errors("reached"):
            return self.file_system.async_impl

    @property
    def is_s3(self) -> bool:
        """Whether S3's driver serves it, with no other in between."""
        return self.head in ("s3://", "s3a://")

    def _protocols(self) -> list[str]:
        """Those of its chain, where a link may also be a bare protocol or a local path."""
        named = (re.match(rf"{_PROTOCOL}(?=://)|[a-z]+$", link) for link in self.text.split("::"))
        return [found[0] for found in named if found]

    @contextmanager
    def errors(self, done: str = "read") -> Iterator[None]:
        """Turn whatever a driver raises into an `OSError` that names this URL and no secret."""
        for protocol in self._protocols():
            driver_class(protocol)  # a missing one is an error of its own
        try:
            yield
        except Exception as error:
            raise self._as_own(error, done) from None

    def _as_own(self, error: BaseException, done: str) -> OSError:
        if self.protocol in WEB and isinstance(error, FileNotFoundError):
            cause = error.__cause__  # the driver says "not found" of any failure
            if cause is not None and getattr(cause, "status", None) != 404:
                error = cause
        if isinstance(error, FileNotFoundError) and done == "read":
            return FileNotFoundError(f"there is no file at {self}")
        reason = without_secrets(str(error) or type(error).__name__, self.text, self.options)
        message = f"{self} cannot be {done}: {reason}"
        is_refused = getattr(error, "status", None) in (400, 401, 403)
        if isinstance(error, PermissionError) or is_refused or "Credentials" in repr(type(error)):
            return PermissionError(
                f"{message}; check the credentials in the environment, in fsspec's configuration "
                "or in storage_options"
            )
        return IsADirectoryError(message) if type(error) is IsADirectoryError else OSError(message)

    def stat(self) -> Stat:
        """What is there now, whatever the driver remembers."""
        with self.errors():
            self.file_system.invalidate_cache(self.key)
            info = self.file_system.info(self.key)
        is_index_page = info.get("mimetype") == "text/html" and info.get("url", "").endswith("/")
        version = next((str(info[name]) for name in VERSION_FIELDS if info.get(name)), None)
        return Stat(info["type"] == "directory" or is_index_page, info.get("size"), version)

    def stat_if_there(self) -> Stat | None:
        """Likewise, or None. One who may not list a folder is refused what it lacks."""
        try:
            return self.stat()
        except (FileNotFoundError, PermissionError):
            return None

    def exists(self) -> bool:
        """Whether it is a file or a folder."""
        return self.is_file() or self.is_dir()

    def is_file(self) -> bool:
        """As for a `Path`."""
        with suppress(FileNotFoundError):
            return not self.stat().is_dir
        return False

    def is_dir(self) -> bool:
        """As for a `Path`. In an object store, a folder is there while it holds something."""
        with suppress(FileNotFoundError):
            return self.stat().is_dir
        return False

    def listing(self) -> dict[Self, Stat]:
        """What a folder holds, without versions. One that is not there holds nothing."""
        with suppress(FileNotFoundError), self._listing_afresh():
            return self._below(self.file_system.ls(self.key, detail=True))
        return {}

    def iterdir(self) -> Iterator[Self]:
        """As for a `Path`."""
        return iter(self.listing())

    def matches(self) -> dict[Self, Stat]:
        """What it matches as a glob, without versions."""
        root = self
        while WILDCARD.search(root.path):
            root = root.parent
        with suppress(FileNotFoundError), self._listing_afresh():
            return root._below(self.file_system.glob(self.key, detail=True).values())
        return {}

    @contextmanager
    def _listing_afresh(self) -> Iterator[None]:
        with self.errors():
            self.file_system.invalidate_cache()
            yield

    def _below(self, infos: Any) -> dict[Self, Stat]:
        """A driver's entries. Those that would lead out of this folder are left out."""
        prefix = f"{self.key.strip('/')}/".lstrip("/")
        found = {}
        for info in sorted(infos, key=lambda info: info["name"]):
            name = info["name"].strip("/")
            relative = name.removeprefix(prefix)
            if self.protocol in WEB:  # the links of an index page, of which some only sort it
                relative = "" if re.search("[?#]", relative) else unquote(relative)
            if name.startswith(prefix) and not {"", ".", ".."} & set(relative.split("/")):
                is_dir = info["type"] == "directory" or info["name"].endswith("/")
                found[self / relative] = Stat(is_dir, info.get("size"), None)
        return found

    def read_bytes(self) -> bytes:
        """A small file's content."""
        # With a range, S3's driver does not ask for the size first. But an empty file has none.
        with self.errors():
            if self.is_s3:
                try:
                    return self.file_system.cat_file(self.key, start=0)
                except OSError as error:
                    if error.errno != errno.EINVAL:
                        raise
            return self.file_system.cat_file(self.key)

    def read_text(self, encoding: str) -> str:
        """A small file's text."""
        return self.read_bytes().decode(encoding)

    def check_writable(self) -> None:
        """Refuse a protocol that only reads."""
        if self.protocol in WEB + ARCHIVES:
            raise ValueError(
                f"{self} cannot be written, as {self.protocol}:// is only for reading; give a "
                "folder, or a URL such as s3://bucket/name"
            )

    def make_parents(self) -> None:
        """Make the folders that lead to it. It never asks for a new bucket."""
        self.check_writable()
        if not self.is_object_store:
            with self.errors("written"):
                self.file_system.makedirs(self.parent.key, exist_ok=True)

    def write_bytes(self, content: bytes) -> None:
        """Write a small file."""
        self.make_parents()
        with self.errors("written"):
            self.file_system.pipe_file(self.key, content)

    def unlink(self, missing_ok: bool = True) -> None:
        """Delete a file. Object stores do not say whether it was there, so neither does this."""
        with self.errors("deleted"), suppress(FileNotFoundError):
            self.file_system.rm_file(self.key)

    def remove_if_empty(self) -> None:
        """Delete a folder that holds nothing, where folders are things of their own."""
        with suppress(OSError):
            if not self.is_object_store:
                with self.errors("deleted"):
                    self.file_system.rmdir(self.key)


Location: TypeAlias = Path | Url
PathOrUrl: TypeAlias = str | os.PathLike[str] | Url


def as_url(given: Any, options: StorageOptions = None) -> Url | None:
    """The URL that `given` is. None for a path, and for anything else, such as a frame."""
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"storage_options is a {type(options).__name__}; give a dict")
    if isinstance(given, Url):
        return replace(given.absolute(), options=options) if options else given
    if isinstance(given, str | os.PathLike):
        _refuse_mangled(os.fsdecode(given))
    if not isinstance(given, str):
        return None
    if given.startswith(tuple(f"{archive}::" for archive in ARCHIVES)):  # its top folder
        given = given.replace("::", "://::", 1)
    found = _URL.fullmatch(given)
    if found is None:
        return None
    protocol = found["protocol"].lower()
    head = found["head"].lower()
    login = re.match(rf".*?://(?:{LOGIN})", head + found["link"])
    path = found["link"]
    if login:  # it goes from the path to the head
        path = path[len(login[0]) - len(head) :]
        head = login[0]
    query = ""
    if protocol in WEB and "?" in path:
        query = path[path.index("?") :]
        path = path.removesuffix(query)
    return Url(protocol, head, path.rstrip("/"), query + (found["rest"] or ""), dict(options or {}))


def _refuse_mangled(path: str) -> None:
    """`Path("s3://bucket")` is `s3:/bucket`, and saving there would make a folder called `s3:`."""
    found = _MANGLED_URL.match(path)
    if found and is_protocol(found["protocol"].lower()):
        protocol = found["protocol"]
        raise ValueError(
            f"a path starts with {protocol}:/, which lacks a slash of {protocol}://; a Path cannot "
            f"hold a URL, as it drops one, so give a str with both. For a folder that is called "
            f"{protocol}:, give its absolute path"
        )


def as_location(given: PathOrUrl, options: StorageOptions = None) -> Location:
    """A `Url`, or else a `Path`. `file://` is a path, which needs no driver and no copy."""
    url = as_url(given, options)
    if url is None:
        return Path(given)  # type: ignore[arg-type]
    if url.head in ("file://", "local://") and not url.tail:
        # As `Path.as_uri` writes it, unless a file has the very name.
        path = url.path or "/"
        return Path(path if os.path.exists(path) else unquote(path))
    return url


def beside(file: Location, given: PathOrUrl, options: StorageOptions = None) -> Location:
    """A path that `file` names, which counts from its folder unless it is absolute or a URL."""
    place = as_location(given, options).expanduser()
    if isinstance(place, Url) or place.is_absolute():
        return place
    return file.parent / place.as_posix()
