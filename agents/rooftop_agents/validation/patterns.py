"""Search with an ECMA-262 regular expression, the dialect of JSON Schema's `pattern`, within a step budget.

`regress` checks the syntax and matches single characters. It backtracks and cannot be interrupted, so the operators
are evaluated here, on the set of all text indices at once. Such a set is an integer with one bit for each index.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

lazy import regress

from rooftop_agents.validation.budget import MAX_STEPS, StepBudget, ValidationLimitError

MAX_GROUP_DEPTH = 20
MAX_PATTERN_LENGTH = 5_000
"""`regress` overflows its stack on tens of thousands of alternatives."""

_QUANTIFIER = r"(?P<quantifier>[*+?]|\{(?P<minimum>\d+)(?:,(?P<maximum>\d*))?\})\??"
_GROUP = r"(?P<group>\((?:\?(?:(?P<lookaround><?[=!])|<[^>]*>|(?P<added>[ims]*)-?(?P<removed>[ims]*):))?)"
_OPERATOR = r"(?P<operator>[|)])|(?P<anchor>[$^]|\\[bB])|(?P<backreference>\\[1-9]\d*|\\k<[^>]*>)"
_CHARACTER = r"\[(?:\\.|[^\]\\])*\]|\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|c[A-Za-z]|0[0-7]{0,2}|.)|."
_UNICODE_ESCAPE = r"\\[pPu]\{[^}]*\}|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
_TOKEN = f"{_QUANTIFIER}|{_GROUP}|{_OPERATOR}"
_ANCHORS = {
    "^": r"(?<![^])",
    "$": r"(?![^])",
    r"\b": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",
    r"\B": r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
}
_MULTILINE_ANCHORS = _ANCHORS | {"^": r"(?<![^\n\r\u2028\u2029])", "$": r"(?![^\n\r\u2028\u2029])"}


@dataclass(frozen=True)
class _Character:
    source: str
    flags: str


@dataclass(frozen=True, eq=False)
class _Group:
    """`lookaround` is "=", "!", "<=" or "<!", or None for a group that consumes text."""

    alternatives: list[list[_Node]]
    lookaround: str | None = None


@dataclass(frozen=True)
class _Repeat:
    node: _Node
    minimum: int
    maximum: int | None


type _Node = _Character | _Group | _Repeat | Literal["backreference"]


@dataclass(frozen=True)
class Pattern:
    regex: regress.Regex
    root: _Group
    has_backreference: bool

    def search(self, text: str, budget: StepBudget) -> bool:
        """Return whether the pattern matches somewhere in `text`."""
        if self.has_backreference:
            # Only backtracking can decide this, so its worst case is charged first.
            budget.spend_steps(_count_backtracking_paths(self.root, len(text)) * (len(text) + 1) / 1000)
            return self.regex.find(text) is not None
        search = _Search(text, budget)
        return bool(search.compute_match_end_indices(self.root, search.all_indices, backward=False))


@functools.lru_cache(maxsize=256)
def compile_pattern(source: str) -> Pattern:
    """Raise ValidationLimitError for a `source` that cannot be evaluated."""
    if len(source) > MAX_PATTERN_LENGTH:
        raise ValidationLimitError(f"a pattern has {len(source):,} characters; the limit is {MAX_PATTERN_LENGTH:,}")
    try:
        regex, flags = _compile_regex(source, "u"), "u"
    except ValidationLimitError:
        # Unicode mode rejects the redundant escapes, such as \_, that many real patterns have.
        regex, flags = _compile_regex(source, ""), ""
    tokens = list(_tokenize_pattern(source, flags))
    root = _Group(_parse_alternatives(iter(tokens), flags, depth=0))
    return Pattern(regex, root, has_backreference=any(token["backreference"] for token in tokens))


@functools.lru_cache(maxsize=1024)
def _compile_regex(source: str, flags: str) -> regress.Regex:
    try:
        return regress.Regex(source, flags)
    except (regress.RegressError, UnicodeError) as error:
        raise ValidationLimitError(f"{source[:80]!r} is not an ECMA-262 regular expression ({error})") from None


def _tokenize_pattern(source: str, flags: str) -> Iterator[re.Match[str]]:
    character = f"{_UNICODE_ESCAPE}|{_CHARACTER}" if "u" in flags else _CHARACTER
    return re.finditer(f"{_TOKEN}|{character}", source, re.S | re.A)


def _parse_alternatives(tokens: Iterator[re.Match[str]], flags: str, depth: int) -> list[list[_Node]]:
    """Consume `tokens` up to the end of the current group."""
    if depth > MAX_GROUP_DEPTH:
        raise ValidationLimitError(f"a pattern has groups nested more than {MAX_GROUP_DEPTH} deep")
    alternatives: list[list[_Node]] = [[]]
    for token in tokens:
        sequence = alternatives[-1]
        if token[0] == ")":
            break
        if token[0] == "|":
            alternatives.append([])
        elif token["quantifier"]:
            sequence.append(_Repeat(sequence.pop(), *_parse_quantifier(token)))
        elif token["group"]:
            group_flags = set(flags).union(token["added"] or "").difference(token["removed"] or "")
            inner = _parse_alternatives(tokens, "".join(sorted(group_flags)), depth + 1)
            sequence.append(_Group(inner, token["lookaround"]))
        elif token["anchor"]:
            expansion = (_MULTILINE_ANCHORS if "m" in flags else _ANCHORS)[token[0]]
            sequence.append(_Group(_parse_alternatives(_tokenize_pattern(expansion, flags), flags, depth=0)))
        elif token["backreference"]:
            sequence.append("backreference")
        else:
            sequence.append(_Character(token[0], flags))
    return alternatives


def _parse_quantifier(token: re.Match[str]) -> tuple[int, int | None]:
    if token["minimum"] is None:
        return {"*": (0, None), "+": (1, None), "?": (0, 1)}[token["quantifier"]]
    maximum = token["minimum"] if token["maximum"] is None else token["maximum"]
    return int(token["minimum"][:18]), int(maximum[:18]) if maximum else None


def _count_backtracking_paths(node: _Node, text_length: int) -> int:
    """Return an upper bound on a backtracking engine's paths through `node`, capped above any budget."""
    cap = 1000 * MAX_STEPS + 1
    if isinstance(node, _Repeat):
        repeat_count = max(node.minimum, text_length if node.maximum is None else min(node.maximum, text_length))
        return min(
            cap, (repeat_count + 1) * int(_count_backtracking_paths(node.node, text_length) ** min(repeat_count, 32))
        )
    if not isinstance(node, _Group):
        return 1
    total = 0
    for sequence in node.alternatives:
        product = 1
        for item in sequence:
            product = min(cap, product * _count_backtracking_paths(item, text_length))
        total += product
    return min(cap, total)


