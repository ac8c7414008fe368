"""The look that all plots share. It is set on each Axes, so the user's rcParams stay theirs."""

import re
import textwrap
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayescal.core.files import PathLike, atomic_path
from bayescal.core.results import with_units

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
ALERT = COLORS[1]
#: For lines that are not data: zero, a limit, perfect agreement.
GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 0.8, "zorder": 1}
WIDE = (6.4, 3.8)
SQUARE = (4.6, 4.6)
#: Above this many marks, vector files hold them as a picture.
MANY = 1500
_MOST_NAMED = 8
_LABEL_WIDTH, _WIDE_LABEL_WIDTH = 40, 62


def axes(ax: Axes | None, size: tuple[float, float] = WIDE) -> Axes:
    """``ax``, or a new pyplot Axes, in the common style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="compressed")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = WIDE, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure for a file or a page, unknown to pyplot, and its Axes. ``size`` is one panel's."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="compressed")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def save_figure(figure: Any, path: PathLike) -> None:
    """Write a figure in the format of the path's suffix."""
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=200, format=draft.suffix[1:] or "png")


def color(number: int) -> str:
    return COLORS[number % len(COLORS)]


def series(number: int) -> dict[str, Any]:
    """The colour and marker of the ``number``-th model or group."""
    return {"color": color(number), "marker": MARKERS[number % len(MARKERS)]}


def plain(text: object) -> str:
    """Text that Matplotlib shows as it is, never as mathematics."""
    # A control character would make an SVG file unreadable.
    return re.sub(r"[\x00-\x09\x0b-\x1f]", " ", str(text)).replace("$", r"\$")


def wrapped(text: object, width: int = _LABEL_WIDTH) -> str:
    """Plain text on at most three lines, so that a long name leaves room for the data."""
    lines = str(text).splitlines()
    return plain(
        "\n".join(textwrap.fill(line, width, max_lines=3, placeholder="…") for line in lines)
    )


def label(ax: Axes, x: str, y: str, title: str | None = None) -> None:
    ax.set_xlabel(wrapped(x, _LABEL_WIDTH if ax.get_aspect() == 1 else _WIDE_LABEL_WIDTH))
    ax.set_ylabel(wrapped(y))
    if title:
        headline(ax, title)


def headline(ax: Axes, text: str) -> None:
    ax.set_title(plain(text), loc="left", fontsize="medium", fontweight="bold")


def legend(ax: Axes, title: str | None = None, **options: Any) -> None:
    """A legend of the labelled artists, with their labels as plain text."""
    artists: list[Any] = [*ax.containers, *ax.lines, *ax.collections, *ax.patches]
    # Matplotlib's own labels for unlabelled artists; a user's "_name" is still shown.
    unlabelled = ("_child", "_container", "_nolegend_")
    shown = [a for a in artists if a.get_label() and not str(a.get_label()).startswith(unlabelled)]
    options = {"frameon": False, "fontsize": "small", "title_fontsize": "small", **options}
    labels = [wrapped(artist.get_label()) for artist in shown]
    ax.legend(shown, labels, title=title and wrapped(title), **options)


def name_points(ax: Axes, x: Any, y: Any, names: Any) -> None:
    """Write their names beside the first few points."""
    for *place, name in list(zip(x, y, names, strict=True))[:_MOST_NAMED]:
        text = plain(textwrap.shorten(str(name), _LABEL_WIDTH, placeholder="…"))
        ax.annotate(text, (place[0], place[1]), (4, 2), textcoords="offset points", size="small")


def axis_label(wavelength: xr.DataArray) -> str:
    """The name and unit of a spectral axis."""
    units = wavelength.attrs.get("units")
    if units in ("cm-1", "1/cm", "cm⁻¹"):
        return "Wavenumber (cm⁻¹)"
    return with_units("Wavelength", units)
