"""References as a VirtualiZarr dataset or tree."""

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..array import Array
from ..group import Group
from ..node import Node
from .stored import Exported, child_path, coordinate_names, is_joined, refusal

if TYPE_CHECKING:
    import xarray as xr

_PEER = "VirtualiZarr"


def to_virtualizarr(node: Node) -> "xr.Dataset | xr.DataTree":
    """A virtual dataset of the same references, or a tree of them if there are groups below `node`."""
    import xarray as xr

    if isinstance(node, Array):
        node = Group({node.name.rpartition("/")[2] or "data": node})
    assert isinstance(node, Group)
    groups = {"": node} | {path: member for path, member in node.walk() if isinstance(member, Group)}
    datasets = {f"/{path}": _dataset_of(group, path) for path, group in groups.items()}
    try:
        return xr.DataTree.from_dict(datasets) if len(datasets) > 1 else datasets["/"]
    except ValueError as error:
        reason = f"its groups disagree on a dimension ({str(error).splitlines()[0].rstrip(':')})"
        raise refusal(_PEER, "", reason) from None


def _dataset_of(group: Group, path: str) -> "xr.Dataset":
    from ..engine import GroupStore

    variables = GroupStore(group, ()).get_variables()
    attrs = dict(group._description["attributes"])
    listings = [attrs, *(variable.attrs for variable in variables.values())]
    listed = {name for owner in listings for name in str(owner.get("coordinates", "")).split()}
    if set(str(attrs.get("coordinates", "")).split()) <= variables.keys():
        attrs.pop("coordinates", None)

    readable = coordinate_names(group)
    loaded = {
        name: variable
        for name, variable in variables.items()
        if variable.dims == (name,)
        or (name in readable and is_joined(group[name]))
        or (name in readable | listed and _is_inline(group[name]))
    }
    decoded = _decoded(_dataset(loaded, {}, path))
    for name, variable in variables.items():
        if name in loaded:
            variables[name] = decoded.variables[name]
            variables[name].encoding.pop("preferred_chunks", None)
        else:
            variables[name] = _virtual(group[name], variable.dims, child_path(path, name))
    return _dataset(variables, attrs, path).set_coords(listed & variables.keys())


def _dataset(variables: dict[str, "xr.Variable[Any, Any]"], attrs: dict[str, Any], path: str) -> "xr.Dataset":
    import xarray as xr

    try:
        return xr.Dataset(variables, attrs=attrs)
    except ValueError as error:
        raise refusal(_PEER, path, f"its arrays disagree on a dimension ({error})") from None


def _is_inline(array: Array) -> bool:
    return (manifest := array.manifest) is not None and 0 < len(manifest) == manifest.counts["inline_chunks"]


def _decoded(dataset: "xr.Dataset") -> "xr.Dataset":
    import xarray as xr

    try:
        return xr.decode_cf(dataset, concat_characters=False, decode_coords=False).load()
    except ValueError:
        # Units such as "months since" have no decoding, so they stay an attribute of the numbers.
        return xr.decode_cf(dataset, concat_characters=False, decode_coords=False, decode_times=False).load()


def _may_have_gaps(stored: Exported) -> bool:
    """Whether some chunk may read as fill. Only a shard's own index tells which of its chunks are missing."""
    is_sharded = any(codec["name"] == "sharding_indexed" for codec in stored.metadata.to_dict()["codecs"])
    return is_sharded or len(stored.table.ids) < math.prod(stored.table.shape)


def _virtual(array: Array, dims: tuple[Hashable, ...], path: str) -> "xr.Variable[Any, Any]":
    import xarray as xr
    from virtualizarr.manifests import ChunkManifest, ManifestArray

    stored = Exported.of(array, _PEER, path)
    table = stored.table
    if stored.document["chunk_grid"]["name"] != "regular":
        raise refusal(_PEER, path, "its chunks differ in shape")
    if not table.lengths.all():
        raise refusal(_PEER, path, "it has a chunk of no bytes")
    # VirtualiZarr never decodes a location, so it must not be percent-encoded.
    for location in stored.locations:
        if "?" in location or "#" in location:
            raise refusal(_PEER, path, f'it would cut the location {location} short at "?" or "#"')
    table.locations = [f"file://{name}" if name.startswith("/") else name for name in stored.locations]
    paths, offsets, lengths, inlined = table.to_arrays()
    manifest = ChunkManifest.from_arrays(
        paths=paths, offsets=offsets, lengths=lengths, validate_paths=False, inlined=inlined
    )
    # The marker is spelled as Zarr v3 has it. The other attributes keep their numeric types.
    attrs = {
        name: value if name == "_FillValue" else array.attrs[name]
        for name, value in stored.document["attributes"].items()
    }
    changes: dict[str, Any] = {"attributes": {}, "dimension_names": None}
    # VirtualiZarr's Kerchunk writer turns the fill into the marker. With no missing chunk, the fill is free.
    if not _may_have_gaps(stored) and array.dtype.kind in "iuf":
        unmarked = np.nan if array.dtype.kind == "f" else array.fill_value
        marker = array.marker if isinstance(array.marker, np.generic) else array.dtype.type(unmarked)
        changes["fill_value"] = stored.metadata.data_type.to_json_scalar(marker, zarr_format=3)
    bare = type(stored.metadata).from_dict(stored.document | changes)
    return xr.Variable(dims, ManifestArray(bare, manifest), attrs)
