"""From a URL to fsspec's file system for it. Nothing else imports fsspec."""

import os
import threading
from collections.abc import Mapping
from typing import Any

from graphfeed.arrays.extras import install_command, require

# What `install_command` calls the driver of each protocol. For the others, fsspec says it.
FEATURES = {
    "s3": "s3",
    "s3a": "s3",
    "gs": "gcs",
    "gcs": "gcs",
    "http": "http",
    "https": "http",
}


def is_protocol(name: str) -> bool:
    """Whether URLs start with this name."""
    try:
        import fsspec
    except ImportError:
        return name in FEATURES
    return name in {*fsspec.available_protocols(), *fsspec.registry}


def driver_class(protocol: str) -> Any:
    """The class that serves a protocol, or an error with the command that installs it."""
    feature = FEATURES.get(protocol, "fsspec")
    fsspec = require("fsspec", feature)
    try:
        return fsspec.get_filesystem_class(protocol)
    except ValueError:
        raise ValueError(
            f"{protocol}:// is no protocol that fsspec knows; check its spelling, or install its "
            "driver"
        ) from None
    except ImportError as error:
        mend = f"install it with: {install_command(feature)}" if protocol in FEATURES else error
        raise ModuleNotFoundError(f"{protocol}:// needs a driver; {mend}") from error


class Connection:
    """The file system that a URL shares with those made from it. It is opened on first use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_process: dict[int, Any] = {}  # a forked child cannot use its parent's

    def file_system(self, url: str, protocols: list[str], options: Mapping[str, Any]) -> Any:
        """The file system of a URL, whose chain has these protocols."""
        with self._lock:
            if os.getpid() not in self._by_process:
                import fsspec

                own = _own_options(options, protocols)
                self._by_process[os.getpid()] = fsspec.core.url_to_fs(url, **own)[0]
            return self._by_process[os.getpid()]


def _own_options(options: Mapping[str, Any], protocols: list[str]) -> dict[str, Any]:
    """One call may reach several services, as `{"s3": {...}, "gs": {...}}`. Each gets its own."""
    own = {}
    for name, value in options.items():
        if not (isinstance(value, Mapping) and is_protocol(name)):
            own[name] = value
            continue
        for protocol in protocols:
            if FEATURES.get(protocol, protocol) == FEATURES.get(name, name):  # gs is gcs
                own[protocol] = dict(value)  # a copy, as fsspec changes it
    return own
