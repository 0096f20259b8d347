"""The images that the models saw, as one figure of lettered panels."""

import math
import string
from collections.abc import Sequence

from PIL.Image import Image

from rooftop.display.figures import canvas
from rooftop.display.figures.canvas import COLUMN_WIDTH_PT, LINE_HEIGHT_PT, PAGE_WIDTH_PT
from rooftop.display.figures.drawing import Drawing

MAX_COLUMNS = 4
GAP_PT = 6
MAX_ASPECT_RATIO = 1.2
"""An image with a greater ratio of height to width is drawn narrower."""


def draw_stimulus_images(images: Sequence[tuple[str, Image]]) -> Drawing:
    """Draw a panel for each (caption, image) in `images`."""
    row_count = math.ceil(len(images) / MAX_COLUMNS)
    column_count = math.ceil(len(images) / row_count)
    width = PAGE_WIDTH_PT if column_count > 2 else COLUMN_WIDTH_PT
    panel_width = width / column_count - GAP_PT
    aspect_ratio = min(MAX_ASPECT_RATIO, max(image.height / image.width for _, image in images))
    with canvas.apply_style():
        titles = [
            canvas.wrap_text(f"({letter}) {caption}", panel_width)
            for letter, (caption, _) in zip(string.ascii_lowercase, images, strict=False)
        ]
        panel_height = aspect_ratio * panel_width + LINE_HEIGHT_PT * max(map(len, titles)) + GAP_PT
        figure = canvas.create_figure(width, row_count * panel_height, legend=(), footnote="")
        for index, (title, (_, image)) in enumerate(zip(titles, images, strict=False), start=1):
            axes = figure.add_subplot(row_count, column_count, index)
            axes.imshow(image, interpolation="none")
            axes.set_axis_off()
            axes.set_title("\n".join(title), loc="left", size="medium", y=1, pad=3)
        legend = "Each panel is one of the images that were sent, from the scene named above it."
        return Drawing("What the models saw", legend, canvas.freeze_layout(figure))