class _Search:
    """Evaluates nodes on one text."""

    def __init__(self, text: str, budget: StepBudget) -> None:
        self._text, self._budget = text, budget
        self._operation_steps = 0.05 + len(text) / 100_000
        self._masks: dict[_Character | _Group, int] = {}
        self.all_indices = (2 << len(text)) - 1

    def compute_match_end_indices(self, node: _Node, indices: int, *, backward: bool) -> int:
        """Return the indices at which a match of `node` ends if it starts at one of `indices`, or the reverse."""
        self._budget.spend_steps(self._operation_steps)
        if not indices:
            return 0
        if isinstance(node, _Character):
            mask = self._get_matching_index_bitmask(node)
            return (indices >> 1) & mask if backward else (indices & mask) << 1
        if isinstance(node, _Repeat):
            return self._match_repeat_from_indices(node, indices, backward=backward)
        assert isinstance(node, _Group)
        if node.lookaround:
            return indices & self._get_matching_index_bitmask(node)
        return self._match_alternatives_from_indices(node, indices, backward=backward)

    def _match_alternatives_from_indices(self, group: _Group, indices: int, *, backward: bool) -> int:
        reached = 0
        for sequence in group.alternatives:
            self._budget.spend_steps(self._operation_steps)
            current = indices
            for item in reversed(sequence) if backward else sequence:
                current = self.compute_match_end_indices(item, current, backward=backward)
            reached |= current
        return reached

    def _match_repeat_from_indices(self, repeat: _Repeat, indices: int, *, backward: bool) -> int:
        for _ in range(repeat.minimum):
            indices = self.compute_match_end_indices(repeat.node, indices, backward=backward)
        reached, repeat_count = indices, repeat.minimum
        while indices and repeat_count != repeat.maximum:
            indices = self.compute_match_end_indices(repeat.node, indices, backward=backward) & ~reached
            reached |= indices
            repeat_count += 1
        return reached

    def _get_matching_index_bitmask(self, node: _Character | _Group) -> int:
        """Return the indices at which a character or a lookaround matches."""
        if node in self._masks:
            return self._masks[node]
        mask = self._match_character(node) if isinstance(node, _Character) else self._match_lookaround(node)
        self._masks[node] = mask
        return mask

    def _match_character(self, character: _Character) -> int:
        self._budget.spend_steps(len(self._text) / 100)
        alphabet = set(self._text)
        self._budget.spend_steps(len(alphabet) / 10)
        regex = _compile_regex(character.source, character.flags)
        bits = {ord(symbol): "0" if regex.find(symbol) is None else "1" for symbol in alphabet}
        return int(self._text.translate(bits)[::-1] or "0", 2)

    def _match_lookaround(self, group: _Group) -> int:
        is_lookahead = group.lookaround in ("=", "!")
        matching = self._match_alternatives_from_indices(group, self.all_indices, backward=is_lookahead)
        return matching if group.lookaround in ("=", "<=") else self.all_indices & ~matching
