"""Opening, writing and planning references, and starting up."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import icechunk
import numpy as np
import xarray as xr
import zarr
import zarr_indexing
from harness import Calls, Open, Save, Setting, case
from readers import XARRAY_V2, fsspec_store, through_xarray
from virtualizarr.manifests import ChunkManifest, ManifestArray

import zarrweave as zw

ROWS = 500

icechunk.set_logs_filter("error")


def references(setting: Setting, files: int, name: str = "a") -> dict[str, Any]:
    """`files` times 500 references, of which the first file's can be read."""
    np.arange(ROWS * 4, dtype="<f4").tofile(setting.folder / "run-0.bin")
    metadata = {
        "zarr_format": 2,
        "shape": [files, ROWS * 4],
        "chunks": [1, 4],
        "dtype": "<f4",
        "fill_value": None,
    }
    refs: dict[str, Any] = {
        ".zgroup": '{"zarr_format": 2}',
        f"{name}/.zarray": json.dumps(metadata | {"order": "C", "compressor": None, "filters": None}),
        f"{name}/.zattrs": '{"_ARRAY_DIMENSIONS": ["t", "x"]}',
    }
    for file in range(files):
        location = f"{setting.folder}/run-{file}.bin"
        refs |= {f"{name}/{file}.{row}": [location, row * 16, 16] for row in range(ROWS)}
    return refs


def openers(ours: Path, theirs: Path, name: str, key: Any, **options: Any) -> Calls:
    """Open from nothing and read a little, through each interface."""

    def by_zarr(store: Any, **format: Any) -> Any:
        return zarr.open_array(store, path=name, mode="r", **format)[key]

    def by_xarray(source: Any, **engine: Any) -> Any:
        return through_xarray(source, name, **engine)[key]

    return {
        "zarrweave": Open(ours, name, key),
        "zarrweave zarr": lambda: by_zarr(zw.Store(ours)),
        "zarrweave xarray": lambda: by_xarray(ours, engine="zarrweave"),
        "zarr fsspec": lambda: by_zarr(fsspec_store(theirs, **options), zarr_format=2),
        "xarray fsspec": lambda: by_xarray(fsspec_store(theirs, **options), **XARRAY_V2),
    }


def opening(setting: Setting, document: dict[str, Any], name: str = "a", **options: Any) -> Calls:
    path = setting.folder / "refs.json"
    path.write_text(json.dumps({"version": 1} | document))
    return openers(path, path, name, np.s_[0, 8:12], **options)


def million(ending: str, setting: Setting) -> Calls:
    """The peer reads the same file or, beside an index, the format that it opens fastest."""
    root, path = (
        zw.open(references(setting, 2000 * setting.scale), allow=setting.folder),
        setting.folder / f"refs.{ending}",
    )
    theirs = path.with_suffix(".json" if ending == "json" else ".parq")
    for each in {path, theirs}:
        root.save(each)
    return openers(path, theirs, "a", np.s_[0, 808:812])


for ending in ("json", "parq", "zw"):
    case(f"open a million references, .{ending}")(partial(million, ending))


@case("open shuffled references")
def shuffled(setting: Setting) -> Calls:
    items = list(references(setting, 800 * setting.scale).items())
    return opening(setting, {"refs": dict(items[n] for n in setting.rng.permutation(len(items)))})


@case("open sparse references")
def sparse(setting: Setting) -> Calls:
    refs = references(setting, 800 * setting.scale)
    refs["a/.zarray"] = json.dumps(json.loads(refs["a/.zarray"]) | {"shape": [10**6, 10**7]})
    return opening(setting, {"refs": refs})


@case("open gen")
def generated(setting: Setting) -> Calls:
    refs = {
        key: value for key, value in references(setting, 4 * setting.scale).items() if isinstance(value, str)
    }
    generator = {"key": "a/{{t}}.{{x}}", "url": "{{d}}/run-{{t}}.bin", "offset": "{{x * 16}}", "length": "16"}
    generator["dimensions"] = {"t": {"stop": 4 * setting.scale}, "x": {"stop": ROWS}}  # type: ignore[assignment]
    document = {"templates": {"d": str(setting.folder)}, "gen": [generator], "refs": refs}
    return opening(setting, document, simple_templates=False)


