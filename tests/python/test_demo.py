import runpy
from pathlib import Path

import netCDF4

DEMO = runpy.run_path(str(Path(__file__).parents[2] / "examples/demo.py"))


def test_the_months_are_unlike():
    def facts(path):
        with netCDF4.Dataset(path) as file:
            temp = file["temp"]
            storage = temp.chunking(), temp.filters(), temp.dtype, temp._FillValue
            return [str(fact) for fact in (len(temp), *storage, file["time"].units)]

    months = [facts(path) for path in DEMO["write_archive"]("archive")]
    assert len({tuple(month) for month in months}) == 12
    assert all(len(set(values)) > 1 for values in zip(*months, strict=True))


def test_the_demo_agrees_with_the_files_and_leaves_nothing_behind(capsys):
    DEMO["main"]()
    assert f"agree with netCDF4's reading of each file: {366 * 18 * 36:,} values" in capsys.readouterr().out
    assert list(Path().iterdir()) == []
