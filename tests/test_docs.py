"""The manual's own examples run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import beliefnet
from beliefnet.models import HIDDEN_UNITS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(HIDDEN_UNITS, "spin", None)  # so that the type which a page adds is removed again
    text = page.read_text(encoding="utf-8")
    for code in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(code, {})
    assert [target for target in re.findall(r"\]\(([^)#:]+)[)#]", text) if not (page.parent / target).exists()] == []


def test_the_api_reference_is_that_of_the_docstrings():
    page = runpy.run_path(str(ROOT / "docs/api.py"))["page"]()
    assert page == (ROOT / "docs/api.md").read_text(encoding="utf-8"), "Run python docs/api.py"
    assert [name for name in beliefnet.__all__ if name not in page] == ["__version__"]
