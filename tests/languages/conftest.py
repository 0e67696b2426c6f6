"""Installs each binding against the library in ZARRWEAVE_PREFIX, as its page in docs/ tells a user to."""

import os
import runpy
import shutil
from pathlib import Path

import pytest
from toolchains import ROOT, WARNINGS, Julia, R, run

import zarrweave as zw


@pytest.fixture(scope="session", autouse=True)
def prefix():
    if "ZARRWEAVE_PREFIX" not in os.environ:
        pytest.exit("Run .ci/languages, or set ZARRWEAVE_PREFIX to the PREFIX of a `make install`.", 2)
    path = Path(os.environ["ZARRWEAVE_PREFIX"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PKG_CONFIG_PATH", str(path / "lib/pkgconfig"))
        patch.setenv("ZARRWEAVE_LIBRARY", str(path / "lib/libzarrweave.so"))
        yield path


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def julia(prefix, tmp_path_factory):
    home = tmp_path_factory.mktemp("julia")
    package = shutil.copytree(ROOT / "bindings/julia", home / "Zarrweave")
    # Pkg would download a registry if it found none.
    registry = home / "depot/registries/Empty"
    registry.mkdir(parents=True)
    (registry / "Registry.toml").write_text(
        'name = "Empty"\nuuid = "00000000-0000-4000-8000-000000000000"\n[packages]\n'
    )
    installed = Julia(home)
    installed("-e", "using Pkg; Pkg.develop(path=ARGS[1])", package)
    return installed


@pytest.fixture(scope="session")
def r(prefix, tmp_path_factory):
    home = tmp_path_factory.mktemp("r")
    run("R", "CMD", "build", shutil.copytree(ROOT / "bindings/r", home / "source"), cwd=home)
    (home / "library").mkdir()
    (home / "strict.mk").write_text(f"CFLAGS += {' '.join(WARNINGS)}\n")
    installed = R(home)
    strict = {"R_MAKEVARS_USER": home / "strict.mk"}
    run("R", "CMD", "INSTALL", "--library=library", installed.tarball, cwd=home, env=strict)
    return installed


@pytest.fixture
def archive(in_empty_folder):
    """Unlike NetCDF files in archive/, and their index archive.zw."""
    files = runpy.run_path(ROOT / "examples/demo.py")["write_archive"](Path("archive").absolute())
    zw.scan(files, concat="time").save("archive.zw")
    return files
