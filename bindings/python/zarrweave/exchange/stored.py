"""Arrays as both peers hold them: standard Zarr v3 metadata, and a table of references."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from .._ffi import Handle, get_json, get_strings, lib
from ..array import Array
from ..errors import FormatError
from ..grid import Grid
from ..group import Group
from ..manifest import Manifest
from ..options import Options
from ..references import Table


def refusal(peer: str, path: str, reason: str) -> FormatError:
    name = f'"{path}"' if path else "the root"
    return FormatError(f"{peer} cannot hold {name}: {reason}. Save it as a .zw index instead")


def child_path(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


def is_joined(array: Array) -> bool:
    """Whether it is a view, or a concatenation of unlike parts, and so has no manifest."""
    return array._description["layout"] in ("view", "concat")


def coordinate_names(group: Group) -> set[str]:
    """Dimension coordinates and their bounds. The peers hold these as values, so a joined one may be read."""
    return set(get_strings(lib.zw_group_coordinate_names, group._handle))


def manifest_shape(document: Mapping[str, Any]) -> tuple[int, ...]:
    """The number of stored chunks, or shards, along each axis of the array with this Zarr v3 metadata."""
    return Grid({name: document[name] for name in ("shape", "chunk_grid")}).grid_shape


def without_file_scheme(url: str) -> str:
    return url.removeprefix("file://") if url.startswith("file:///") else url


def new_array(manifest: Handle, metadata: Mapping[str, Any], path: str, options: Options) -> Array:
    labels = {"name": path, "threads": options.get("threads")}
    return Array.from_manifest(Manifest._wrap(manifest), {**metadata, **labels})


@dataclass
class Exported:
    """An array on its way out, which is known to mean the same to zarr-python as it does here."""

    document: dict[str, Any]
    #: The document as zarr-python parsed it.
    metadata: Any
    table: Table
    #: For each of the table's locations, its absolute path or URL.
    locations: list[str]
    #: For each of the table's locations, its stamp or None.
    stamps: list[dict[str, Any] | None]

    @classmethod
    def of(cls, array: Array, peer: str, path: str) -> Self:
        document = get_json(lib.zw_array_zarr_metadata, array._handle)
        try:
            metadata = _parsed(document)
        except (KeyError, TypeError, ValueError) as error:
            raise refusal(peer, path, f"zarr-python cannot read its metadata ({error})") from None
        manifest = array.manifest
        assert manifest is not None, "only an array with a manifest has standard metadata"
        described = get_json(lib.zw_manifest_export_sources, manifest._handle)
        table = manifest._export(with_sizes=True)
        locations = [described[location]["path"] or location for location in table.locations]
        for url in locations:
            if is_web(url) and "?" in url:
                raise refusal(peer, path, f"it would drop the query from {url.partition('?')[0]}")
        return cls(
            document, metadata, table, locations, [described[name]["stamp"] for name in table.locations]
        )


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def as_buffer(data: bytes) -> Any:
    from zarr.buffer import default_buffer_prototype

    return default_buffer_prototype().buffer.from_bytes(data)


def _parsed(document: Mapping[str, Any]) -> Any:
    import zarr

    store = zarr.storage.MemoryStore({"zarr.json": as_buffer(json.dumps(document).encode())})
    with zarr.config.set({"array.rectilinear_chunks": True}):
        return zarr.open_array(store, mode="r", zarr_format=3).metadata
