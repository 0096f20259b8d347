"""Render a template as one self-contained page, whose security policy allows only its own script and no request."""

import base64
import functools
import hashlib
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rooftop.display import formatting
from rooftop.display.cells import convert_to_cell
from rooftop.display.links import get_links
from rooftop.display.plots import CurvePlot, ScatterPlot, StackedBarPlot, TrendPlot
from rooftop.reports.downloads import PlotDownloader
from rooftop.version import VERSION

STYLES = ("page.css", "plots.css", "trials.css", "diff.css", "summary.css")


class BoundedMarkup(NamedTuple):
    html: Markup
    omitted_count: int


def render_within_limit[T](items: Sequence[T], render: Callable[[T], str], limit_bytes: int) -> BoundedMarkup:
    """Render the longest prefix of `items` that fits in `limit_bytes`. Use it for any list that grows with a run."""
    parts = []
    for item in items:
        part = render(item)
        limit_bytes -= len(_encode_html(part))
        if limit_bytes < 0:
            break
        parts.append(part)
    return BoundedMarkup(Markup().join(parts), len(items) - len(parts))


def truncate_text(text: str, max_characters: int = 2000) -> str:
    """Truncate `text` to `max_characters`, and append the number of omitted characters."""
    if len(text) <= max_characters:
        return text
    omitted = formatting.format_count(len(text) - max_characters, "more character")
    return f"{text[:max_characters]}\N{HORIZONTAL ELLIPSIS} [{omitted} cut]"


def render_page(template: str, scripts: Sequence[str] = (), **context: Any) -> bytes:
    style, script = _concatenate_assets("styles", STYLES), _concatenate_assets("scripts", scripts)
    policy = (
        f"default-src 'none'; img-src data: 'self'; media-src data:; style-src {_format_csp_source(style)}; "
        f"script-src {_format_csp_source(script)}; base-uri 'none'; form-action 'none'"
    )
    return _encode_html(
        _get_environment().get_template(template).render(context, style=style, script=script, policy=policy)
    )


def render_macro(template: str, name: str, *arguments: object) -> bytes:
    return _encode_html(getattr(_get_environment().get_template(template).module, name)(*arguments))


def _encode_html(html: str) -> bytes:
    return html.encode(errors="replace")


def _concatenate_assets(directory: str, names: Sequence[str]) -> Markup:
    return Markup("\n".join((files("rooftop.reports") / directory / name).read_text("utf-8") for name in names))


def _format_csp_source(text: str) -> str:
    if not text:
        return "'none'"
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _format_svg_percent(share: float) -> str:
    return f"{100 * share:.4g}%"


@functools.cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rooftop.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        PlotDownloader=PlotDownloader,
        convert_to_cell=convert_to_cell,
        format_count=formatting.format_count,
        format_dollars=formatting.format_dollars,
        format_percent=formatting.format_percent,
        render_within_limit=render_within_limit,
        version=VERSION,
    )
    environment.filters.update(truncate_text=truncate_text, get_links=get_links, format_svg_percent=_format_svg_percent)
    environment.tests.update(
        curve_plot=lambda plot: isinstance(plot, CurvePlot),
        scatter_plot=lambda plot: isinstance(plot, ScatterPlot),
        stacked_bar_plot=lambda plot: isinstance(plot, StackedBarPlot),
        trend_plot=lambda plot: isinstance(plot, TrendPlot),
    )
    return environment
