"""Saves are atomic, do not overwrite unless told to, and write no credential."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from building import stored
from samples import assert_holds, sample

import zarrweave as zw

each_format = pytest.mark.parametrize("name", ["a.zw", "a.json", "a.json.zst", "a.json.gz", "a.parq"])

# Saves over argv[1] while no file may grow past 4 KB. The kernel then fails the write, or kills the process.
SAVE_TOO_MUCH = """
import resource, signal, sys
import numpy as np
import zarrweave as zw
numbers = np.random.default_rng(0).integers(1, 2**30, (2, 20_000))
metadata = {"shape": [20_000], "chunks": [1], "dtype": "|u1"}
root = zw.Group({"a": zw.Array.from_manifest(zw.Manifest.from_arrays("a.bin", *numbers), metadata)})
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
root.save(sys.argv[1], overwrite=True)
"""


def save_too_much(name, handler):
    return subprocess.run(
        [sys.executable, "-B", "-c", SAVE_TOO_MUCH, name, handler], capture_output=True, text=True
    )


def group(*values):
    return zw.Group({"a": stored(np.array(values))})


@each_format
def test_a_full_disk_leaves_the_old_file_and_nothing_else(name):
    group(1, 2).save(name)
    before = set(os.listdir())
    assert "OSError" in save_too_much(name, "SIG_IGN").stderr
    assert zw.open(name)["a"][...].tolist() == [1, 2]
    assert set(os.listdir()) == before


@each_format
def test_a_kill_in_mid_write_leaves_the_old_file(name):
    group(1, 2).save(name)
    assert save_too_much(name, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert zw.open(name)["a"][...].tolist() == [1, 2]


@each_format
def test_overwriting_must_be_asked_for(name):
    group(1, 2).save(name)
    with pytest.raises(FileExistsError, match="overwrite"):
        group(3).save(name)
    assert zw.open(name)["a"][...].tolist() == [1, 2]
    group(3).save(name, overwrite=True)
    assert zw.open(name)["a"][...].tolist() == [3]
    assert not list(Path().glob(".*"))


@each_format
def test_a_file_can_be_saved_over_itself(name):
    root, values = sample()
    root.save(name)
    zw.open(name).save(name, overwrite=True)
    assert_holds(zw.open(name), values)


def test_a_folder_of_other_things_is_never_replaced():
    Path("a.parq").mkdir()
    Path("a.parq/thesis.txt").write_text("keep")
    with pytest.raises(FileExistsError):
        group(1).save("a.parq", overwrite=True)
    assert Path("a.parq/thesis.txt").read_text() == "keep"


def test_a_replaced_file_keeps_its_permissions():
    group(1).save("a.zw")
    Path("a.zw").chmod(0o640)
    group(2).save("a.zw", overwrite=True)
    assert Path("a.zw").stat().st_mode & 0o777 == 0o640


@each_format
@pytest.mark.parametrize(
    "url",
    [
        "http://me:hunter2@127.0.0.1/a",
        "http://127.0.0.1/a?X-Amz-Signature=hunter2",
        "simplecache::http://me:hunter2@127.0.0.1/a",
        "zip://a::http://me:hunter2@127.0.0.1/a.zip",
    ],
)
def test_a_location_with_a_credential_is_refused(name, url):
    with pytest.raises(zw.AccessError, match="credential") as raised:
        group(1).rename(lambda _: url).save(name)
    assert "hunter2" not in str(raised.value)
    assert not Path(name).exists()


def test_the_credentials_of_allow_are_not_saved():
    refs = {".zarray": {"shape": [1], "chunks": [1], "dtype": "|u1"}, "0": ["http://127.0.0.1/a", 0, 1]}
    array = zw.open(refs, allow={"http://127.0.0.1/": {"headers": {"X-Key": "hunter2"}}})
    array.save("a.json")
    array.save("a.zw")
    assert "hunter2" not in Path("a.json").read_text()
    with pytest.raises(zw.AccessError):
        zw.open("a.zw")[0]


@each_format
def test_a_forbidden_location_is_not_put_where_it_would_be_allowed(name):
    Path("inbox").mkdir()
    group(1).save("inbox/refs.json")
    with pytest.raises(zw.AccessError, match="would allow"):
        zw.open("inbox/refs.json").save(name)
    zw.open("inbox/refs.json", allow=".").save(name)
    assert zw.open(name)["a"][0] == 1


@pytest.mark.parametrize("name", ["a.zw", "a.json", "a.parq"])
def test_a_folder_with_relative_locations_can_be_moved(name, monkeypatch):
    Path("old").mkdir()
    with monkeypatch.context() as inside:
        inside.chdir("old")
        root, values = sample()
    root.stamped().save(f"old/{name}", relative=None if name == "a.zw" else True)
    Path("old").rename("new place")
    assert_holds(zw.open(f"new place/{name}"), values)


@pytest.mark.parametrize("spelling", ["old/../old", "link"])
def test_a_location_is_relative_however_its_folder_was_spelled(spelling):
    Path("old").mkdir()
    Path("link").symlink_to("old")
    Path("old/a:b%20.bin").write_bytes(b"\7")
    zw.open({".zarray": {"shape": [1], "chunks": [1], "dtype": "|u1"}, "0": [f"{spelling}/a:b%20.bin"]}).save(
        "old/a.zw"
    )
    Path("old").rename("new")
    assert zw.open("new/a.zw")[0] == 7


@pytest.mark.parametrize(
    ("name", "error"), [("a.txt", ValueError), ("s3://bucket/a.zw", ValueError), ("absent/a.zw", OSError)]
)
def test_a_bad_target_is_named(name, error):
    with pytest.raises(error, match=name):
        group(1).save(name)
