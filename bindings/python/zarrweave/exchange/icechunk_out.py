"""References into an Icechunk session: all of them or, after any failure, none."""

import asyncio
import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from .._ffi import lib
from ..array import Array
from ..errors import FormatError
from ..group import Group
from ..node import Node
from .session import BATCH, chunk_key, document_key, get, run
from .stored import Exported, as_buffer, child_path, coordinate_names, is_joined, is_web, refusal

_PEER = "Icechunk"
# What a URL's path holds as it is.
_KEPT = "/!$&'()*+,:;=@"
# Icechunk takes references as a dense box of the grid. One with more cells per reference than this is split.
_MOST_CELLS_PER_REFERENCE = 32


def to_icechunk(node: Node, session: Any) -> None:
    """Write `node` at the root of a writable session. Its groups may exist there, but not its arrays."""
    if session.read_only:
        raise ValueError("the Icechunk session is read-only")
    documents: dict[str, dict[str, Any]] = {}
    arrays: dict[str, Exported] = {}
    containers = tuple(session.config.virtual_chunk_containers or ())
    for path, member in _nodes(node, ""):
        if isinstance(member, Array):
            stored = arrays[path] = Exported.of(member, _PEER, path)
            _check_references(stored, path, containers)
            document = stored.document | {"chunk_grid": _listed_grid(stored)}
        else:
            document = {
                "zarr_format": 3,
                "node_type": "group",
                "attributes": member._description["attributes"],
            }
        documents[path] = document | {"attributes": _strict_attrs(document["attributes"], path)}
    run(_write(session.store, documents, arrays))


def _nodes(node: Node, path: str) -> Iterator[tuple[str, Node]]:
    yield path, node
    if isinstance(node, Group):
        coordinates = coordinate_names(node)
        for name, member in node.items():
            if name in coordinates and isinstance(member, Array) and is_joined(member):
                member = member.loaded()
            yield from _nodes(member, child_path(path, name))


def _listed_grid(stored: Exported) -> Any:
    """Icechunk wants a list for every axis of a rectilinear grid, where Zarr also allows one length."""
    grid = stored.document["chunk_grid"]
    if grid["name"] != "rectilinear":
        return grid
    axes = zip(grid["configuration"]["chunk_shapes"], stored.table.shape, strict=True)
    listed = [axis if isinstance(axis, list) else [[axis, max(count, 1)]] for axis, count in axes]
    return grid | {"configuration": {"kind": "inline", "chunk_shapes": listed}}


def _url(location: str) -> str:
    if location.startswith("/"):
        return f"file://{quote(location, _KEPT)}"
    if is_web(location):
        return location
    scheme, _, rest = location.partition("://")
    bucket, slash, key = rest.partition("/")
    return f"{scheme}://{bucket}{slash}{quote(key, _KEPT)}"


def _check_references(stored: Exported, path: str, containers: tuple[str, ...]) -> None:
    if max(stored.table.shape, default=0) >= 2**32:
        raise refusal(_PEER, path, "it has 2^32 chunks or more along one axis")
    for url in map(_url, stored.locations):
        if not url.startswith(containers):
            raise _rejection(path, f"the reference to {url}")


def _rejection(path: str, what: str) -> FormatError:
    return FormatError(
        f'Icechunk rejects {what} in "{path}": no virtual chunk container of the repository has its prefix'
    )


def _strict_attrs(attrs: dict[str, Any], path: str) -> dict[str, Any]:
    """Icechunk takes no NaN or infinity in JSON, so they are spelled as Zarr v3 spells such fill values."""
    kept = dict(attrs)
    for name in ("_FillValue", "missing_value", "scale_factor", "add_offset"):
        values = kept.get(name, [])
        values = values if isinstance(values, list) else [values]
        if all(math.isfinite(value) for value in values if isinstance(value, float)):
            continue
        markers = [value for value in values if value == value]
        if name not in ("_FillValue", "missing_value") or math.inf in markers or -math.inf in markers:
            raise refusal(_PEER, path, f'its attribute "{name}" is not finite')
        # NaN is missing without being declared so.
        del kept[name]
        if markers:
            kept[name] = markers
    return dict(json.loads(json.dumps(kept), parse_constant=str))


