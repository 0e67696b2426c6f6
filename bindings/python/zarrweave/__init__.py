"""Read archives of NetCDF, HDF5, TIFF and Zarr files as one array, without copying them."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ._ffi import version as _version
from .array import Array
from .errors import (
    AccessError,
    ChunkError,
    ConcatError,
    Error,
    FormatError,
    LimitError,
    SourceError,
    StaleSourceError,
)
from .grid import Grid
from .group import Group
from .join import block, concat, stack
from .manifest import Manifest, Reference
from .opening import open

if TYPE_CHECKING:
    from .exchange import from_icechunk, from_virtualizarr
    from .scanning import scan
    from .zarr_plugins.codec import BytesCodec
    from .zarr_plugins.pipeline import CodecPipeline, enable
    from .zarr_plugins.store import Store

__version__ = _version()

__all__ = [
    "AccessError",
    "Array",
    "BytesCodec",
    "ChunkError",
    "CodecPipeline",
    "ConcatError",
    "Error",
    "FormatError",
    "Grid",
    "Group",
    "LimitError",
    "Manifest",
    "Reference",
    "SourceError",
    "StaleSourceError",
    "Store",
    "block",
    "concat",
    "enable",
    "from_icechunk",
    "from_virtualizarr",
    "open",
    "scan",
    "stack",
]

# These need optional packages that are slow to import, so they load on first use.
_DEFERRED = {
    "BytesCodec": "zarr_plugins.codec",
    "CodecPipeline": "zarr_plugins.pipeline",
    "enable": "zarr_plugins.pipeline",
    "Store": "zarr_plugins.store",
    "from_icechunk": "exchange",
    "from_virtualizarr": "exchange",
    "scan": "scanning",
}
_NEED_ZARR = {name for name, module in _DEFERRED.items() if module.startswith("zarr_plugins")}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _DEFERRED:
            raise AttributeError(f"module 'zarrweave' has no attribute {name!r}")
        if name in _NEED_ZARR and not find_spec("zarr"):
            raise ModuleNotFoundError(f"zarrweave.{name} needs zarr; install zarrweave[zarr]", name="zarr")
        return getattr(import_module(f".{_DEFERRED[name]}", __name__), name)


def __dir__() -> list[str]:
    # `help` looks up every name listed here.
    return [name for name in __all__ if name not in _NEED_ZARR or find_spec("zarr")]
