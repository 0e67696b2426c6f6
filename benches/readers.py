"""Every way to read one array, as objects that take a NumPy index."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import tensorstore
import xarray as xr
import zarr
from harness import Calls, Read, Setting

import zarrweave as zw

PIPELINES = {
    "zarr": "zarr.core.codec_pipeline.BatchedCodecPipeline",
    "zarr fused": "zarr.core.codec_pipeline.FusedCodecPipeline",
    "zarr zarrs": "zarrs.ZarrsCodecPipeline",
}
XARRAY_V2 = {"engine": "zarr", "consolidated": False, "zarr_format": 2}


class Eager:
    """Makes a lazy array read when it is indexed."""

    def __init__(self, array: Any, finish: Callable[[Any], Any]) -> None:
        self.array, self.finish = array, finish

    def __getitem__(self, key: Any) -> Any:
        return self.finish(self.array[key])


class Pointwise(Eager):
    """Makes an xarray variable take a mask or index arrays as NumPy does."""

    def __getitem__(self, key: Any) -> Any:
        indices = key if isinstance(key, tuple) else np.nonzero(key)
        return super().__getitem__(tuple(xr.Variable("point", index) for index in indices))


def field(rng: np.random.Generator, shape: tuple[int, ...], dtype: Any = "f4") -> Any:
    """Smooth values with noise in their low bits, which compress about as well as model output."""
    waves = sum(np.sin(axis / (7 + 11 * n)) for n, axis in enumerate(np.ogrid[tuple(map(slice, shape))]))
    return (np.round((waves * 40 + rng.standard_normal(shape, "f4")) * 32) / 32).astype(dtype)


def through_xarray(source: Any, name: str, **options: Any) -> Eager:
    return Eager(xr.open_dataset(source, cache=False, **options)[name].variable, lambda lazy: lazy.values)


def fsspec_store(references: Path, **options: Any) -> Any:
    options = {"remote_protocol": "file", "asynchronous": True, "skip_instance_cache": True} | options
    return zarr.storage.FsspecStore(
        fsspec.filesystem("reference", fo=str(references), **options), read_only=True
    )


def ours(root: Any, name: str, store: Any = None) -> dict[str, Any]:
    with zw.enable():
        through_zarr = zarr.open_array(store or zw.Store(root), path=name, mode="r")
    through_engine = through_xarray(root, name, engine="zarrweave", mask_and_scale=False)
    return {"zarrweave": root[name], "zarrweave zarr": through_zarr, "zarrweave xarray": through_engine}


def through_references(setting: Setting, root: Any) -> dict[str, Any]:
    """The peers that read `a` from Kerchunk references."""
    if not setting.with_peers:
        return {}
    root.save(references := setting.folder / "refs.json")
    store, readers = fsspec_store(references), {}
    for label in ("zarr", "zarr fused"):
        with zarr.config.set({"codec_pipeline.path": PIPELINES[label]}):
            readers[label] = zarr.open_array(store, path="a", mode="r", zarr_format=2)
    return readers | {"xarray": through_xarray(store, "a", **XARRAY_V2)}


def zarr_folder(setting: Setting, values: Any, **options: Any) -> dict[str, Any]:
    """Write `values` as ordinary Zarr, and open it with every reader that can."""
    path, dims = setting.folder / "data.zarr", [f"d{axis}" for axis in range(values.ndim)]
    group = zarr.create_group(path, zarr_format=options.pop("zarr_format", 3))
    is_v2 = group.metadata.zarr_format == 2
    names = {"attributes": {"_ARRAY_DIMENSIONS": dims}} if is_v2 else {"dimension_names": dims}
    group.create_array("a", data=values, **names, **options)
    readers = ours(zw.open(path), "a", store=path)
    if not setting.with_peers:
        return readers
    for label, pipeline in PIPELINES.items():
        if "zarrs" in label and (not values.dtype.isnative or options.get("order") == "F"):
            continue  # It refuses those.
        with zarr.config.set({"codec_pipeline.path": pipeline}):
            readers[label] = zarr.open_array(path, path="a", mode="r")
    readers["xarray"] = through_xarray(path, "a", engine="zarr", consolidated=False, mask_and_scale=False)
    spec = {
        "driver": "zarr" if is_v2 else "zarr3",
        "kvstore": f"file://{path}/a/",
        "recheck_cached_data": False,
    }
    with suppress(ValueError):  # It lacks some types and codecs.
        readers["TensorStore"] = Eager(tensorstore.open(spec).result(), lambda lazy: lazy.read().result())
    return readers


def reading(readers: dict[str, Any], *keys: Any, **how: Any) -> Calls:
    return {name: Read(array, keys or [...], **how) for name, array in readers.items()}
