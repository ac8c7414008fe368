"""The examples in the README, the docs and the docstrings, and the notebooks, all run."""

import doctest
import importlib
import os
import re
import shlex
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbclient import NotebookClient

import bayescal as bc
from bayescal.cli import Status, main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
BLOCK = re.compile(r"^ *```(python|sh)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
EXAMPLE_PAGES = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]
EXAMPLE_MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "bayescal").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


def run_shell_block(block):
    for line in block.replace("\\\n", " ").splitlines():
        match shlex.split(line.removeprefix("uv run "), comments=True):
            case ["bayescal", *words]:
                allowed = {Status.DONE, Status.ALARM} if "--strict" in words else {Status.DONE}
                assert main(words) in allowed, line
            case ["cd", folder]:
                os.chdir(folder)
            case [] | ["pip", "install", *_] | ["pytest"] | ["python", _, *_]:
                pass  # .ci/run installs and tests, and benchmarks are run by hand
            case _:
                pytest.fail(f"The docs have a command that this test cannot run: {line}")


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.name)
def test_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        if block[1] == "sh":
            run_shell_block(textwrap.dedent(block[2]))
            continue
        # Blank lines in front make a traceback point at the page's own line.
        code = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        exec(compile(code, str(page), "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("name", EXAMPLE_MODULES)
def test_docstring_examples_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    outcome = doctest.testmod(importlib.import_module(name), optionflags=options)
    plt.close("all")
    assert outcome.attempted > 0 and outcome.failed == 0


@pytest.mark.parametrize("module", [bc, bc.plots, bc.report], ids=lambda module: module.__name__)
def test_every_public_name_has_an_example(module):
    public = {name: getattr(module, name) for name in module.__all__}
    assert [name for name, f in public.items() if callable(f) and ">>>" not in f.__doc__] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebooks_are_saved_with_their_plots_and_draw_them_again(path, tmp_path):
    def count_plots():
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        return sum("image/png" in output.get("data", {}) for output in outputs)

    notebook = nbformat.read(path, as_version=4)
    saved = count_plots()
    inline = os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    client = NotebookClient(notebook, timeout=600, kernel_name="python3")
    client.execute(cwd=str(tmp_path), env=inline)
    assert count_plots() == saved > 0


def test_the_api_reference_has_every_public_name():
    entries = re.findall(r"^::: (\S+)", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    assert set(bc.__all__) <= {entry.rpartition(".")[2] for entry in entries}
