"""One HTML page that needs no other file, built block by block. All text is escaped."""

import base64
import io
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jinja2
import matplotlib
import pandas as pd
import xarray as xr
from markupsafe import Markup
from matplotlib.figure import Figure

from bayescal import __version__
from bayescal.core.files import PathLike, write_bytes
from bayescal.core.results import table
from bayescal.core.threads import warning_filters_kept
from bayescal.plots import style

_CSS_PIXELS_PER_INCH = 90
# Matplotlib's settings belong to the whole process.
_DRAWING = threading.Lock()


class Page:
    """A report. Each method adds a block below the earlier ones.

    ``identity`` says what the report is about, at the foot of every printed sheet.

    Examples
    --------
    >>> page = Page("Weekly check")
    >>> page.verdict(["Fat < 30% in every batch."], "good")
    >>> "Fat &lt; 30%" in page.render()
    True
    """

    def __init__(self, title: str, subtitle: str = "", identity: str = "") -> None:
        self.title, self.subtitle, self.identity = title, subtitle, identity
        self._blocks: list[dict[str, Any]] = []

    def verdict(self, lines: Iterable[str], tone: str = "neutral") -> None:
        """The conclusion, in a box. ``tone`` is "neutral", "good" or "bad"."""
        self._add("verdict", lines=list(lines), tone=tone)

    def heading(self, text: str, level: int = 2) -> None:
        self._add("heading", text=text, level=level)

    def record(self, entries: Mapping[str, Any]) -> None:
        """Named facts, one a line. Those that are empty or None are left out."""
        self._add("record", entries=[(k, v) for k, v in entries.items() if v not in (None, "")])

    def sign_off(self, statement: str) -> None:
        """Boxes to tick and lines to sign, below a statement of what is being approved."""
        self._add("sign-off", text=statement)

    def paragraph(self, text: str) -> None:
        self._add("paragraph", text=text)

    def small_print(self, text: str) -> None:
        self._add("small", text=text)

    def notes(self, lines: Iterable[str]) -> None:
        """A list of cautions. An empty one adds nothing."""
        if lines := list(lines):
            self._add("notes", lines=lines)

    def preformatted(self, text: str) -> None:
        self._add("preformatted", text=text)

    def table(
        self,
        source: pd.DataFrame | xr.Dataset | xr.DataTree,
        caption: str = "",
        folded: bool = False,
        marked: Iterable[Any] | None = None,
        texts: Sequence[str] = (),
    ) -> None:
        """A DataFrame, without its index, or a group of a result. A folded one opens on a click.

        The ``marked`` rows stand out, and the columns named in ``texts`` wrap like prose.
        """
        if not isinstance(source, pd.DataFrame):
            caption = caption or source.attrs.get("caption", "")
            source = table(source.to_dataset() if isinstance(source, xr.DataTree) else source)
        self._add(
            "table",
            caption=caption,
            columns=list(source),
            rows=source.to_numpy().tolist(),
            labels=source.attrs.get("labels", 1),
            folded=folded,
            marked=[False] * len(source) if marked is None else list(map(bool, marked)),
            texts=texts,
        )

    def figure(self, figure: Figure | Sequence[Figure], caption: str) -> None:
        """Several figures stand side by side where there is room, and one below another if not."""
        figures = [figure] if isinstance(figure, Figure) else figure
        self._add("figure", images=[_image(each) for each in figures], caption=caption)

    def plots(
        self,
        drawings: Sequence[Callable[..., Any]],
        caption: str,
        size: tuple[float, float] = style.WIDE,
    ) -> None:
        """A :meth:`figure` for each function that draws on an ``ax``."""
        figures = []
        for draw in drawings:
            figure, (ax,) = style.panels(size=size)
            draw(ax=ax)
            figures.append(figure)
        self.figure(figures, caption)

    def extend(self, other: Page) -> None:
        self._blocks += other._blocks

    def render(self) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("bayescal.report", "."),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=jinja2.StrictUndefined,
        )
        templates.filters["css_text"] = _css_text
        return templates.get_template("page.html").render(
            title=self.title,
            subtitle=self.subtitle,
            blocks=self._blocks,
            version=__version__,
            running=f"{self.identity} Made with bayescal {__version__}.".strip(),
        )

    def write(self, path: PathLike) -> None:
        write_bytes(path, self.render().encode())

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})


def _css_text(text: str) -> Markup:
    """For a quoted string in a style sheet, where HTML's escapes do not apply."""
    return Markup(re.sub(r"[^\w .,]", lambda found: f"\\{ord(found[0]):06x} ", text))


def _image(figure: Figure) -> dict[str, Any]:
    drawing = io.BytesIO()
    # Text stays text, so the browser's fonts draw the characters that Matplotlib's lack.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "bayescal"}
    with _DRAWING, matplotlib.rc_context(settings), warning_filters_kept:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        # Laid out here, since savefig would draw the whole figure once more to do it.
        if layout := figure.get_layout_engine():
            layout.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(drawing, format="svg", dpi=170, metadata={"Date": None})
        figure.set_layout_engine(layout)
    width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
    return {"svg": base64.b64encode(drawing.getvalue()).decode(), "width": width}
