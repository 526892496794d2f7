"""Figure sizes, line styles and rendering, without changing the user's rcParams."""

import io
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import matplotlib.style
from matplotlib.figure import Figure

from ..core.escaping import escape_controls

LineStyle = dict[str, Any]  # Keywords of Line2D.


class FigureSize(NamedTuple):
    """A printed size. `width` and `panel_height` are in inches, and `font_size` in points."""

    width: float
    max_columns: int
    font_size: float
    panel_height: float


DEFAULT_SIZE = FigureSize(6.9, 2, 9, 2.8)
SIZES = {
    "single": FigureSize(3.35, 1, 8, 2.45),
    "double": DEFAULT_SIZE,
    "slide": FigureSize(12.0, 2, 16, 4.9),
}
SAMPLE_SIZE_LABEL = "sample size $n$"
GUIDE_STYLE: LineStyle = {"color": "0.45", "linewidth": 0.8, "zorder": 1}
# These settings omit dates and random identifiers, so that equal results give equal files.
_METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": None}
_SAVE_PARAMS: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42}
_SAVE_PARAMS |= {"svg.hashsalt": "bvmbench", "svg.fonttype": "path"}
FILE_FORMATS = tuple(_METADATA)

# (color, marker, linestyle). The palettes of Okabe and Ito and of Tol are distinguishable with
# color vision deficiency, and the markers and dashes in grayscale. An entry here is optional.
_STYLE_KEYS = ("color", "marker", "linestyle")
_NAMED_STYLES = {
    "posterior": ("#000000", "o", "-"),
    "bvm": ("#0072B2", "s", (0, (5, 1.5))),
    "skew-bvm": ("#D55E00", "^", (0, (6, 1.5, 1, 1.5))),
    "skew-modal": ("#009E73", "D", (0, (2.5, 1.2))),
    "laplace": ("#CC79A7", "v", (0, (1, 1))),
    "wald": ("#56B4E9", "P", (0, (8, 2))),
    "skew-symmetric": ("#E69F00", "X", (0, (4, 1, 1, 1, 1, 1))),
    "skew-quartic": ("#5D3A9B", "p", (0, (3, 3))),
    "empirical-bayes": ("#8C6D31", "h", (0, (1, 2.5))),
    "moment-matched": ("#882255", "<", (0, (7, 1, 3, 1))),
    "variational": ("#999933", ">", (0, (2, 1, 1, 1))),
    "mean-field": ("#777777", "d", (0, (10, 1.5, 1, 1.5, 1, 1.5))),
    "ep": ("#332288", "*", (0, (1, 1, 1, 3))),
    "sandwich": ("#AA3377", "H", (0, (4, 2, 4, 4))),
}
# For every other approximation, built in or user-defined.
_FALLBACK_STYLES = (
    ("#BB5566", (4, 1, 0), (0, (9, 1, 1, 1))),
    ("#004488", (6, 1, 0), (0, (2, 2, 6, 2))),
    ("#997700", (3, 1, 0), (0, (1, 1, 5, 3))),
    ("#117733", (4, 1, 45), (0, (12, 3))),
    ("#663333", "8", (0, (3, 1, 3, 1, 1, 1))),
)
_FILL_STYLES = ("full", "left", "top", "right", "bottom")


@contextmanager
def apply_style(size: FigureSize = DEFAULT_SIZE) -> Iterator[None]:
    """Replace the user's rcParams by those of bvmbench within the context."""
    scale = max(size.font_size / 9, 1.0)
    params: dict[Any, Any] = {
        "font.size": size.font_size,
        "axes.titlesize": size.font_size,
        "legend.fontsize": size.font_size * 0.89,
        "legend.frameon": False,
        "legend.handlelength": 3.0,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "lines.linewidth": 1.2 * scale,
        "lines.markersize": 4 * scale,
        "lines.markeredgewidth": 0.8 * scale,
    }
    with mpl.style.context("default"), mpl.rc_context(params | _SAVE_PARAMS):
        yield


class StyledFigure(Figure):
    """A figure that embeds TrueType fonts even when saved outside `apply_style`."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context(_SAVE_PARAMS):
            super().savefig(*arguments, **options)


def get_line_styles(names: Sequence[str]) -> list[LineStyle]:
    """Return a style for each of the approximations `names`.

    A name outside `_NAMED_STYLES` gets an unused style, chosen by a hash of the name so that it is
    stable across figures. A repeated name, as in a second run, is paler, with half-filled markers.
    """
    assigned = {name: _NAMED_STYLES[name] for name in names if name in _NAMED_STYLES}
    for name in sorted(set(names) - set(assigned)):
        start = zlib.crc32(name.encode()) % len(_FALLBACK_STYLES)
        candidates: list[Any] = [*_FALLBACK_STYLES[start:], *_FALLBACK_STYLES[:start]]
        candidates += _NAMED_STYLES.values()
        unused = (candidate for candidate in candidates if candidate not in assigned.values())
        assigned[name] = next(unused, candidates[0])
    styles = []
    for index, name in enumerate(names):
        style: LineStyle = dict(zip(_STYLE_KEYS, assigned[name], strict=True))
        repeat_count = names[:index].count(name)
        tint = 0.55 * (1 - 0.4**repeat_count)
        style["color"] = tuple(c + tint * (1 - c) for c in mpl.colors.to_rgb(style["color"]))
        style["fillstyle"] = _FILL_STYLES[repeat_count % len(_FILL_STYLES)]
        styles.append(style | {"markerfacecoloralt": "0.15"})
    return styles


def get_graded_styles(count: int) -> list[LineStyle]:
    """Return `count` styles along a colormap, for curves that differ only in a setting."""
    colors = [mpl.colormaps["viridis"](0.85 * index / max(count - 1, 1)) for index in range(count)]
    pairs = zip(colors, itertools.cycle(_NAMED_STYLES.values()))
    return [dict(zip(_STYLE_KEYS, (color, *style[1:]), strict=True)) for color, style in pairs]


def drop_marker(style: LineStyle) -> LineStyle:
    return {"color": style["color"], "linestyle": style["linestyle"]}


def escape_mathtext(text: str) -> str:
    """Escape user-supplied text, so that Matplotlib does not parse it as mathematics."""
    return escape_controls(text).replace("$", r"\$")


def render_figure(
    stem: str,
    draw: Callable[[Figure], object],
    formats: Sequence[str] = ("png", "pdf"),
    size: FigureSize = DEFAULT_SIZE,
) -> dict[str, bytes]:
    """Call `draw` on a new figure, and return the content of STEM.FORMAT for each of `formats`."""
    files = {}
    with apply_style(size):
        draw(figure := Figure(layout="constrained"))
        dpi = min(2000 / max(size.width, 6.67), 20_000 / max(figure.get_size_inches()))
        for suffix in formats:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, dpi=dpi, metadata=_METADATA[suffix])
            figure.set_layout_engine("none")  # Later formats reuse the layout of the first.
            files[f"{stem}.{suffix}"] = buffer.getvalue()
    return files
