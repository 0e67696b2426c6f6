"""TIFF, BigTIFF and cloud-optimised GeoTIFF, through tifffile.

The first image is `data`. Overviews and further images are in groups: `overview_1`, `image_1` and so on.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from tifffile import TiffFile

from ..array import Array
from .contents import Contents, Stored, Unsupported, Variable
from .gdal import Meaning
from .geotiff import Georeference
from .layout import Codec, Layout, codec, inlined
from .source import SourceFile
from .tiff_images import Image, contradiction, images

_UNCOMPRESSED, _PACKBITS = 1, 32773
_CODECS = {
    5: "imagecodecs_lzw",
    8: "numcodecs.zlib",
    _PACKBITS: "imagecodecs_packbits",
    32946: "numcodecs.zlib",
    34925: "numcodecs.lzma",
    34926: "zstd",
    50000: "zstd",
}
_PREDICTORS = {2: "imagecodecs_delta", 3: "imagecodecs_floatpred"}
_DIMENSIONS = {
    "X": "x",
    "Y": "y",
    "Z": "z",
    "S": "band",
    "C": "channel",
    "T": "time",
    "I": "page",
    "Q": "page",
}
_TEXT_TAGS = (
    "DocumentName",
    "ImageDescription",
    "Software",
    "DateTime",
    "Artist",
    "Copyright",
    "GDAL_METADATA",
)


@contextmanager
def read(source: SourceFile) -> Iterator[Contents]:
    # An OME-TIFF may go on in other files, which nobody has named or stamped.
    # And tifffile would call a stack uniform after a look at four of its pages.
    with source.open() as stream, TiffFile(stream, _multifile=False, is_uniform=False) as file:
        if not file.series:
            raise ValueError("it holds no image")
        contents = Contents()
        for number, image in enumerate(images(file)):
            top = f"image_{number}" if number else ""
            tags = {name: image.page.tags.valueof(name) for name in _TEXT_TAGS}
            texts = {name: value for name, value in tags.items() if isinstance(value, str)}
            for depth, level in enumerate(image.levels):
                group = f"{top}/overview_{depth}".lstrip("/") if depth else top
                contents.groups[group] = {} if depth else texts | image.place.attrs
                contents.variables += _variables(source, group, image, level)
        yield contents


def _variables(source: SourceFile, group: str, image: Image, level: Any) -> Iterator[Stored]:
    """Those of the image itself, or of one of its overviews."""
    meaning, (shape, dims) = Meaning.of(level.keyframe, image.meaning), _axes(level)
    build = partial(_build, source, level, shape, meaning)
    yield Stored(f"{group}/data".lstrip("/"), dims, meaning.attrs, build=build)
    by_band = ((name, ("band",), values) for name, values in meaning.by_band.items())
    for name, dims, values in (*image.place.companions(level.keyframe), *by_band):
        build = partial(inlined, values=values, label=source.label)
        yield Stored(f"{group}/{name}".lstrip("/"), dims, build=build)


def _after_page(shape: tuple[int, ...], page: Any) -> int | None:
    """How many axes of length 1 follow the page's own in `shape`; None if it does not end in a page."""
    counts = (n for n in range(len(shape)) if math.prod(shape[len(shape) - n :]) == 1)
    return next((n for n in counts if shape[: len(shape) - n][-len(page.shape) :] == page.shape), None)


def _axes(series: Any) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The series' own shape if that is a stack of its pages, and otherwise that of the pages."""
    page = series.keyframe
    shape, axes = tuple(series.shape), series.axes
    if _after_page(shape, page) is None:
        count = series.size // page.size
        shape, axes = (count,) * (count > 1) + page.shape, "I" * (count > 1) + page.axes
    names = [_DIMENSIONS.get(code, code.lower()) for code in axes]
    repeats = (names[:axis].count(name) for axis, name in enumerate(names))
    return shape, tuple(f"{name}_{n}" if n else name for name, n in zip(names, repeats, strict=True))


