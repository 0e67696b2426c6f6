"""The Julia and R packages' own tests."""

from pathlib import Path

from toolchains import attempt


def test_julia(julia):
    # Compiling is most of the time, and Pkg's default of forced bounds checks would compile everything again.
    julia("-e", 'using Pkg; Pkg.test("Zarrweave"; julia_args=["--check-bounds=auto", "-O0"])')


def test_r_cmd_check(r):
    # The check reads the index of each repository, so it is given an empty local one.
    repository = Path("repository").absolute()
    (repository / "src/contrib").mkdir(parents=True)
    (repository / "src/contrib/PACKAGES").touch()
    Path("profile.R").write_text(f'options(repos = c(CRAN = "{repository.as_uri()}"))\n')
    env = {"R_PROFILE_USER": Path("profile.R").absolute()}
    done = attempt("R", "CMD", "check", "--no-manual", r.tarball, env=env)
    assert "Status: OK" in done.stdout, done.stdout + done.stderr


def test_r_says_how_to_find_the_library(r, tmp_path):
    nowhere = {"PKG_CONFIG_PATH": "", "PKG_CONFIG_LIBDIR": tmp_path}
    done = attempt("R", "CMD", "INSTALL", "--library=.", r.tarball, env=nowhere)
    assert done.returncode != 0
    assert "set PKG_CONFIG_PATH" in done.stderr
