"""The command line."""

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import zarrweave as zw
from zarrweave.cli import main

ROOT = Path(__file__).parents[2]
COMMANDS = ["scan", "info", "convert", "check", "read", "plan"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as exit:
            status = exit.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    files = runpy.run_path(str(ROOT / "examples/demo.py"))["write_archive"](folder / "archive")
    zw.scan(files, concat="time").save(folder / "archive.zw")
    return folder, xr.concat([xr.load_dataset(file) for file in files], "time")


@pytest.fixture(autouse=True)
def truth(original, in_own_folder):
    shutil.copytree(original[0], ".", dirs_exist_ok=True)
    return original[1]


def opened_as_told(result):
    assert (result.status, result.err) == (0, "")
    names = {}
    exec(result.out.splitlines()[-1], names)
    return names["ds"].load()


def test_scan_append_and_the_line_that_opens_the_result(run, truth):
    first = opened_as_told(run("scan 'archive/month-0*.nc' --concat time -o \"it's.zw\""))
    xr.testing.assert_allclose(first, truth.sel(time=slice(None, "2024-09")))
    appending = "scan archive/month-10.nc 'archive/month-1[12].nc' --concat time -o \"it's.zw\" --append"
    xr.testing.assert_allclose(opened_as_told(run(appending)), truth)
    before, again = Path("it's.zw").read_bytes(), run(appending)
    assert (again.status, "--order given" in again.err, Path("it's.zw").read_bytes()) == (1, True, before)


@pytest.mark.parametrize("folders", [1, 4])
def test_the_line_allows_sources_outside_the_indexs_folder(run, truth, folders):
    os.mkdir("indexes")
    for n in range(1, 5):
        os.renames(f"archive/month-0{n}.nc", f"data/{n % folders}/{n}.nc")
    result = run("scan 'data/*/*.nc' --concat time -o indexes/a.zw")
    assert f"allow=['{Path.cwd()}/data/{'0/' * (folders == 1)}']" in result.out
    xr.testing.assert_allclose(opened_as_told(result), truth.sel(time=slice(None, "2024-04")))
    assert run("read indexes/a.zw temp 0,0,0").status == 1
    assert run("read indexes/a.zw temp 0,0,0 --allow data").status == 0


def test_times_from_file_names(run):
    for day in (2, 1):
        tifffile.imwrite(f"sst_{day:02}012020.tif", np.full((2, 2), day, "u1"))
    found = opened_as_told(run("scan 'sst_*' --concat time --time-from-name sst_%d%m%Y.tif -o sst.zw"))
    assert found["data"].sel(time="2020-01-02").values.tolist() == [[2, 2], [2, 2]]


def test_a_refusal_names_the_option_that_gets_past_it(run):
    with h5py.File("a.h5", "w") as file:
        file["g/good"], file["g/bad one"], file["g/worse"] = [1], h5py.SoftLink("/x"), h5py.SoftLink("/y")
    option = "--drop 'bad one' 'worse'"
    assert option in run("scan a.h5 --group g -o a.zw").err
    assert list(opened_as_told(run(f"scan a.h5 --group g -o a.zw {option}"))) == ["good"]


def test_info(run):
    shutil.rmtree("archive")
    text = run("info archive.zw").out
    assert "temp  (time: 366, lat: 18, lon: 36)  float32  949 kB   12 parts along time" in text
    assert ("12 sources" in text, "month-12" in text) == (True, False)
    assert "month-12" in run("info archive.zw --sources").out
    assert "from 31 " in run("info archive.zw temp").out
    facts = json.loads(run("info archive.zw --json").out, parse_constant=pytest.fail)
    temp = facts["members"]["temp"]
    assert (temp["shape"], temp["dims"], len(facts["sources"])) == ([366, 18, 36], ["time", "lat", "lon"], 12)
    assert [part["chunks"] for part in temp["parts"][:2]] == [[1, 18, 36], [8, 9, 12]]


def test_info_shows_every_kind_of_array(run):
    index = ROOT / "tests/fixtures/index-v1/index.zw"
    text, facts = run(f"info {index}").out, json.loads(run(f"info {index} --json").out)
    for group in ("chunks", "types", "views", "joins"):
        assert all(f"\n  {name} " in text for name in facts["members"][group]["members"])


def test_text_from_files_cannot_drive_the_terminal(run):
    with h5py.File("\x1b[2J.h5", "w") as file:
        file["\x1b[31m"], file.attrs["\x07"] = ["\x1b[0m"], "a\nb\x9b"
    lines = [
        "scan '\x1b[2J.h5' -o '\x1b.zw'",
        "info '\x1b.zw'",
        "read '\x1b.zw' '\x1b[31m'",
        "read '\x1b.zw'",
        "\x1b",
    ]
    for line in lines:
        _, out, err = run(line)
        assert "\\x1b" in out + err
        assert (out + err).replace("\n", "").isprintable()


@pytest.mark.parametrize("ending", ["json", "json.zst", "parq"])
def test_convert(run, truth, ending):
    run("scan archive/month-01.nc -o one.zw")
    assert run(f"convert one.zw one.{ending}").status == run(f"convert one.{ending} back.zw").status == 0
    assert_array_equal(zw.open("back.zw")["temp"][...], truth["temp"][:31])
    assert run(f"convert one.zw one.{ending}").status == 1
    assert run(f"convert one.zw one.{ending} --overwrite").status == 0


def test_check_and_stamp(run):
    assert run("check archive.zw --deep").status == 0
    os.utime("archive/month-03.nc", (1, 1))
    status, out, _ = run("check archive.zw")
    assert (status, "month-03.nc" in out, out.endswith("1 problem\n")) == (3, True, True)
    assert run("read archive.zw temp 70").status == 3
    assert run("read archive.zw temp 70 --no-verify").status == 0
    assert run("check archive.zw --stamp").status == run("check archive.zw").status == 0


def test_only_a_deep_check_finds_corruption_and_then_nothing_is_stamped(run):
    before, chunk = Path("archive.zw").read_bytes(), zw.open("archive.zw")["temp"].parts[0].manifest[0, 0, 0]
    with open(chunk.location, "r+b") as file:
        file.seek(chunk.offset + 50)
        file.write(bytes(50))
    status, out, _ = run("check archive.zw --stamp --deep --json")
    assert (status, len(json.loads(out)["problems"]), Path("archive.zw").read_bytes()) == (3, 1, before)
    assert run("check archive.zw --stamp").status == 0
    os.remove("archive/month-02.nc")
    assert run("check archive.zw").status == run("check archive.zw --stamp").status == 3


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("", ...),
        ("-1", -1),
        ("-3:,::-2", np.s_[-3:, ::-2]),
        ("'[25:35, 0, 1]'", np.s_[25:35, 0, 1]),
        ("'[0, 200], ..., 4'", np.s_[[0, 200], ..., 4]),
        ("1,2,3", (1, 2, 3)),
        (f"'{[True, False] * 183}'", np.s_[::2]),
    ],
)
def test_read_to_a_file(run, truth, text, key):
    assert run(f"read archive.zw temp {text} -o out.npy").status == 0
    assert_allclose(np.load("out.npy"), truth["temp"].values[key], rtol=1e-6, strict=True)


