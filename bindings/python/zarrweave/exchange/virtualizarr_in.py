"""References from VirtualiZarr's datasets and trees, whose variables either wrap a manifest or are loaded."""

import base64
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Unpack

from .. import options as _options
from ..array import Array
from ..errors import FormatError
from ..group import Group
from ..metadata import zarr_document
from ..options import Options
from ..references import Table
from .stored import child_path, manifest_shape, new_array, without_file_scheme

if TYPE_CHECKING:
    import xarray as xr

# A virtual variable is undecoded, so wherever it keeps these, they describe its stored values.
_CF_ENCODING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned", "units", "calendar")


def from_virtualizarr(dataset: "xr.Dataset | xr.DataTree", **options: Unpack[Options]) -> Group:
    """The references of a virtual dataset or tree. Each loaded variable becomes one inline chunk.

    The references' folder, for the access rule, is the working directory. The options are those of `open`.
    """
    import xarray as xr

    if not isinstance(dataset, xr.Dataset | xr.DataTree):
        raise TypeError(f"expected a Dataset or DataTree, not {type(dataset).__name__}")
    return _group_from(dataset, "", options)


def _group_from(node: "xr.Dataset | xr.DataTree", path: str, options: Options) -> Group:
    import xarray as xr
    from virtualizarr.manifests import ManifestArray

    from .loaded import encoded

    dataset = node.to_dataset(inherit=False) if isinstance(node, xr.DataTree) else node
    variables, attrs = xr.conventions.encode_dataset_coordinates(dataset)
    members: dict[str, Array | Group] = {}
    for variable in variables.values():
        _pin_units_of_bounds(variable, variables)
    for name, variable in variables.items():
        inner = child_path(path, str(name))
        if isinstance(variable.data, ManifestArray):
            members[str(name)] = _from_virtual(variable, inner, options)
        else:
            members[str(name)] = _from_loaded(encoded(variable, inner), inner, options)
    for name, child in node.children.items() if isinstance(node, xr.DataTree) else ():
        members[name] = _group_from(child, child_path(path, name), options)
    return Group(members, _plain(attrs))


def _pin_units_of_bounds(
    time: "xr.Variable[Any, Any]", variables: Mapping[Hashable, "xr.Variable[Any, Any]"]
) -> None:
    """Undecoded bounds count in the units that their coordinate had, which encoding it may change."""
    inherited = {name: time.encoding[name] for name in ("units", "calendar") if name in time.encoding}
    for attribute in ("bounds", "climatology") if "units" in inherited else ():
        bounds = variables.get(time.attrs.get(attribute, time.encoding.get(attribute)))
        if bounds is not None and bounds.dtype.kind in "iuf":
            bounds.attrs = inherited | bounds.attrs


def _plain(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(name): value.decode() if isinstance(value, bytes) else value for name, value in attrs.items()}


def _text_marker(marker: str, width: int) -> str:
    """VirtualiZarr's parsers give the marker of fixed-width bytes in base64, and others give it as it is."""
    if len(marker) > width or marker.endswith("="):
        with suppress(ValueError):
            return base64.b64decode(marker, validate=True).decode()
    return marker


def _from_virtual(variable: "xr.Variable[Any, Any]", path: str, options: Options) -> Array:
    theirs, dtype = variable.data.manifest, variable.dtype
    document = zarr_document(variable.data.metadata)
    encoding = {
        name: variable.encoding[name] for name in _CF_ENCODING if variable.encoding.get(name) is not None
    }
    attrs = _plain(document.get("attributes", {}) | encoding | variable.attrs)
    if dtype.kind == "S" and isinstance(marker := attrs.get("_FillValue"), str):
        attrs["_FillValue"] = _text_marker(marker, dtype.itemsize)
    try:
        # VirtualiZarr has no public way out that does not loop over the chunks.
        table = Table.from_arrays(theirs._paths, theirs._offsets, theirs._lengths, theirs._inlined)
        if not table.locations and not table.inline:
            # VirtualiZarr gives the manifest of an unwritten variable the array's shape, and not the grid's.
            table = Table.from_entries({}, manifest_shape(document))
        table.locations = list(map(without_file_scheme, table.locations))
        described = {"attributes": attrs, "dimension_names": list(map(str, variable.dims))}
        return new_array(table.to_manifest(_options.encode(options)), document | described, path, options)
    except FormatError as error:
        raise FormatError(f'variable "{path}": {error}') from None


def _from_loaded(variable: "xr.Variable[Any, Any]", path: str, options: Options) -> Array:
    from .loaded import as_chunk

    data, document = as_chunk(variable.values, path)
    grid_shape = [min(1, length) for length in variable.shape]
    table = Table.from_entries({(0,) * variable.ndim: data} if variable.size else {}, grid_shape)
    described = {"attributes": _plain(variable.attrs), "dimension_names": list(map(str, variable.dims))}
    return new_array(table.to_manifest(_options.encode(options)), {**document, **described}, path, options)
