"""What the GeoTIFF and GDAL tags of an image say about its place and the meaning of its values.

Whatever may differ between files becomes a variable, so that joining compares it, and keeps each file's own.
"""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from .contents import Stored
from .layout import inlined
from .source import SourceFile

_GEOGRAPHIC = 2
_PIXEL_IS_POINT = 2
_USER_DEFINED = 32767
# The pixel scale, the tie points, the transformation and the reference system.
_PLACE_TAGS = (33550, 33922, 34264, 34735)
_PACKING = {"scale": ("scale_factor", 1.0), "offset": ("add_offset", 0.0)}


class Georeference:
    def __init__(self, page: Any) -> None:
        self._page, self._keys = page, page.geotiff_tags or {}
        self.nodata = _nodata(page)
        self.group_attrs = {name: _plain(value) for name, value in self._keys.items()}
        self.attrs: dict[str, Any] = {} if self.nodata is None else {"_FillValue": self.nodata}
        self._by_band: dict[str, NDArray[np.float64]] = {}
        if isinstance(metadata := page.tags.valueof("GDAL_METADATA"), str):
            self.group_attrs["GDAL_METADATA"] = metadata
            self._read_packing(_packing_items(page))

    def _read_packing(self, items: dict[tuple[str, int], float]) -> None:
        packing = {name: np.full(self._page.samplesperpixel, neutral) for name, neutral in _PACKING.values()}
        for (role, band), value in items.items():
            packing[_PACKING[role][0]][band] = value
        if any((values != values[0]).any() for values in packing.values()):
            self._by_band = packing
        else:
            self.attrs |= {
                name: packing[name][0] for name, neutral in _PACKING.values() if packing[name][0] != neutral
            }

    def _transform(self) -> NDArray[np.float64] | None:
        """The matrix from (column, row, 1) to (x, y), where whole numbers are the corners of pixels."""
        tags = self._page.tags
        scale, tie = tags.valueof("ModelPixelScaleTag"), tags.valueof("ModelTiepointTag")
        if (given := tags.valueof("ModelTransformationTag")) is not None:
            matrix = np.array(given, np.float64).reshape(4, 4)[:2, [0, 1, 3]]
        elif scale is not None and tie is not None and len(tie) == 6:
            column, row, _, x, y, _ = tie
            matrix = np.array([[scale[0], 0, x - column * scale[0]], [0, -scale[1], y + row * scale[1]]])
        else:
            return None
        if self._keys.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT:
            matrix[:, 2] -= matrix[:, :2].sum(axis=1) / 2
        return matrix

    def variables(self, source: SourceFile, group: str, page: Any, is_overview: bool) -> Iterator[Stored]:
        """The variables that accompany the image, or its overview, that starts at `page`."""

        def variable(name: str, dims: tuple[str, ...], values: Any) -> Stored:
            path = f"{group}/{name}".lstrip("/")
            return Stored(path, dims, build=lambda wanted: inlined(wanted, np.asarray(values), source.label))

        matrix = self._transform()
        is_rotated = matrix is not None and (matrix[0, 1] or matrix[1, 0])
        if matrix is not None and not is_rotated:
            yield variable(
                "y", ("y",), _centres(matrix[1, 1], matrix[1, 2], self._page.imagelength, page.imagelength)
            )
            yield variable(
                "x", ("x",), _centres(matrix[0, 0], matrix[0, 2], self._page.imagewidth, page.imagewidth)
            )
        if is_overview:
            return
        if is_rotated:
            yield variable("transform", ("model_axis", "pixel_axis"), matrix)
        is_geographic = self._keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC
        code = self._keys.get("GeographicTypeGeoKey" if is_geographic else "ProjectedCSTypeGeoKey")
        if code and code != _USER_DEFINED:
            yield variable("epsg", (), np.int32(code))
        yield from (variable(name, ("band",), values) for name, values in self._by_band.items())


def _packing_items(page: Any) -> dict[tuple[str, int], float]:
    """The scales and offsets that a page states, by role and band."""
    try:
        items = ElementTree.fromstring(page.tags.valueof("GDAL_METADATA") or "<none/>")
        packing = (item for item in items if item.get("role") in _PACKING)
        return {(item.attrib["role"], int(item.get("sample", 0))): float(item.text or "") for item in packing}
    except (ElementTree.ParseError, ValueError) as error:
        raise ValueError(f"its tag GDAL_METADATA is invalid: {error}") from None


def contradiction(page: Any, first: Any) -> str | None:
    """What `page` states otherwise than `first` does, if anything. What it leaves out, it inherits."""
    if page is first:
        return None
    for code in _PLACE_TAGS:
        if code in page.tags and not np.array_equal(page.tags.valueof(code), first.tags.valueof(code)):
            return "georeferencing"
    if "GDAL_NODATA" in page.tags and str(_nodata(page)) != str(_nodata(first)):
        return "no-data value"
    return None if _packing_items(page) in ({}, _packing_items(first)) else "scale or offset"


def _centres(step: float, start: float, full_count: int, count: int) -> NDArray[np.float64]:
    """The centres of `count` pixels that cover what `full_count` steps do."""
    return start + step * (full_count / count) * (np.arange(count) + 0.5)


def _nodata(page: Any) -> Any:
    """GDAL's marker, unless the image's type cannot hold it, in which case it marks nothing."""
    text = page.tags.valueof("GDAL_NODATA")
    if not text or page.dtype is None or page.dtype.kind not in "iuf":
        return None
    # Old C libraries of Windows print 1.#INF, 1.#QNAN, 1.#IND and nan(ind).
    plain = re.sub(r"1\.#inf.*", "inf", re.sub(r"1\.#(.nan|ind).*|nan\(.*", "nan", text.lower()))
    try:
        number = int(plain) if plain.strip().lstrip("-").isdigit() else float(plain.replace(",", "."))
    except ValueError:
        raise ValueError(f"its tag GDAL_NODATA is {text!r}, which is not a number") from None
    if page.dtype.kind == "f":
        largest = float(np.finfo(page.dtype).max)
        return page.dtype.type(
            np.clip(float(number), -largest, largest) if np.isfinite(float(number)) else number
        )
    limits = np.iinfo(page.dtype)
    return page.dtype.type(number) if limits.min <= number <= limits.max and number == int(number) else None


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value.hex() if isinstance(value, bytes) else value
