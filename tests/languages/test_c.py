"""The installed C library and C++ wrapper."""

import re
import shutil
from pathlib import Path

import pytest
import xarray as xr
from toolchains import COMPILERS, ROOT, VALGRIND, WARNINGS, attempt, build, run

import zarrweave as zw

SOURCES = ROOT / "bindings/c"


@pytest.fixture
def header(prefix):
    return re.sub(r"/\*.*?\*/", "", (prefix / "include/zarrweave.h").read_text(), flags=re.DOTALL)


def is_shared(program):
    return "libzarrweave.so" in run("readelf", "--dynamic", program)


def test_the_library_exports_the_header_and_nothing_else(prefix, header):
    library = prefix / "lib/libzarrweave.so"
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert set(exported) == set(re.findall(r"\b(zw_\w+)\(", header))
    abi = re.search(r"#define ZW_ABI_VERSION (\d+)", header)[1]
    assert f"soname: [libzarrweave.so.{abi}]" in run("readelf", "--dynamic", library)


def test_every_package_has_the_librarys_version():
    assert run("pkg-config", "--modversion", "zarrweave").strip() == zw.__version__
    assert f'version = "{zw.__version__}"\n' in (ROOT / "bindings/julia/Project.toml").read_text()
    assert f"Version: {zw.__version__}\n" in (ROOT / "bindings/r/DESCRIPTION").read_text()


@pytest.mark.parametrize(("suffix", "name"), [(".c", "h"), (".cpp", "h"), (".cpp", "hpp")])
def test_a_header_compiles_alone(prefix, suffix, name):
    source = Path(f"alone{suffix}")
    source.write_text(f"#include <zarrweave.{name}>\n" * 2)
    run(
        *COMPILERS[suffix],
        *WARNINGS,
        "-Wconversion",
        "-Wshadow",
        f"-I{prefix}/include",
        "-fsyntax-only",
        source,
    )


def test_every_function_that_can_fail_is_given_bad_arguments(header):
    swept = re.findall(r"SWEEP\((zw_\w+)", (SOURCES / "tests/arguments.c").read_text())
    assert set(swept) == set(re.findall(r"zw_status (zw_\w+)\(", header)) - {"zw_error_status"}


@pytest.mark.parametrize("package", ["zarrweave", "zarrweave-static"])
@pytest.mark.parametrize("name", ["arguments.c", "results.c", "wrapper.cpp"])
def test_under_valgrind(name, package):
    program = build(SOURCES / "tests" / name, package)
    assert is_shared(program) == (package == "zarrweave")
    done = attempt(*VALGRIND, program)
    assert done.returncode == 0, done.stderr
    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize("target", ["zarrweave::zarrweave", "zarrweave::static"])
def test_the_examples_through_cmake(prefix, archive, target):
    shutil.copytree(SOURCES / "examples", "examples")
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(WARNINGS)}" for language in ("C", "CXX")]
    run(
        "cmake",
        "-Sexamples",
        "-Bbuild",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DZARRWEAVE_TARGET={target}",
        *flags,
    )
    run("cmake", "--build", "build")
    assert is_shared("build/mean") == (target == "zarrweave::zarrweave")

    truth = xr.concat([xr.load_dataset(file).temp for file in archive], "time").astype("f8").mean()
    assert float(run(*VALGRIND, "build/mean", "archive.zw", "temp")) == pytest.approx(float(truth), abs=1e-5)
    assert "/temp float32 time=366 lat=18 lon=36\n" in run(*VALGRIND, "build/tree", "archive.zw")
    failed = attempt("build/mean", "archive.zw", "absent")
    assert failed.returncode == 1
    assert "absent" in failed.stderr


def test_a_staged_install_names_the_final_prefix(tmp_path):
    stage = tmp_path / "stage area"
    run(
        "make",
        "-fbindings/c/install.mk",
        "-olibrary",
        "install",
        "PREFIX=/opt/zw",
        f"DESTDIR={stage}",
        cwd=ROOT,
    )
    found = run("pkg-config", "--libs", "zarrweave", env={"PKG_CONFIG_PATH": stage / "opt/zw/lib/pkgconfig"})
    assert found.split() == ["-L/opt/zw/lib", "-lzarrweave"]
    assert (stage / "opt/zw/lib/libzarrweave.so").resolve(strict=True).is_relative_to(stage)
