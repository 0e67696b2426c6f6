"""Opening references, and opening them again in another process."""

import base64
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, Unpack

import numpy as np

from . import options as _options
from ._ffi import NULL, ffi, lib, own, text
from .array import Array
from .errors import FormatError, StaleSourceError
from .group import Group, wrap
from .node import Address
from .options import Allow, Options, PathLike

Location = PathLike | Mapping[str, Any]


def open(
    location: Location,
    allow: Allow = (),
    remap: Mapping[Any, PathLike] | None = None,
    mode: Literal["r", "r+"] = "r",
    threads: int | None = None,
    verify: bool = True,
    mmap: bool = False,
    *,
    timeout: float | None = None,
    retries: int | None = None,
) -> Any:
    """Open Kerchunk JSON or Parquet, a Zarr folder or a `.zw` index, and return its `Group` or `Array`.

    Args:
        location: A path, a URL, or a dict of Kerchunk references.
        allow: Prefixes that references may reach beyond their own folder, or a mapping from each prefix
            to its `endpoint`, `headers`, `token` and other credentials. `ZARRWEAVE_ALLOW` adds to it.
        remap: For moved data, a mapping from old prefix to new.
        mode: With `"r+"`, assigning to ordinary Zarr arrays and concatenations of them writes through zarr.
        threads: The most threads that one read uses. By default, one per core, or more to keep a disk busy.
        verify: Whether a source that differs from its stamp is an error.
        mmap: Map local sources into memory. If one shrinks during a read, the process is killed.
        timeout: Seconds that a server may stay silent. By default, 15.
        retries: How often a request is repeated after a transient failure. By default, 5.
    """
    if mode not in ("r", "r+"):
        raise ValueError(f'mode must be "r" or "r+", not {mode!r}')
    given: Any = {"allow": allow, "remap": remap, "threads": threads, "verify": verify, "mmap": mmap}
    options = _options.encode(given | {"timeout": timeout, "retries": retries})
    if isinstance(location, Mapping):
        document = _references_json(location)
        handle = own("node", lib.zw_open_references, document, len(document), options)
        return wrap(handle, writable=mode == "r+")
    return _open(os.fspath(location), options, mode == "r+")


def as_node(root: "Array | Group | Location", **options: Unpack[Options]) -> Array | Group:
    """`root` itself if it is open already, and otherwise what is at that location."""
    if not isinstance(root, Array | Group):
        opened: Array | Group = open(root, **options)
        return opened
    if options:
        raise TypeError(f"{min(options)!r} applies when opening a location, and this is open already")
    return root


def _references_json(references: Mapping[str, Any]) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, bytes | bytearray | memoryview):
            return "base64:" + base64.b64encode(value).decode()
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        raise FormatError(f"references cannot hold a {type(value).__name__}")

    return json.dumps(references, default=plain, check_circular=False, separators=(",", ":")).encode()


def _open(location: str, options: bytes, writable: bool) -> Array | Group:
    given = NULL if options is _options.NONE else options
    return wrap(own("node", lib.zw_open, text(location), given), Address(options, ""), writable)


@lru_cache(maxsize=16)
def _open_once(location: str, options: bytes, writable: bool, version: object) -> Array | Group:
    return _open(location, options, writable)


def reopen(
    location: str,
    identity: str,
    consolidated: bool,
    options: bytes,
    path: str,
    fingerprint: str,
    writable: bool,
) -> Any:
    """Unpickle what was opened from a location. A process parses it once, unless its local files change."""
    version: list[object] = [identity]
    for name in ("", "/zarr.json", "/.zmetadata"):
        with suppress(OSError):
            status = os.stat(location.removeprefix("file://") + name)
            version.append((status.st_size, status.st_mtime_ns))
    # Without consolidated metadata there is little to parse, and no one file that shows a change.
    root = (
        _open_once(location, options, writable, tuple(version))
        if consolidated
        else _open(location, options, writable)
    )
    node = root.get(path) if path and isinstance(root, Group) else root
    if node is None or node._fingerprint != fingerprint:
        raise StaleSourceError(f"{root._description['file']} has changed since it was opened; open it again")
    return node


def from_bytes(data: bytes, writable: bool) -> Array | Group:
    """Unpickle what was built in memory."""
    handle = own("node", lib.zw_node_from_bytes, ffi.from_buffer("uint8_t[]", data), len(data))
    return wrap(handle, writable=writable)