async def _write(store: Any, documents: dict[str, dict[str, Any]], arrays: dict[str, Exported]) -> None:
    before = {path: await get(store, document_key(path)) for path in documents}
    for path, old in before.items():
        if old is not None:
            existing = json.loads(old)
            if path in arrays or existing["node_type"] != "group":
                raise FileExistsError(
                    f'the Icechunk session has the {existing["node_type"]} "/{path}" already'
                )
            attrs = (existing.get("attributes") or {}) | documents[path]["attributes"]
            documents[path] = documents[path] | {"attributes": attrs}
    written = []
    try:
        for path, document in documents.items():
            await store.set(document_key(path), as_buffer(json.dumps(document).encode()))
            written.append(path)
        for path, stored in arrays.items():
            _set_references(store, path, stored)
            await _set_inline(store, path, stored)
    except BaseException:
        for path in reversed(written):
            key, old = document_key(path), before[path]
            await (store.delete(key) if old is None else store.set(key, as_buffer(old)))
        raise


async def _set_inline(store: Any, path: str, stored: Exported) -> None:
    rows = np.flatnonzero(stored.table.ids == lib.ZW_INLINE)
    for start in range(0, len(rows), BATCH):
        chunks: Any = stored.table.items(rows[start : start + BATCH])
        await asyncio.gather(
            *(store.set(chunk_key(path, coords), as_buffer(data)) for coords, data in chunks)
        )


def _checksum(location: str, stamp: dict[str, Any] | None) -> str | datetime | None:
    """Icechunk checks an ETag, or that the source was not modified after some whole second."""
    # It sends an ETag without its quotes, which object stores take and web servers do not.
    if stamp and stamp["etag"] and not is_web(location):
        return str(stamp["etag"])
    if stamp and stamp["modified"] is not None and 0 <= (seconds := -(-stamp["modified"] // 10**9)) < 2**32:
        return datetime.fromtimestamp(seconds, UTC)
    return None


def _set_references(store: Any, path: str, stored: Exported) -> None:
    """One call takes one checksum, so the references go in by checksum."""
    table, checksums = stored.table, list(map(_checksum, stored.locations, stored.stamps))
    numbers = {checksum: number for number, checksum in enumerate(dict.fromkeys(checksums))}
    virtual = np.flatnonzero(table.ids != lib.ZW_INLINE)
    number_of_row = np.array([numbers[checksum] for checksum in checksums], np.intp)[table.ids[virtual]]
    by_checksum = virtual[np.argsort(number_of_row, kind="stable")]
    groups = np.split(by_checksum, np.cumsum(np.bincount(number_of_row))[:-1])
    urls, coords = np.array(list(map(_url, stored.locations)), object), table.coords()
    for checksum, group in zip(numbers, groups, strict=False):
        for rows, origin, shape in _boxes(group, coords):
            cells = (coords[rows] - origin) @ np.array(
                [math.prod(shape[n + 1 :]) for n in range(len(shape))], np.intp
            )
            locations = np.full(math.prod(shape), "", object)
            offsets, lengths = np.zeros((2, len(locations)), np.uint64)
            locations[cells], offsets[cells], lengths[cells] = (
                urls[table.ids[rows]],
                table.offsets[rows],
                table.lengths[rows],
            )
            rejected = store.set_virtual_refs_arr(
                f"/{path}",
                shape,
                locations.tolist(),
                offsets,
                lengths,
                arr_offset=tuple(origin.tolist()),
                checksum=checksum,
            )
            if rejected:
                raise _rejection(path, f"chunk {tuple(rejected[0])}")


def _boxes(
    rows: NDArray[np.intp], coords: NDArray[np.intp]
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], tuple[int, ...]]]:
    """Cuts `rows` into runs, each with the origin and shape of a box that holds it and is not too empty."""
    origin = coords[rows].min(axis=0)
    shape = tuple((coords[rows].max(axis=0) - origin + 1).tolist())
    if math.prod(shape) <= _MOST_CELLS_PER_REFERENCE * len(rows):
        yield rows, origin, shape
    else:
        for half in np.array_split(rows, 2):
            yield from _boxes(half, coords)
