"""What GDAL's two TIFF tags say that an image's values mean."""

import re
from dataclasses import dataclass
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

# For each role of an item, CF's attribute and the value that changes nothing.
_PACKING = {"scale": ("scale_factor", 1.0), "offset": ("add_offset", 0.0)}


@dataclass(frozen=True, eq=False)
class Meaning:
    nodata: Any
    packing: dict[str, NDArray[np.float64]]
    """The `scale_factor` and `add_offset` of each band."""
    units: str | None
    """None unless all bands have the same."""

    @classmethod
    def of(cls, page: Any, inherited: Self | None = None) -> Self:
        """What `page` states. What it leaves out is `inherited`, as from an image by its overviews."""
        bands, nodata = range(page.samplesperpixel), _nodata(page)
        try:
            items = _band_items(page)
            packing = {
                name: np.array([float(items.get((role, band), neutral)) for band in bands])
                for role, (name, neutral) in _PACKING.items()
            }
        except (ElementTree.ParseError, ValueError) as error:
            raise ValueError(f"its tag GDAL_METADATA is invalid: {error}") from None
        stated = {items.get(("unittype", band)) for band in bands}
        units = stated.pop() if len(stated) == 1 else None
        if inherited is None:
            return cls(nodata, packing, units)
        return cls(
            nodata if "GDAL_NODATA" in page.tags else inherited.nodata,
            packing if any(role in _PACKING for role, _ in items) else inherited.packing,
            units or inherited.units,
        )

    @property
    def by_band(self) -> dict[str, NDArray[np.float64]]:
        """The packing if the bands differ in it, which attributes cannot say."""
        return self.packing if any((values != values[0]).any() for values in self.packing.values()) else {}

    @property
    def attrs(self) -> dict[str, Any]:
        attrs: dict[str, Any] = {} if self.nodata is None else {"_FillValue": self.nodata}
        for name, neutral in () if self.by_band else _PACKING.values():
            if self.packing[name][0] != neutral:
                attrs[name] = self.packing[name][0]
        return attrs | ({"units": self.units} if self.units else {})

    def contradicted_by(self, page: Any) -> str | None:
        """What `page` states otherwise, if anything."""
        if "GDAL_NODATA" not in page.tags and "GDAL_METADATA" not in page.tags:
            return None
        theirs = self.of(page, self)
        if str(theirs.nodata) != str(self.nodata):
            return "no-data value"
        if not all(np.array_equal(theirs.packing[name], values) for name, values in self.packing.items()):
            return "scale or offset"
        return None if theirs.units == self.units else "units"


def _band_items(page: Any) -> dict[tuple[str, int], str]:
    """The text of each item that has a role, by role and band."""
    items = ElementTree.fromstring(page.tags.valueof("GDAL_METADATA") or "<none/>")
    return {
        (role, int(item.get("sample", 0))): item.text or "" for item in items if (role := item.get("role"))
    }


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
