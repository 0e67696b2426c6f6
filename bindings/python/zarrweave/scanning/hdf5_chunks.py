"""Lists a data set's chunks, and corrects what HDF5's chunk iterator gets wrong."""

import io
import math
from functools import cache
from typing import Any

import h5py
import numpy as np
from h5py import h5i, h5s
from numpy.typing import NDArray

from .contents import Unsupported
from .hdf5_library import has_extensible_index

# A chunk's row holds its place in the grid, a bit for each filter that it skipped, and its bytes in the file.
COORDS, SKIPPED, OFFSET, LENGTH = slice(-3), -3, -2, -1


def list_chunks(dataset: Any, chunks: tuple[int, ...], grid_shape: tuple[int, ...]) -> NDArray[np.int64]:
    """One row for each chunk that was written."""
    flat: list[int] = []
    dataset.chunk_iter(lambda chunk: flat.extend((*chunk[0], *chunk[1:])))
    rows = np.array(flat, np.int64).reshape(-1, len(chunks) + 3)
    rows[:, COORDS] //= chunks
    if h5py.version.hdf5_version_tuple < (1, 14, 4):
        # These versions count from the end of the user block.
        rows[:, OFFSET] += h5i.get_file_id(dataset).get_create_plist().get_userblock()
    if has_extensible_index(dataset):
        _unscramble(rows, chunks, dataset.get_space().get_simple_extent_dims(True))
    if (rows[:, COORDS] >= grid_shape).any():
        raise Unsupported("HDF5 lists a chunk outside its shape")
    return rows


def _unscramble(rows: NDArray[np.int64], chunks: tuple[int, ...], most: tuple[int, ...]) -> None:
    """An extensible index counts along its one unlimited axis first, wherever that is.

    The iterator forgets this, and so folds the axes before the unlimited one into it.
    """
    if (axis := most.index(h5s.UNLIMITED)) and _iterator_scrambles():
        before = [-(-length // chunk) for length, chunk in zip(most[:axis], chunks, strict=False)]
        rows[:, axis], folded = np.divmod(rows[:, axis], max(1, math.prod(before)))
        rows[:, :axis] = np.transpose(np.unravel_index(folded, before))


@cache
def _iterator_scrambles() -> bool:
    """Tried out and not told by version, so that a mended HDF5 is not corrected twice."""
    with h5py.File(io.BytesIO(), "w", libver="latest") as file:
        probe = file.create_dataset("probe", (2, 1), "u1", chunks=(1, 1), maxshape=(2, None))
        probe[1, 0] = 1
        return bool(probe.id.chunk_iter(lambda chunk: chunk.chunk_offset) != (1, 0))
