"""Variables that xarray has loaded and decoded, turned back into stored values."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..errors import FormatError


def encoded(variable: "xr.Variable[Any, Any]", path: str) -> "xr.Variable[Any, Any]":
    """The variable under its own encoding if that keeps every value, and otherwise under a fresh one.

    After `xarray.concat` the encoding is the first file's, whose type or units may not suit the others.
    """
    values = xr.Variable(variable.dims, variable.values, variable.attrs)
    calendar = {name: value for name, value in variable.encoding.items() if name == "calendar"}
    expected = _decoded(values, like=values)
    for encoding in (variable.encoding, calendar):
        attempt = xr.Variable(values.dims, values.data, values.attrs, encoding)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            try:
                stored = xr.conventions.encode_cf_variable(attempt, name=path)
                stored = xr.Variable(stored.dims, stored.data, stored.attrs)
                if "_FillValue" not in {*values.attrs, *encoding}:
                    # xarray gives every float a marker of NaN, which says nothing.
                    stored.attrs.pop("_FillValue", None)
                if _decoded(stored, like=values).equals(expected):  # type: ignore[no-untyped-call]
                    return stored
            except (OverflowError, TypeError, ValueError):
                continue
    raise FormatError(f'the loaded variable "{path}" has no encoding that keeps its values')


def _decoded(variable: "xr.Variable[Any, Any]", like: "xr.Variable[Any, Any]") -> "xr.Variable[Any, Any]":
    """Times are decoded only if `like` holds decoded ones, and then to the same type."""
    times: Any = False
    if like.dtype.kind == "M":
        unit: Any = np.datetime_data(like.dtype)[0]
        times = xr.coders.CFDatetimeCoder(time_unit=unit)
    elif like.dtype.kind == "O" and like.size and hasattr(like.values.flat[0], "calendar"):
        times = xr.coders.CFDatetimeCoder(use_cftime=True)
    # Decoding takes the markers out of the attributes that it is given.
    scratch = variable.copy(deep=False)
    return xr.conventions.decode_cf_variable(
        "", scratch, concat_characters=False, decode_times=times, decode_timedelta=like.dtype.kind == "m"
    )


def as_chunk(values: NDArray[Any], path: str) -> tuple[bytes, Mapping[str, Any]]:
    """The values as one uncompressed chunk, and the Zarr metadata that describes it."""
    from numcodecs import VLenBytes, VLenUTF8

    data_type: Any
    if values.dtype.kind in "OT":
        items = values.astype(object).ravel()
        if all(isinstance(item, str) for item in items):
            data_type, codec, data = "string", "vlen-utf8", VLenUTF8().encode(items)
        elif all(isinstance(item, bytes) for item in items):
            data_type, codec, data = "variable_length_bytes", "vlen-bytes", VLenBytes().encode(items)
        else:
            raise FormatError(
                f'the loaded variable "{path}" holds objects that are not all text or all bytes'
            )
    else:
        data_type = values.dtype.descr if values.dtype.names else values.dtype.str
        codec, data = "bytes", values.tobytes()
    grid = {"name": "regular", "configuration": {"chunk_shape": [max(1, length) for length in values.shape]}}
    return bytes(data), {"shape": values.shape, "data_type": data_type, "chunk_grid": grid, "codecs": [codec]}
