"""Substitute the texts of a protocol's factors in its prompts, and enforce the size limits."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from rooftop.core.protocol import MAX_PROMPT_CHARACTERS
from rooftop.core.templates import PromptTemplate
from rooftop.experiments.escalation.protocol.schema import SINGLE_TEXT_KEY, Levels
from rooftop.files.documents import Document, Location, suggest_closest_name

MAX_RESOLVED_CHARACTERS = 20_000_000


class LevelCombination(NamedTuple):
    """`levels` has one level for each factor, and `texts` the texts of those levels by placeholder name."""

    levels: dict[str, str]
    texts: dict[str, str]


def _format_placeholder_name(factor: str, text_name: str) -> str:
    return factor if text_name == SINGLE_TEXT_KEY else f"{factor}.{text_name}"


class FactorExpander:
    def __init__(self, factors: Mapping[str, Levels], document: Document) -> None:
        self._factors = factors
        self._document = document
        self._character_count = 0
        self._factors_by_placeholder: dict[str, str] = {}
        for factor, levels in factors.items():
            first_level = next(iter(levels.values()))
            for text_name in first_level:
                self._factors_by_placeholder[_format_placeholder_name(factor, text_name)] = factor

    def parse_template(self, text: str) -> PromptTemplate:
        """Parse `text`. In a protocol without factors, doubled braces are not escapes."""
        return PromptTemplate(text, escapes=bool(self._factors))

    def find_used_factors(
        self, text: str, location: Location, *, reserved: Collection[str] = (), strict: bool = True
    ) -> set[str]:
        """Return the factors that `text` uses. If `strict`, an undotted placeholder must be a factor or `reserved`."""
        if not self._factors:
            return set()
        used_factors = set()
        for placeholder in self.parse_template(text).placeholder_names:
            if placeholder in reserved:
                continue
            if placeholder in self._factors_by_placeholder:
                used_factors.add(self._factors_by_placeholder[placeholder])
            else:
                self._check_unknown_placeholder(placeholder, location, strict=strict)
        return used_factors

    def count_combinations(self, used_factors: Collection[str]) -> int:
        return math.prod(len(self._factors[factor]) for factor in used_factors)

    def iter_combinations(self, used_factors: Collection[str]) -> Iterator[LevelCombination]:
        """Yield each combination of the levels of `used_factors`, in the protocol's order."""
        names = [factor for factor in self._factors if factor in used_factors]
        for level_names in itertools.product(*(self._factors[factor] for factor in names)):
            levels = dict(zip(names, level_names, strict=True))
            texts = {}
            for factor, level in levels.items():
                for text_name, text in self._factors[factor][level].items():
                    texts[_format_placeholder_name(factor, text_name)] = text
            yield LevelCombination(levels, texts)

    def fill_template(self, text: str, texts: Mapping[str, str], location: Location) -> str:
        template = self.parse_template(text)
        self.count_characters(template.estimate_length(texts), location)
        return template.fill_placeholders(texts)

    def count_characters(self, character_count: int, location: Location, *, is_single_text: bool = True) -> None:
        """Add `character_count` to the protocol's total, and raise InputError if a limit is exceeded."""
        self._character_count += character_count
        max_text_length = 2 * MAX_PROMPT_CHARACTERS
        is_text_too_long = is_single_text and character_count > max_text_length
        if is_text_too_long or self._character_count > MAX_RESOLVED_CHARACTERS:
            limits = f"{max_text_length:,} characters each and {MAX_RESOLVED_CHARACTERS:,} in all"
            problem = f"with the factors filled in, the prompts pass the limits of {limits}."
            raise self._document.build_error(location, problem)

    def _check_unknown_placeholder(self, placeholder: str, location: Location, *, strict: bool) -> None:
        """Refuse `placeholder` if it names a missing text of a factor or, if `strict`, has no dot."""
        factor, dot, _ = placeholder.partition(".")
        has_named_texts = factor in self._factors and factor not in self._factors_by_placeholder
        if has_named_texts or (strict and not dot):
            suggestion = suggest_closest_name(placeholder, self._factors_by_placeholder)
            advice = suggestion or " For a literal brace, write {{ or }}."
            raise self._document.build_error(location, f"{{{placeholder}}} is no factor.{advice}")
