"""Runs compilers and interpreters."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
COMPILERS = {".c": ["cc", "-std=c99"], ".cpp": ["c++", "-std=c++17"]}

# The library's idle workers live until the process ends, and Valgrind calls their stacks possibly lost.
VALGRIND = [
    *("valgrind", "--quiet", "--error-exitcode=99", "--leak-check=full"),
    *("--show-leak-kinds=definite,indirect", "--errors-for-leak-kinds=definite,indirect"),
    f"--suppressions={Path(__file__).with_name('valgrind.supp')}",
]


def attempt(*command, env=None, cwd=None):
    added = {name: str(value) for name, value in (env or {}).items()}
    return subprocess.run(
        command, env=os.environ | added, cwd=cwd, capture_output=True, text=True, timeout=900
    )


def run(*command, **options):
    """The output of a command that must succeed."""
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def build(source, package="zarrweave"):
    """Compile one file into the working directory, with flags from pkg-config."""
    source = Path(source)
    program = Path(f"{source.name}.out").absolute()
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", package))
    rpath = "-Wl,-rpath," + run("pkg-config", "--variable=libdir", package).strip()
    run(*COMPILERS[source.suffix], *WARNINGS, "-g", "-pthread", source, "-o", program, *flags, rpath)
    return program


@dataclass
class Julia:
    home: Path

    def __call__(self, *arguments):
        env = {"JULIA_DEPOT_PATH": f"{self.home}/depot:", "JULIA_PKG_OFFLINE": "true", "JULIA_PKG_SERVER": ""}
        return run("julia", "--startup-file=no", f"--project={self.home}/project", *arguments, env=env)


@dataclass
class R:
    home: Path

    @property
    def tarball(self):
        return next(self.home.glob("zarrweave_*.tar.gz"))

    def __call__(self, *arguments):
        return run("Rscript", "--vanilla", *arguments, env={"R_LIBS": self.home / "library"})
