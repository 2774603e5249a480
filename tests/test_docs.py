"""Every Python block of the README and the manual runs, in order, in one namespace a page."""

import re
import sys
from pathlib import Path
from textwrap import dedent
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

import spreg as sp
from spreg import tolerances

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```python\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    # A block that includes a file shows a recipe, and those have their own test.
    found = (match for match in BLOCK.finditer(text) if "--8<--" not in match[2])
    return ["\n" * text.count("\n", 0, match.start(2)) + dedent(match[2]) for match in found]


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    # As `__main__`, what a page defines pickles as it would in a script or a notebook.
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    monkeypatch.chdir(tmp_path)
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), vars(script))
    plt.close("all")


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: \S*?(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert not set(sp.__all__) - set(listed)


def test_the_proof_lists_every_tolerance_with_its_value():
    rows = (ROOT / "docs/proof.md").read_text("utf-8").splitlines()
    for name, value in vars(tolerances).items():
        if name.isupper():
            (row,) = (
                row for row in rows if row.startswith("| `") and f"`{name}`" in row.split("|")[1]
            )
            listed = set(map(float, re.findall(r"\d[\de-]*", row.split("|")[2])))
            assert set(value.values() if isinstance(value, dict) else [value]) <= listed, name
