"""A drawn figure, and its rendering as SVG and PDF."""

import io
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from rooftop.display.figures.canvas import COLUMN_WIDTH_PT, POINTS_PER_INCH, apply_style, sanitize_text
from rooftop.display.fonts import DEFAULT_FONT, find_fonts


@dataclass(frozen=True)
class Drawing:
    """A figure with its `title`, and a `legend` that explains its symbols in sentences for a caption."""

    title: str
    legend: str
    figure: Figure

    @property
    def is_wide(self) -> bool:
        """Whether the figure spans both columns of a page."""
        return round(self.figure.get_figwidth() * POINTS_PER_INCH) > COLUMN_WIDTH_PT

    def collect_text(self) -> str:
        """Return the concatenation of all text in the figure."""
        return "".join(text.get_text() for text in self.figure.findobj(Text))

    def render_svg(self) -> bytes:
        """Render as SVG with text elements, so that the viewer's fonts can display any script."""
        buffer = io.BytesIO()
        with apply_style():
            for text in self.figure.findobj(Text):
                text.set_fontfamily([DEFAULT_FONT, "sans-serif"])
            self.figure.savefig(buffer, format="svg", metadata={"Date": None, "Title": sanitize_text(self.title, 300)})
        return buffer.getvalue()

    def render_pdf(self) -> bytes:
        """Render as PDF with embedded fonts and selectable text. Other scripts use installed fonts."""
        buffer = io.BytesIO()
        with apply_style():
            for text in self.figure.findobj(Text):
                fallback_fonts = sorted(
                    {family for family in find_fonts(text.get_text()).values() if family} - {DEFAULT_FONT}
                )
                if fallback_fonts:
                    # Such a font may have no bold, and may have outlines that only Type 3 embeds correctly.
                    text.set(fontfamily=[DEFAULT_FONT, *fallback_fonts], weight="normal")
                    matplotlib.rcParams["pdf.fonttype"] = 3
            self.figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
        return buffer.getvalue()
