"""An index written by the first release, which every later one must read."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import zarrweave as zw

FIXTURE = Path(__file__).parents[1] / "fixtures/index-v1"
MODIFIED = 1_700_000_000

BASE = np.arange(12, dtype="i2").reshape(3, 4)
SHARDS = np.array([[0, 1, 2, 3], [4, 5, 6, 7], [-1] * 4, [-1] * 4], "i2")
ROW = [np.nan if n + k == 3 else (n + k) * (n + 1) for n in range(70) for k in range(1 + n % 2)]
EXPECTED = {
    "chunks/kinds": np.array([10, 11, 7, 8, -1, -2, -9], "i2"),
    "chunks/scalar": np.array(5, "i2"),
    "chunks/empty": np.empty((0, 3), "i2"),
    "chunks/paged": np.arange(10_000, dtype="i2") % 1000,
    "chunks/rectilinear": np.array([0, 10, 11, 12, 20, 21], "i2"),
    "chunks/encoded": np.arange(6, dtype="f4").reshape(2, 3),
    "chunks/shards": SHARDS,
    "chunks/folder_v3": SHARDS,
    "chunks/folder_v2": np.arange(3, dtype="u1"),
    "types/records": np.array([(1, [3 << 8, 4 << 8]), (5, [7 << 8, 8 << 8])], [("a", "i2"), ("b", "i2", 2)]),
    "types/strings": np.array(["é", "", "?"], np.dtypes.StringDType()),
    "types/fixed": np.array([b"ab", b"c"]),
    "types/dates": np.array(["2000-01-01", "NaT"], "M8[s]"),
    "views/sliced": BASE[::-2, 1:],
    "views/indexed": BASE[1],
    "views/listed": BASE[:, [3, 0, 0]],
    "views/new_axis": BASE[None, 0],
    "views/unpacked": np.array([0, np.nan, 1]),
    "joins/nested": np.array([ROW, ROW[::-1]], "f4"),
    "joins/time": np.array([24, 48, 745, 746]),
    "joins/run": np.array([21, 21, 22, 22], "i2"),
}


@pytest.fixture(scope="module")
def root():
    return zw.open(FIXTURE / "index.zw", verify=False)


@pytest.mark.parametrize("path", EXPECTED)
def test_values(root, path):
    assert_array_equal(root[path][...], EXPECTED[path], strict=True)


def test_a_manifest_under_two_levels_of_directories(root):
    array = root["chunks/directories"]
    assert array.shape == (513, 4096)
    assert array.manifest[512, 4095] == array.manifest[0, 0] == (str(FIXTURE / "numbers.bin"), 0, 2)


def test_groups_and_metadata(root):
    arrays = {path for path, node in root.walk() if isinstance(node, zw.Array)}
    assert arrays == {*EXPECTED, "chunks/directories"}
    assert root["bare/inner"].keys() == []
    assert (root.attrs["text"], root.attrs["plain"]) == ("é", {"a": [None]})
    assert_array_equal(root.attrs["single"], np.float32(0.1), strict=True)
    assert_array_equal(root.attrs["pair"], np.array([1, 2], "u2"), strict=True)
    assert np.isnan(root["types"].attrs["nan"])
    assert root["views/sliced"].dims == ("y", "x")
    assert root["joins/time"].attrs["units"].startswith("hours since 2000-01-01")
    assert (root["chunks/folder_v2"].marker, root["chunks/kinds"].marker) == (2, None)


def test_stamps():
    copy = Path(shutil.copytree(FIXTURE, "copy", copy_function=shutil.copyfile))
    with pytest.raises(zw.StaleSourceError, match=r"numbers\.bin"):
        zw.open(copy / "index.zw")["chunks/kinds"][0]
    for file in copy.rglob("*"):
        os.utime(file, (MODIFIED, MODIFIED))
    assert_array_equal(zw.open(copy / "index.zw")["chunks/kinds"][...], EXPECTED["chunks/kinds"])
