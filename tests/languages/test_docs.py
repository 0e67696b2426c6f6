"""The code in each language's page runs, in order, beside the sample archive."""

import re
from pathlib import Path

import pytest
from toolchains import ROOT, VALGRIND, build, run


def blocks(language):
    page = (ROOT / f"docs/{language}.md").read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", page, flags=re.DOTALL | re.MULTILINE)
    assert found
    return found


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_compiled(archive, language):
    """The first block is a program, and the others continue its `main` where it says so."""
    program, *rest = blocks(language)
    marker = re.search(r".*The examples below go here.*", program)[0]
    source = Path(f"page.{language}")
    source.write_text(program.replace(marker, "".join(f"{{\n{block}}}\n" for block in rest)))
    run(*VALGRIND, build(source))


def test_julia(archive, julia):
    Path("page.jl").write_text("".join(blocks("julia")))
    julia("-O0", "page.jl")


def test_r(archive, r):
    Path("page.R").write_text("options(warn = 2)\n" + "".join(blocks("r")))
    r("page.R")
