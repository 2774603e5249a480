"""Every recipe runs as a script, from a folder outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

RECIPES = sorted((Path(__file__).resolve().parents[1] / "recipes").glob("*.py"))


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_recipe_runs(recipe, tmp_path):
    flags = ["--quick"] if "--quick" in recipe.read_text(encoding="utf-8") else []
    done = subprocess.run(
        [sys.executable, recipe, *flags], cwd=tmp_path, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout or list(tmp_path.glob("*.png"))
    if recipe.stem == "quickstart":
        assert "certified optimal" in done.stdout
