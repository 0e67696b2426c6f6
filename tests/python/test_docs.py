"""Runs the Python examples of each page, in order, beside the archive that they speak of."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import zarrweave as zw

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page):
    if sys.version_info < (3, 12) and re.search(
        "import (icechunk|virtualizarr)|to_virtualizarr", page.read_text()
    ):
        pytest.skip("VirtualiZarr and Icechunk need Python 3.12")
    Path("archive").mkdir()
    files = runpy.run_path(ROOT / "examples/demo.py")["write_archive"](Path("archive"))
    zw.scan(files, concat="time").save("archive.zw")
    Path("page.py").write_text("\n".join(EXAMPLE.findall(page.read_text())))
    result = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\w`?\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