def test_read_prints_every_digit_and_unpacks_on_request(run, truth):
    run("scan archive/month-02.nc -o packed.zw")
    assert np.float32(run("read packed.zw temp 0,0,0 --unpack").out) == truth["temp"].values[31, 0, 0]
    assert int(run("read packed.zw temp 0,0,0").out) == round((float(truth["temp"][31, 0, 0]) - 280) / 0.01)


def test_strings_are_saved_without_pickle(run):
    run(f"read {ROOT}/tests/fixtures/index-v1/index.zw types/strings -o out.npy")
    assert np.load("out.npy").tolist() == ["é", "", "?"]


def test_plan_and_remap(run):
    with h5py.File("archive/month-01.nc") as file:
        chunk = file["temp"].id.get_chunk_info_by_coord((30, 0, 0))
    facts = json.loads(run("plan archive.zw temp 30:32,0,0 --json").out)
    assert [Path(file["location"]).name for file in facts["files"]] == ["month-01.nc", "month-02.nc"]
    assert facts["files"][0]["ranges"] == [[chunk.byte_offset, chunk.byte_offset + chunk.size]]
    assert facts["nbytes"] == sum(file["nbytes"] for file in facts["files"])
    assert "2 values from 2 chunks and 2 files" in run("plan archive.zw temp 30:32,0,0").out
    os.rename("archive", "moved")
    assert run(f"check archive.zw --remap {Path.cwd()}/archive=moved").status == 0


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("scan archive/month-01.nc", 2, "--output"),
        ("read archive.zw temp 'open(1)'", 2, "is not an index"),
        ("info archive.zw --remap a", 2, "OLD=NEW"),
        ("info absent.zw", 1, "absent.zw"),
        ("info archive/month-01.nc", 1, "month-01.nc"),
        ("scan 'archive/*' -o a.zw", 1, "--concat time"),
        ("scan archive/month-01.nc -o archive.zw", 1, "--overwrite or --append"),
        ("scan archive/month-01.nc -o absent/a.zw", 1, "no folder absent"),
        ("scan archive/month-01.nc -o a.txt", 1, ".zw"),
        ("scan archive/month-01.nc -o a.zw --append --concat time", 1, "a.zw"),
        ("scan archive/month-01.nc -o a.zw --concat t --time-from-name %Y", 1, "month-01.nc"),
        ("convert archive.zw a.json", 1, "temp"),
        ("check refs.json --stamp", 1, "only a .zw"),
        ("read archive.zw", 1, "time, lat, lon, temp"),
        ("read archive.zw wind", 1, "wind"),
        ("read archive.zw temp", 1, "too many to print"),
        ("read archive.zw temp 366", 1, "366"),
        ("read archive.zw temp 1.5", 1, ""),
        ("read archive.zw temp 0 --threads -1", 2, "threads"),
        ("read archive.zw temp 0 -o archive.zw", 1, "--overwrite"),
    ],
)
def test_errors_are_one_line(run, line, status, message):
    result = run(line)
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert result.err.startswith("zarrweave") and message in result.err


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(run, command):
    status, out, _ = run(f"{command} --help")
    assert status == 0
    assert f"examples:\n  zarrweave {command}" in out


