"""The manual's examples run, its links lead somewhere, and its reference is complete.

A block that can't run here, because it needs a cluster, say, opens with a comment that starts
``# Not run``. It is only compiled.
"""

import inspect
import re
import shutil
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

import pytest
from matplotlib import pyplot

import dendrum

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MODULES = ["dendrum", *(f"dendrum.{name}" for name in dendrum._PUBLIC_MODULES)]
# Its example starts a cluster.
SLOW = {"scale.md"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return BLOCK.sub("", read(page))


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.slow] * (page.name in SLOW)) for page in PAGES],
    ids=lambda page: page.name,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, namespace = read(page), {"__name__": "__main__"}
    blocks = [block for block in BLOCK.finditer(text) if block[1] == "python"]
    assert len(blocks) == text.count("```python"), "An indented or open block would be missed."
    for block in blocks:
        # With blank lines in front, a traceback shows the page's own line.
        code = compile("\n" * text.count("\n", 0, block.start(2)) + block[2], page, "exec")
        if not block[2].startswith("# Not run"):
            exec(code, namespace)
    pyplot.close("all")


@each_page
def test_relative_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r'(?:\]\(|src="|href=")(?!\w+:)([^)"\s]+)', text):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor and target.suffix == ".md":
            assert anchor in anchors(target), link


def own_members(kind):
    """The public methods and properties that Dendrum, and not a base class of others, defines."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("dendrum")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    # scikit-learn generates these.
    return {name for name in names if not re.fullmatch(r"set_\w+_request", name)}


@pytest.mark.parametrize("module", MODULES)
def test_the_reference_has_every_public_name(module):
    code = re.findall(r"`([^`\n]+)`", prose(ROOT / "docs" / "api.md"))
    documented = set(re.findall(r"\w+", " ".join(code)))
    for name in import_module(module).__all__:
        public = getattr(import_module(module), name)
        if inspect.isclass(public) and issubclass(public, Warning):
            assert name in documented
            continue
        wanted = {name, *inspect.signature(public).parameters}
        if inspect.isclass(public):
            wanted |= own_members(public)
        assert {word for word in wanted if not word.startswith("_")} - documented == set(), name
