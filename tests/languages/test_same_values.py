"""One index of unlike NetCDF files gives every language the values that xarray finds in the files."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from toolchains import build, run

import zarrweave as zw

# Each writes the unpacked `temp` as doubles: all of it, and then [::-7, 3, 1::2].
DUMP = Path(__file__).parent / "dump"


@pytest.mark.parametrize("language", ["c", "cpp", "julia", "r", "python"])
@pytest.mark.parametrize("index", ["archive.zw", "february.zw"])
def test_same_values(archive, request, language, index):
    # The join of all twelve is unpacked already. February alone is packed, so there the binding has to ask.
    zw.scan(archive[1]).save("february.zw")
    files = archive if index == "archive.zw" else archive[1:2]
    truth = xr.concat([xr.load_dataset(file, engine="netcdf4").temp for file in files], "time").values
    assert np.isnan(truth).any()

    if language == "python":
        temp = zw.open(index)["temp"].unpacked()
        found = np.concatenate([temp[...].ravel(), temp[::-7, 3, 1::2].ravel()])
    else:
        if language in ("c", "cpp"):
            run(build(DUMP / f"dump.{language}"), index, "values.bin")
        else:
            script = DUMP / {"julia": "dump.jl", "r": "dump.R"}[language]
            request.getfixturevalue(language)(script, index, "values.bin")
        found = np.fromfile("values.bin", "f8")
    np.testing.assert_array_equal(found, np.concatenate([truth.ravel(), truth[::-7, 3, 1::2].ravel()]))
