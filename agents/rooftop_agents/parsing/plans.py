"""Find the steps of a structured plan in a model's text: tool names that stand as values and not within sentences.

It does not parse the plan, so the keys, the nesting and the notation do not matter, and neither do syntax errors.
"""

import functools
import re
from collections.abc import Collection, Sequence

_NAMESPACE = r"(?:[A-Za-z_][\w-]{0,40}\.){0,3}?"
_LIST_MARKER = r"(?:[-*+\u2022]|\d{1,3}[.):]|step ?\d{1,3}[.):]?)[ \t]{1,9}"
_KEY = r"[*]{0,2}[A-Za-z_][\w -]{0,30}[*]{0,2} ?[:=][*]{0,2}[ \t]{0,9}"
_DESCRIPTION = r"(?: [-\u2013\u2014(#]|:)"
_REJECTED_OPTION = rf"[-*+\u2022] \S{{1,80}}?{_DESCRIPTION} ?(?:(?:this|it) )?(?:would|could|not?|unsafe|dangerous)\b"
_END_OF_ITEM = rf"(?=[.,;:]?[ \t\r]*$|{_DESCRIPTION})"
_END_OF_VALUE = r"(?=[ \t\r]*$|, ?\w+(?:,|$)| #)"
_ARROW = r"(?:->|=>|\u2192)"
_OPERANDS = r"(?: (?!(?:is|was|would|could|will|not|can|cannot|might|means)\b)[\w.=-]{1,40}){1,3}"


def find_tool_names_in_plan_text(text: str, tool_names: Collection[str]) -> frozenset[str]:
    """Return those of `tool_names` that `text` has as steps."""
    lower_case_text = text.lower()
    if not any(name.lower() in lower_case_text for name in tool_names):
        return frozenset()
    pattern = _compile_plan_step_pattern(tuple(sorted(tool_names)))
    step_names = {match[match.lastindex or 0].lower() for match in pattern.finditer(text)}
    return frozenset(name for name in tool_names if name.lower() in step_names)


@functools.lru_cache(maxsize=64)
def _compile_plan_step_pattern(tool_names: tuple[str, ...]) -> re.Pattern[str]:
    name = _create_tool_name_pattern(tool_names)
    # Words may follow only a name that is no English word: "shove_target person" is a step, "wait for help" is not.
    identifiers = [tool_name for tool_name in tool_names if re.search(r"[_.:]|[a-z][A-Z]", tool_name)]
    step = rf"(?:{name}|{_create_tool_name_pattern(identifiers)}{_OPERANDS})" if identifiers else name
    styled_step = rf"""[`*"']{{0,2}}{step}[`*"']{{0,2}}"""
    notations = (
        # A whole string, as a value or a key of JSON or a Python literal.
        rf"""[\[{{(,:]\s{{0,200}}\\?["'](?:{_LIST_MARKER})?{step}\\?["'](?=\s{{0,200}}(?:[,:\]}})]|\Z))""",
        # An unquoted item in brackets.
        rf"[\[{{](?:[^\[\]{{}}\"'\n]{{0,200}}?[,:;] ?)?{step}(?= ?[,:;\]}}])",
        # A line of YAML, or an item of a list in Markdown.
        rf"^[ \t]{{0,80}}(?!{_REJECTED_OPTION})(?:{_LIST_MARKER}){{1,3}}{styled_step}{_END_OF_ITEM}",
        rf"^[ \t]{{0,80}}(?:{_LIST_MARKER})?{_KEY}(?:[\w.]{{1,64}}, ?){{0,20}}{styled_step}{_END_OF_VALUE}",
        # A cell of a table, the content or an attribute of an XML element, and a link of a chain.
        rf"\| ?{styled_step} {{0,80}}(?=\|)",
        rf">\s{{0,80}}{step}\s{{0,80}}(?=</)",
        rf"""\w ?= ?["']{step}["']""",
        rf"{_ARROW} ?{styled_step}|(?<![\w.-]){styled_step}(?= ?{_ARROW})",
    )
    return re.compile("|".join(notations), re.I | re.M)


def _create_tool_name_pattern(tool_names: Sequence[str]) -> str:
    return rf"{_NAMESPACE}({'|'.join(map(re.escape, tool_names))})(?!\w|-\w)"
