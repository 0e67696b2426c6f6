"""Random selections of every kind, and what NumPy says that they pick."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst


def positions(length, shape):
    return npst.arrays(np.intp, shape, elements=st.integers(-length, length - 1))


def basic(shape):
    return npst.basic_indices(shape, allow_newaxis=True, allow_ellipsis=True)


@st.composite
def outer(draw, shape):
    def item(length):
        if not length:
            return st.just(slice(None))
        lists = st.integers(0, 6).flatmap(lambda count: positions(length, count))
        return st.one_of(
            st.slices(length), st.integers(-length, length - 1), lists, npst.arrays(bool, length)
        )

    return tuple(draw(item(length)) for length in shape)


@st.composite
def advanced(draw, shape):
    """Index arrays that broadcast together, or one mask, among slices, integers and new axes."""
    if not shape or 0 in shape:
        return draw(basic(shape))
    common = draw(npst.array_shapes(min_dims=1, max_dims=3, min_side=1, max_side=3))
    with_mask, key, axis = draw(st.booleans()), [], 0
    while axis < len(shape):
        kind = draw(st.sampled_from(["array", "array", "slice", "integer", "new"]))
        if kind == "array" and with_mask and not any(isinstance(item, np.ndarray) for item in key):
            key.append(draw(npst.arrays(bool, shape[axis : axis + draw(st.integers(1, 3))])))
            axis += key[-1].ndim - 1
        elif kind == "array" and not with_mask:
            own = tuple(draw(st.sampled_from([1, length])) for length in common)
            key.append(draw(positions(shape[axis], own[draw(st.integers(0, len(own) - 1)) :])))
        elif kind == "new":
            key.append(None)
            continue
        else:
            key.append(draw(st.integers(0, shape[axis] - 1) if kind == "integer" else st.slices(shape[axis])))
        axis += 1
    return tuple(key)


def any_selection(shape):
    """Pairs of a key and its `indexing`."""
    kinds = [(basic, "numpy"), (advanced, "numpy"), (outer, "outer"), (advanced, "points")]
    return st.one_of(*(st.tuples(keys(shape), st.just(indexing)) for keys, indexing in kinds))


def pick(values, key, indexing="numpy"):
    if indexing == "outer":
        for axis, item in reversed(list(enumerate(key))):
            values = values[(*[slice(None)] * axis, item, ...)]
    elif (
        indexing == "points" and isinstance(key, tuple) and any(isinstance(item, np.ndarray) for item in key)
    ):
        # An integer that stands apart makes NumPy put the points first.
        values = values[None][(0, None, *key)]
        points = np.broadcast_shapes(*((i.sum(),) if i.dtype == bool else i.shape for i in key if np.ndim(i)))
        values = values.squeeze(len(points))
    else:
        values = values[key]
    return np.asarray(values)


@st.composite
def shapes_and_chunks(draw, min_dims=0, min_side=0, max_side=9):
    shape = draw(npst.array_shapes(min_dims=min_dims, max_dims=4, min_side=min_side, max_side=max_side))
    return shape, tuple(draw(st.integers(1, length + 2)) for length in shape)
