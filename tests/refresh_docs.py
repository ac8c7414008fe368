"""Run pages of the manual, and write their real outputs and plots into them.

``python tests/refresh_docs.py index daily`` refreshes those pages. A ``text`` block that directly
follows an example gets what the example prints, unless it is abridged with "...". A Python example
that leaves a figure open replaces the first image between it and the next example.
"""

import contextlib
import io
import re
import sys
import tempfile
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image
from test_docs import BLOCK, ROOT, run_shell_block

OUTPUT = re.compile(r"\s*```text\n(.*?)^```", re.MULTILINE | re.DOTALL)
IMAGE = re.compile(r"\]\((images/[\w-]+\.png)\)")


def refresh(page: Path) -> None:
    text, namespace, changes = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, []
    blocks = list(BLOCK.finditer(text))
    for block, end in zip(blocks, [*(b.start() for b in blocks[1:]), len(text)], strict=True):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if block[1] == "sh":
                with contextlib.redirect_stderr(printed):
                    run_shell_block(textwrap.dedent(block[2]))
            else:
                exec(textwrap.dedent(block[2]), namespace)
        if shown := OUTPUT.match(text, block.end()):
            if re.search(r"^ *\.\.\.", shown[1], re.MULTILINE):
                print(f"{page.name} abridges this output:\n{printed.getvalue()}")
            else:
                changes.append((shown.span(1), wrapped(printed.getvalue())))
        if plt.get_fignums() and (image := IMAGE.search(text, block.end(), end)):
            save_small(plt.figure(plt.get_fignums()[0]), page.parent / image[1])
        plt.close("all")
    for (start, stop), output in reversed(changes):
        text = text[:start] + output + text[stop:]
    page.write_text(text, encoding="utf-8")


def wrapped(output: str) -> str:
    lines = output.strip("\n").splitlines()
    indents = [" " * (len(line) - len(line.lstrip()) + 2) for line in lines]
    return "".join(
        textwrap.fill(line, 100, subsequent_indent=indent, break_on_hyphens=False) + "\n"
        for line, indent in zip(lines, indents, strict=True)
    )


def save_small(figure, path: Path) -> None:
    figure.savefig(drawing := io.BytesIO(), dpi=100, bbox_inches="tight")
    Image.open(drawing).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            refresh(ROOT / "docs" / f"{name}.md")
