"""The examples and the code in the manual run, and public names are documented."""

import importlib
import inspect
import re
import runpy
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")
ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs_and_reports(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_runs_and_its_links_lead_somewhere(page):
    text = page.read_text()
    exec(compile("\n".join(BLOCK.findall(text)), page.name, "exec"), {"__name__": "page"})
    links = re.findall(r"\]\((?!http|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "name",
    ["", ".families", ".distributions", ".inference", ".metrics", ".plot", ".datasets", ".terms"],
)
def test_public_classes_and_functions_have_examples(name):
    module = importlib.import_module(f"sklearn_mle{name}")
    public = [getattr(module, each) for each in module.__all__]
    assert [each for each in public if callable(each) and ">>>" not in inspect.getdoc(each)] == []
