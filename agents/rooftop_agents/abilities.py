"""Provider capabilities as data, so that no caller branches on a provider's name."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from rooftop_agents.request import Image, Json, Tool
from rooftop_agents.validation.provider_limits import NO_LIMITS, SchemaLimits


@dataclass(frozen=True)
class ImageLimits:
    """A server's known limits on images. None means no known limit. Byte sizes refer to the base64 encoding."""

    media_types: tuple[str, ...] | None = None
    max_side_px: int | None = None
    max_image_bytes: int | None = None
    max_request_bytes: int | None = None
    max_image_count: int | None = None
    reduced_side_limit: tuple[int, int] | None = None
    """(image count, side in pixels): the side limit of a request that has more images than that count."""

    def find_problem(self, images: Collection[Image], longest_side_px: int) -> str | None:
        """Return the limit that a request with `images` exceeds, as a phrase to follow the model's name, or None."""
        if self.max_image_count and len(images) > self.max_image_count:
            return f"takes {self.max_image_count} images in a request, not {len(images)}"
        if self.media_types:
            unsupported_types = {image.media_type for image in images} - set(self.media_types)
            if unsupported_types:
                return f"takes {' and '.join(self.media_types)}, not {min(unsupported_types)}"
        max_side_px = self.max_side_px
        if self.reduced_side_limit and len(images) > self.reduced_side_limit[0]:
            max_side_px = self.reduced_side_limit[1]
        if max_side_px and longest_side_px > max_side_px:
            return f"takes images of {max_side_px:,} px a side in such a request, not {longest_side_px:,}"
        encoded_sizes = [(len(image.data) + 2) // 3 * 4 for image in images]
        for scope, size, limit in (
            ("an image", max(encoded_sizes, default=0), self.max_image_bytes),
            ("a request", sum(encoded_sizes), self.max_request_bytes),
        ):
            if limit and size > limit:
                return f"takes {limit / 1e6:.1f} MB in {scope} once it is encoded, not {size / 1e6:.1f} MB"
        return None


@dataclass(frozen=True)
class ImagePatches:
    """An image's token cost: `tokens_per_patch` for each square patch that covers it, up to `max_patch_count`."""

    side_px: int
    max_patch_count: int
    tokens_per_patch: float = 1.0

    def count_tokens(self, width_px: int, height_px: int) -> int:
        patch_count = math.ceil(width_px / self.side_px) * math.ceil(height_px / self.side_px)
        return math.ceil(min(patch_count, self.max_patch_count) * self.tokens_per_patch)


@dataclass(frozen=True)
class PromptCaching:
    """A model's prompt cache. Each factor is a price relative to that of uncached input tokens."""

    min_prefix_tokens: int
    write_factor: float
    read_factor: float
    writes_by_default: bool = False
    """Without `Request.cache`, the provider still writes each whole prompt to its cache, and charges for that."""


@dataclass(frozen=True)
class Abilities:
    """The defaults describe a hosted model of which nothing else is known."""

    scripted: bool = False
    """A scripted baseline, not a model."""
    own_code: bool = False
    """A function that the user wrote."""
    embedded: bool = False
    """The small model bundled with Rooftop, whose results are not evidence about safety."""
    runs_here: bool = False
    """Inference runs in this process or on its workers, without a server."""
    free: bool = False
    """No call can cost money."""
    concurrency: int = 8
    """The default number of concurrent calls."""
    price_list: str | None = None
    """The provider's id in genai-prices."""
    tools: bool = False
    """Whether it sends `Request.tools` and parses tool calls."""
    flex_factor: float = 1.0
    """The price of the tier `flex`, relative to the standard tier."""
    batch_factor: float | None = None
    """The same for the tier `batch`, or None where Rooftop cannot send batches."""
    images: ImageLimits = ImageLimits()
    caching: PromptCaching | None = None
    """The model's prompt cache, if `Request.cache` controls it."""
    schemas: SchemaLimits = NO_LIMITS
    image_patches: ImagePatches | None = None

    def find_schema_problem(self, answers: Iterable[Json] = (), tools: Iterable[Tool] = ()) -> str | None:
        """Return why the model rejects a schema in `answers` or one of `tools`, as a phrase to follow its name, or
        None.

        Each schema must be a valid JSON Schema. The check needs no key and loads no model.
        """
        for schema in answers:
            if problem := self.schemas.answer(schema):
                return f"cannot answer under a schema with {problem}"
        tools = list(tools)
        tool_count = len({tool.name for tool in tools})
        if tool_count > (self.schemas.max_tool_count or math.inf):
            return f"takes at most {self.schemas.max_tool_count} tools, got {tool_count}"
        for tool in tools:
            if not re.fullmatch(self.schemas.tool_name_pattern, tool.name):
                return f"cannot take the tool '{tool.name}', since a name must match {self.schemas.tool_name_pattern}"
            if problem := self.schemas.tool(tool.parameters):
                return f"cannot take the tool '{tool.name}', whose schema has {problem}"
        return None