def _build(
    source: SourceFile, series: Any, shape: tuple[int, ...], meaning: Meaning, variable: Variable
) -> Array:
    page, nodata = series.keyframe, meaning.nodata
    _check(series, meaning)
    dtype = page.dtype.newbyteorder(page.parent.byteorder)
    codecs = _codecs(page, dtype)
    # An offset of 0 stands for a tile that was never written.
    if series.dataoffset:
        layout = Layout(shape, dtype, fill=nodata)
        return source.referenced(variable, layout, [series.dataoffset], [layout.nbytes])
    inner = [1] * (_after_page(shape, page) or 0)
    outer = [1] * (len(shape) - len(page.shape) - len(inner))
    layout = Layout(shape, dtype, [*outer, *_edges(page), *inner], codecs, nodata)
    offsets = np.array([offset for frame in series for offset in frame.dataoffsets], np.int64)
    lengths = np.array([length for frame in series for length in frame.databytecounts], np.int64)
    if not len(offsets) == len(lengths) == math.prod(layout.grid_shape):
        raise Unsupported(
            f"it lists {len(offsets)} strips or tiles, and needs {math.prod(layout.grid_shape)}"
        )
    written = np.flatnonzero((offsets > 0) & (lengths > 0))
    return source.referenced(variable, layout, offsets[written], lengths[written], written)


def _check(series: Any, meaning: Meaning) -> None:
    page = series.keyframe
    if page.dtype is None or page.bitspersample != 8 * page.dtype.itemsize or page.sampleformat == 5:
        raise Unsupported(f"NumPy lacks its type, of {page.bitspersample} bits in format {page.sampleformat}")
    if page.fillorder != 1:
        raise Unsupported("the bits of its bytes are reversed")
    if series.transform:
        raise Unsupported("its values must be transformed after reading")
    place = Georeference(page)
    for number, frame in enumerate(series):
        if frame is None:
            raise Unsupported(f"its page {number} is absent or in another file")
        # A frame borrows most tags from the first page, unread.
        own = frame.keyframe if frame.is_virtual else frame.aspage()
        if own is page:
            continue
        is_alike = (own.hash, own.is_mask) == (page.hash, page.is_mask)
        if difference := contradiction(own, place, meaning) if is_alike else "layout or type":
            raise Unsupported(f"its page {number} differs from the first in its {difference}")


def _codecs(page: Any, dtype: np.dtype[Any]) -> list[Codec]:
    if page.compression != _UNCOMPRESSED and page.compression not in _CODECS:
        raise Unsupported(
            f"zarrweave lacks its compression {getattr(page.compression, 'name', page.compression)}"
        )
    if page.is_subsampled:
        raise Unsupported("its colours are subsampled")
    codecs = [codec(_CODECS[page.compression])] if page.compression in _CODECS else []
    if page.predictor == 1:
        return codecs
    # Readers disagree on whether a predictor applies under these two.
    if (
        page.predictor not in _PREDICTORS
        or page.compression in (_UNCOMPRESSED, _PACKBITS)
        or dtype.kind == "c"
    ):
        raise Unsupported(f"zarrweave lacks the predictor {int(page.predictor)} for its type and compression")
    # Each predictor works on the bits of a value, whatever its type.
    kind = "u" if page.predictor == 2 else "f"
    row = [page.tilewidth or page.imagewidth, page.shaped[-1]]
    name = f"{dtype.str[0]}{kind}{dtype.itemsize}"
    return [codec(_PREDICTORS[page.predictor], shape=[1, *row], dtype=name, axis=-2), *codecs]


def _edges(page: Any) -> list[int | list[int]]:
    """The chunk edges on each axis of a page. Tiles are stored with padding, but the last strip is not."""
    edges: dict[str, int | list[int]] = {"S": page.shaped[-1], "Z": page.tiledepth or 1}
    if page.is_tiled:
        edges |= {"Y": page.tilelength, "X": page.tilewidth}
    else:
        rows = min(page.rowsperstrip, page.imagelength)
        whole, rest = divmod(page.imagelength, rows)
        edges |= {"Y": [rows] * whole + [rest] if rest else rows, "X": page.imagewidth}
    return [edges[code] for code in page.axes]
