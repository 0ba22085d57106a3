"""The examples in the README and the docs run as written, and their links lead somewhere."""

import inspect
import re
from pathlib import Path

import pytest

import pfsastore as ps

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PFSASTORE_URL", raising=False)
    names = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    assert names["ps"] is ps


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], file


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text()] == []


def public_calls():
    """Each function and class of the package, and each method of those that users hold."""
    calls = {f"ps.{name}": getattr(ps, name) for name in ps.__all__}
    for holder in ps.Machine, ps.Model, ps.Run, ps.Store:
        methods = inspect.getmembers(holder, inspect.isfunction)
        calls |= {f"{holder.__name__}.{name}": call for name, call in methods if name[0] != "_"}
    return calls


RESULTS = "ps.Dataset", "ps.Run", "ps.Step", "ps.Store", "ps.Version", "ps.PfsaError"
"""Classes that users are handed, and do not call."""
CODE = " ".join(
    code for page in PAGES for code in re.findall(r"(?s)```.*?```|`[^`]+`", page.read_text())
)


@pytest.mark.parametrize("name", public_calls())
def test_every_public_name_stands_in_the_docs_as_code(name):
    holder, _, last = name.partition(".")
    assert re.search(rf"(\bps\.|`){last}\b" if holder == "ps" else rf"[.`]{last}[(`]", CODE)


@pytest.mark.parametrize(
    "name", [n for n, call in public_calls().items() if callable(call) and n not in RESULTS]
)
def test_every_parameter_stands_in_its_docstring(name):
    call = public_calls()[name]
    text = inspect.getdoc(call) or ""
    parameters = [p for p in inspect.signature(call).parameters if p != "self"]
    assert [p for p in parameters if not re.search(rf"`\**{p}\b", text)] == []
