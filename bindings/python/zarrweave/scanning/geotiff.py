"""What the GeoTIFF tags of an image say about its place.

Whatever may differ between files becomes a variable, so that joining compares it, and keeps each file's own.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A variable's name, dimensions and values.
Companion = tuple[str, tuple[str, ...], NDArray[Any]]

_GEOGRAPHIC = 2
_PIXEL_IS_POINT = 2
_USER_DEFINED = 32767
# The pixel scale, the tie points, the transformation and the reference system.
_PLACE_TAGS = (33550, 33922, 34264, 34735)


class Georeference:
    def __init__(self, page: Any) -> None:
        self._page, self._keys = page, page.geotiff_tags or {}
        self.attrs = _plain(self._keys)

    def is_contradicted_by(self, page: Any) -> bool:
        """Whether `page` states another place. What it leaves out, it inherits."""
        stated = (code for code in _PLACE_TAGS if code in page.tags)
        return any(
            not np.array_equal(page.tags.valueof(code), self._page.tags.valueof(code)) for code in stated
        )

    def _transform(self) -> NDArray[np.float64] | None:
        """The matrix from (column, row, 1) to (x, y), where whole numbers are the corners of pixels."""
        tags = self._page.tags
        scale, tie = tags.valueof("ModelPixelScaleTag"), tags.valueof("ModelTiepointTag")
        if (given := tags.valueof("ModelTransformationTag")) is not None:
            matrix = np.array(given, np.float64).reshape(4, 4)[:2, [0, 1, 3]]
        elif scale is not None and all(scale[:2]) and tie is not None and len(tie) == 6:
            column, row, _, x, y, _ = tie
            matrix = np.array([[scale[0], 0, x - column * scale[0]], [0, -scale[1], y + row * scale[1]]])
        else:
            return None
        if self._keys.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT:
            matrix[:, 2] -= matrix[:, :2].sum(axis=1) / 2
        return matrix

    def companions(self, page: Any) -> Iterator[Companion]:
        """The variables that accompany the image, or its overview, that starts at `page`."""
        image, matrix = self._page, self._transform()
        is_rotated = matrix is not None and (matrix[0, 1] or matrix[1, 0])
        if matrix is not None and not is_rotated:
            yield "y", ("y",), _centres(matrix[1, 1], matrix[1, 2], image.imagelength, page.imagelength)
            yield "x", ("x",), _centres(matrix[0, 0], matrix[0, 2], image.imagewidth, page.imagewidth)
        if page is not image:
            return
        if matrix is not None and is_rotated:
            yield "transform", ("model_axis", "pixel_axis"), matrix
        is_geographic = self._keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC
        code = self._keys.get("GeographicTypeGeoKey" if is_geographic else "ProjectedCSTypeGeoKey")
        if code and code != _USER_DEFINED:
            yield "epsg", (), np.array(code, np.int32)


def _centres(step: float, start: float, full_count: int, count: int) -> NDArray[np.float64]:
    """The centres of `count` pixels that cover what `full_count` steps do."""
    return start + step * (full_count / count) * (np.arange(count) + 0.5)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value.hex() if isinstance(value, bytes) else value
