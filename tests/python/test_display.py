import numcodecs
import numpy as np
from building import stored

import zarrweave as zw


def test_arrays_say_what_they_hold_and_how():
    array = stored(np.zeros((40, 50), "f4"), (10, 50), [numcodecs.Zlib()], dims=["y", "x"])
    assert repr(array) == "<zarrweave.Array (y: 40, x: 50) float32, 8 kB; chunks (10, 50), zlib>"
    assert repr(zw.concat([array, array.lazy[:5]])).endswith("(y: 45, x: 50) float32, 9 kB; 2 parts along y>")


def test_a_large_group_stays_short():
    lines = repr(zw.Group({f"v{n}": stored(np.zeros(2)) for n in range(100)})).splitlines()
    assert (len(lines), lines[1].split(), lines[-1].split()) == (
        26,
        ["v0", "(2)", "float64"],
        ["...", "and", "76", "more"],
    )


def test_text_from_files_stays_text():
    nasty = "<script>\x1b[2J"
    array = stored(np.zeros(2), attrs={nasty: nasty}, dims=[nasty])
    for node in (array, zw.Group({nasty: array}, {nasty: [nasty]})):
        assert "\x1b" not in repr(node)
        assert "<script>" not in node._repr_html_()
        assert "&lt;script&gt;" in node._repr_html_()