def test_the_manuals_commands_run(run):
    lines = (ROOT / "docs/command-line.md").read_text().splitlines()
    commands = [line.removeprefix("zarrweave ") for line in lines if line.startswith("zarrweave ")]
    assert {command.split()[0] for command in commands} == set(COMMANDS)
    for command in commands:
        assert run(command).status == 0, command


def test_start_up_imports_no_optional_package():
    command = [sys.executable, "-X", "importtime", "-m", "zarrweave", "info", "archive.zw"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "zarrweave.cli" in imported
    assert not imported & {"h5py", "tifffile", "xarray", "zarr", "tqdm", "zarrweave.scanning"}


def test_a_closed_pipe_is_quiet():
    command = [sys.executable, "-m", "zarrweave", "read", "archive.zw", "temp", ":20"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    "line", ["info a.json", "info a.json --json", "plan a.json /", "plan a.json / --json"]
)
def test_credentials_in_locations_are_not_printed(run, line):
    metadata = {"shape": [1], "chunks": [1], "dtype": "|u1"}
    url = "http://me:hunter2@127.0.0.1/a.nc?sig=hunter2"
    Path("a.json").write_text(json.dumps({".zarray": metadata, "0": [url, 0, 1]}))
    printed = run(line).out
    assert "127.0.0.1/a.nc" in printed
    assert "hunter2" not in printed
