"""The sizes, style, legend and text layout that all figures share. Lengths are in points."""

import contextlib
import functools
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path

from rooftop.display.fonts import DEFAULT_FONT

POINTS_PER_INCH = 72
COLUMN_WIDTH_PT, PAGE_WIDTH_PT = 234, 486
"""3.25 and 6.75 inches: one column and both columns of most two-column venues."""
MAX_HEIGHT_PT = 430
"""The maximum height of a figure's rows or panels, which leaves space on a page for the legend and the caption."""
FONT_SIZE_PT, SMALL_FONT_SIZE_PT, LINE_HEIGHT_PT = 6.5, 5.8, 8
MARGIN_PT, LEGEND_SWATCH_PT = 3, 24

TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR = "#1f2226", "#5d636b", "#dedbd4"
COLOURS = ("#0a6bb0", "#cc5500", "#00805e", "#b0508e", "#4a4f57")
MARKERS = ("o", "s", "^", "D", "v")
"""The same series colours and markers as in the HTML report."""

_STYLE = {
    "font.family": DEFAULT_FONT,
    "font.size": FONT_SIZE_PT,
    "text.color": TEXT_COLOUR,
    "text.hinting": "no_hinting",
    "text.parse_math": False,
    "axes.edgecolor": MUTED_COLOUR,
    "axes.labelcolor": TEXT_COLOUR,
    "axes.linewidth": 0.5,
    "axes.axisbelow": True,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": GRID_COLOUR,
    "grid.linewidth": 0.5,
    "legend.columnspacing": 1.2,
    "legend.fontsize": SMALL_FONT_SIZE_PT,
    "legend.frameon": False,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 0.9,
    "lines.markeredgewidth": 0.7,
    "lines.markersize": 3.4,
    "lines.solid_capstyle": "butt",
    "xtick.labelsize": SMALL_FONT_SIZE_PT,
    "xtick.major.size": 0,
    "ytick.labelsize": SMALL_FONT_SIZE_PT,
    "ytick.major.size": 0,
    # Keep text as text elements, and make the files reproducible.
    "svg.fonttype": "none",
    "svg.hashsalt": "rooftop",
    "pdf.fonttype": 42,
}
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@contextlib.contextmanager
def apply_style() -> Iterator[None]:
    """Override the user's matplotlib style, and silence missing-glyph warnings, which the export reports itself."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def create_figure(width: float, height: float, legend: Sequence[tuple[Artist, str]], footnote: str) -> Figure:
    """Create a figure with `height` for its axes and their labels, `legend` above them and `footnote` below."""
    text_width = width - 2 * MARGIN_PT
    labels = [wrap_text(label, text_width - LEGEND_SWATCH_PT, SMALL_FONT_SIZE_PT, max_lines=2) for _, label in legend]
    label_lines = [line for label in labels for line in label]
    label_width = max((measure_text_width(line, SMALL_FONT_SIZE_PT) for line in label_lines), default=0)
    column_count = max(1, int(text_width // (label_width + LEGEND_SWATCH_PT)))
    legend_line_count = math.ceil(len(label_lines) / column_count)
    footnote_lines = wrap_text(footnote, text_width, SMALL_FONT_SIZE_PT, max_lines=16)
    line_counts = (legend_line_count, len(footnote_lines))
    height += sum((line_count + 1) * LINE_HEIGHT_PT for line_count in line_counts if line_count) + 2 * MARGIN_PT

    figure = Figure(figsize=(width / POINTS_PER_INCH, height / POINTS_PER_INCH), layout="constrained")
    if legend:
        swatches = [swatch for swatch, _ in legend]
        figure.legend(swatches, ["\n".join(label) for label in labels], loc="outside upper left", ncols=column_count)
    if footnote_lines:
        text = "\n".join(footnote_lines)
        figure.supxlabel(text, x=MARGIN_PT / width, ha="left", size=SMALL_FONT_SIZE_PT, color=MUTED_COLOUR)
    return figure


def freeze_layout(figure: Figure) -> Figure:
    """Compute the layout of `figure` once. Otherwise each `savefig` draws it twice, first to compute the layout."""
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    return figure


def get_marker_style(series: int) -> dict[str, Any]:
    """Return the `Line2D` marker arguments for `series`. Shape and colour both vary, and series 5 to 9 are hollow."""
    is_hollow = series // len(MARKERS) % 2
    fill = "white" if is_hollow else get_series_colour(series)
    return {"marker": MARKERS[series % len(MARKERS)], "color": get_series_colour(series), "markerfacecolor": fill}


def get_series_colour(series: int) -> str:
    return COLOURS[series % len(COLOURS)]


def lighten_colour(colour: str) -> str:
    """Return the hex `colour` blended with white. Alpha is not used, because some journals reject transparency."""
    return "#" + bytes(round(255 - 0.3 * (255 - channel)) for channel in bytes.fromhex(colour[1:])).hex()


def sanitize_text(text: str, max_length: int = 2000) -> str:
    """Truncate `text` to `max_length`, and replace control characters and those invalid in XML with spaces."""
    return _NOT_XML.sub(" ", text[:max_length])


@functools.lru_cache(maxsize=4096)
def measure_text_width(line: str, size: float = FONT_SIZE_PT) -> float:
    return float(text_to_path.get_text_width_height_descent(line, FontProperties(size=size), ismath=False)[0])


def wrap_text(text: str, width: float, size: float = FONT_SIZE_PT, max_lines: int = 4) -> list[str]:
    """Wrap `text` to lines of at most `width` at font `size`. Text beyond `max_lines` becomes an ellipsis."""
    lines, line_width = [""], 0.0
    for part in _iter_unbreakable_parts(sanitize_text(text, 200 * max_lines), width, size):
        if lines[-1] and line_width + measure_text_width(part.rstrip(), size) > width:
            lines.append("")
            line_width = 0
        lines[-1] += part
        line_width += measure_text_width(part, size)
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = [lines[max_lines - 1][:-2] + "\N{HORIZONTAL ELLIPSIS}"]
    return [line.strip() for line in lines if line.strip()]


def _iter_unbreakable_parts(text: str, width: float, size: float) -> Iterator[str]:
    """Yield the words of `text`. A word wider than `width` is split after separators, or else into characters."""
    for word in re.split("(?<= )", text):
        if measure_text_width(word.rstrip(), size) <= width:
            yield word
            continue
        for part in re.split("(?<=[/_+,-])", word):
            if measure_text_width(part.rstrip(), size) <= width:
                yield part
            else:
                yield from part