@case("open 10,000 variables")
def variables(setting: Setting) -> Calls:
    model, refs = references(setting, 1), {".zgroup": '{"zarr_format": 2}'}
    for n in range(10_000 * setting.scale):
        refs[f"v{n}/.zarray"] = json.dumps(json.loads(model["a/.zarray"]) | {"shape": [1, 12 + n % 9]})
        refs[f"v{n}/.zattrs"] = json.dumps(
            {"_ARRAY_DIMENSIONS": ["t", f"x{n % 9}"], "long_name": f"quantity {n}"}
        )
        refs |= {f"v{n}/0.{x}": model[f"a/0.{x}"] for x in range(-(-(12 + n % 9) // 4))}
    return opening(setting, {"refs": refs}, "v7")


def manifest_arrays(setting: Setting) -> tuple[Any, Any, Any]:
    lengths = setting.rng.integers(50_000, 100_000, (800 * setting.scale, ROWS)).astype("u8")
    names = np.array([f"s3://bucket/run-{n}.nc" for n in range(len(lengths))], "T")
    return np.repeat(names[:, None], ROWS, axis=1), lengths.cumsum(axis=1) - lengths, lengths


def write(ending: str, setting: Setting) -> Calls:
    paths, offsets, lengths = manifest_arrays(setting)
    metadata = zarr.create_array(
        {}, shape=paths.shape, chunks=(1, 1), dtype="f4", dimension_names="tx"
    ).metadata
    root = zw.Group({"a": zw.Array.from_manifest(zw.Manifest.from_arrays(paths, offsets, lengths), metadata)})
    manifest = ChunkManifest.from_arrays(paths=paths, offsets=offsets, lengths=lengths, validate_paths=False)
    virtual, theirs = (
        xr.Dataset({"a": (("t", "x"), ManifestArray(metadata, manifest))}),
        setting.folder / "theirs",
    )

    def to_icechunk() -> None:
        shutil.rmtree(theirs, ignore_errors=True)
        session = icechunk.Repository.create(icechunk.local_filesystem_storage(str(theirs))).writable_session(
            "main"
        )
        virtual.vz.to_icechunk(session.store, validate_containers=False)
        session.commit("references")

    to_kerchunk = partial(
        virtual.vz.to_kerchunk, str(theirs), format="json" if ending == "json" else "parquet"
    )
    peer = {"Icechunk": to_icechunk} if ending == "zw" else {"VirtualiZarr": to_kerchunk}
    return {"zarrweave": Save(root, setting.folder / f"ours.{ending}")} | peer


for ending in ("json", "parq", "zw"):
    case(f"write .{ending}")(partial(write, ending))


@case("join manifests")
def join_manifests(setting: Setting) -> Calls:
    columns = [column[:, None] for column in manifest_arrays(setting)]
    metadata = zarr.create_array({}, shape=(1, ROWS), chunks=(1, 1), dtype="f4").metadata
    parts = [
        dict(zip(("paths", "offsets", "lengths"), part, strict=True)) for part in zip(*columns, strict=True)
    ]
    own = [zw.Manifest.from_arrays(**part) for part in parts]
    theirs = [
        ManifestArray(metadata, ChunkManifest.from_arrays(**part, validate_paths=False)) for part in parts
    ]
    return {"zarrweave": lambda: zw.concat(own).shape, "VirtualiZarr": lambda: np.concatenate(theirs).shape}


@case("plan a box")
def plan_box(setting: Setting) -> Calls:
    shape, chunks, key = (4000 * setting.scale, 3000), (20, 25), np.s_[13:-7, 40::2]
    grid, whole = zw.Grid(shape, chunks), zarr_indexing.IndexTransform.from_shape(shape)
    grids = zarr_indexing.dimension_grids_from_chunks(chunks, shape)
    return {
        "zarrweave": lambda: grid.plan(key).chunk_coords,
        "zarr-indexing": lambda: (
            zarr_indexing.plan_chunks(whole[13 : shape[0] - 7, 40::2], grids).partition().chunk_coords()
        ),
    }


@case("iterate over a plan")
def plan_pieces(setting: Setting) -> Calls:
    from zarr.core.indexing import BasicIndexer

    array, key = (
        zarr.create_array({}, shape=(4000 * setting.scale, 3000), chunks=(20, 25), dtype="f4"),
        np.s_[13:-7, 40::2],
    )
    grid, theirs = zw.Grid(array), array._async_array._chunk_grid
    return {
        "zarrweave": lambda: sum(piece.is_complete for piece in grid.plan(key)),
        "zarr's indexer": lambda: sum(
            piece.is_complete_chunk for piece in BasicIndexer(key, array.shape, theirs)
        ),
    }


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@case("import")
def importing(setting: Setting) -> Calls:
    modules = {
        "zarrweave": "zarrweave",
        "floor": "numpy",
        "h5py": "h5py",
        "zarr": "zarr",
        "TensorStore": "tensorstore",
    }
    return {name: partial(run, sys.executable, "-c", f"import {module}") for name, module in modules.items()}


@case("command line")
def command_line(setting: Setting) -> Calls:
    path = setting.folder / "refs.json"
    path.write_text(json.dumps(references(setting, 100 * setting.scale)))
    store = f"fsspec.get_mapper('reference://a', fo={str(path)!r})"
    script = f"import fsspec, zarr; print(zarr.open_array({store}, mode='r')[0, 8:12])"
    return {
        "zarrweave": partial(run, sys.executable, "-m", "zarrweave", "read", path, "a", "0, 8:12"),
        "fsspec script": partial(run, sys.executable, "-c", script),
    }
