"""Which of a TIFF's pages are images, and which are their overviews."""

from typing import Any

from tifffile import TiffFile

from .gdal import Meaning
from .geotiff import Georeference

# The kinds of series whose levels tifffile guesses from their sizes. The others have metadata that tells.
_GUESSED = ("generic", "geotiff", "shaped")


class Image:
    """One of tifffile's series, with its overviews and what its first page states."""

    def __init__(self, series: Any) -> None:
        self.levels, self.page = [series], series.keyframe
        self.place, self.meaning = Georeference(self.page), Meaning.of(self.page)


def contradiction(page: Any, place: Georeference, meaning: Meaning) -> str | None:
    """What `page` states otherwise, if anything."""
    return "georeferencing" if place.is_contradicted_by(page) else meaning.contradicted_by(page)


def images(file: TiffFile) -> list[Image]:
    """The images, in tifffile's order.

    tifffile takes any page that is 2, 3 or 4 times smaller than another for its overview, and no other.
    Here a page that calls itself reduced belongs to the image before it, and others must not contradict it.
    """
    levels = [(level, series) for series in file.series for level in series.levels]
    owners: dict[int, Image] = {}
    # Masks and their overviews lie between an image and its own.
    latest: dict[bool, Image] = {}
    for level, guess in sorted(levels, key=lambda pair: pair[0].keyframe.treeindex):
        page, owner = level.keyframe, owners.get(id(guess))
        before = latest.get(page.is_mask)
        if page.is_reduced and guess.kind in _GUESSED and before and _is_reduction(level, before.levels[0]):
            owner = before
        elif owner and not (page.is_reduced or page.is_subifd):
            owner = None if contradiction(page, owner.place, owner.meaning) else owner
        if owner and owner.page.is_mask == page.is_mask:
            owner.levels.append(level)
        else:
            owner = latest[page.is_mask] = Image(level)
        owners[id(level)] = owner
    return [owners[id(level)] for level, _ in levels if owners[id(level)].levels[0] is level]


def _is_reduction(small: Any, large: Any) -> bool:
    """Whether one factor, give or take a pixel, shrinks the rows and columns of `large` to `small`'s."""
    if (small.axes, small.dtype) != (large.axes, large.dtype):
        return False
    sizes = list(zip(small.axes, small.shape, large.shape, strict=True))
    plane = [(less, more) for axis, less, more in sizes if axis in "YX"]
    least = max(((less - 1) / more for less, more in plane), default=1)
    most = min(((less + 1) / more for less, more in plane), default=0)
    is_rest_alike = all(less == more for axis, less, more in sizes if axis not in "YX")
    return is_rest_alike and small.size < large.size and least <= most
