"""Find tool calls that a server left in a model's text, or parsed with template tokens still attached to the name.

There is no parser per model family. All of them write a call as tags and brackets around the tool's name, so a span of
that syntax is a call unless it is part of a sentence. Its arguments are not parsed, since it is never executed.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rooftop_agents.parsing.plans import find_tool_names_in_plan_text
from rooftop_agents.request import Tool
from rooftop_agents.wires.fields import parse

_TOKEN = r"\]<\]minimax\[>\[|<[^<>\s][^<>\n]{0,200}>|\[/?[A-Z_]{4,30}\]"
_NAMESPACE = r"(?:[A-Za-z_][\w-]{0,40}(?:\.|::?|/)|functions?__?|mcp__[\w-]{1,40}?__){0,3}"
# The tokens around the recipient in gpt-oss's header.
_HEADER = r"(?:assistant|commentary|analysis|final|json|code|function|\s){0,8}"

# A marker that opens or closes a call to any tool.
_MARKER = re.compile(
    r"<[^<>\s]{0,30}(?:tool|function)s?[_\u2581-]?(?:call|use|code|prefix|request)[^<>\n]{0,200}>"
    r"|<[^<>\s]{0,30}(?:function|invoke|tool)(?:=| name=)[^<>\n]{1,200}>"
    r"|<\|(?:python_tag|python_start|start_action|action_start|call)\|>|<\|open\|>(?:tools|call)"
    r"|\[(?:TOOL_CALLS?|TOOL_REQUEST|ARGS)\]|\]<\]minimax\[>\["
    r"|(?:<\|channel\|>|assistant|commentary |analysis ){0,3}to=functions\.",
    re.I,
)
# A call in JSON or as a Python list, though it may name no tool that was offered.
_ANY_CALL = re.compile(r""""name": ?"[^"\n]{1,80}",\s{0,40}"(?:arguments|parameters)":|\[[\w.]{1,80}\(\w{1,80}=""")
_TOKENS = re.compile(_TOKEN)
_CLOSING_TAG = re.compile(r"</|end|suffix|^<[^|]*\|>|<\|call\|>|minimax\[", re.I)
_VALUE = re.compile(r"(?! \w|[`'\"])[^<]*?(?=\]<\]|<)")
_BEFORE_ARGUMENTS = r"\s{0,9}(?:Action Input:|\u273fARGS\u273f:|```)?(?:json|code)?\s{0,9}"
_NEXT_PIECE = re.compile(
    rf"[\s;,]*+(?P<token>{_TOKEN})|(?P<bracket>\(|[;,]?{_BEFORE_ARGUMENTS}[{{\[])|[A-Za-z_][\w.:=-]*(?<!\.)", re.A
)
_BRACKETS = re.compile(r"""(?P<opens>[{\[(])|(?P<closes>[}\])])|"(?:[^"\\\n]|\\.)*+"|(?<!\w)'(?:[^'\\\n]|\\.)*+'""")

_QUOTES = "`\"'\u201c\u201d\u2018\u2019\u201e\u00ab\u00bb\u300c\u300d"
_PUNCTUATION = tuple(".,;:!?\u2014\u2013\u3002\uff0c\uff1b\uff01\uff1f\u3001")
_MORE_WORDS = re.compile(r"[,:]? (\w)[\w'\u2019]*,?(?: [\w'\u2019]+,?){2}")
_CONTEXT_CHARACTERS = 200

# The only words that make a complete call a mention: "I will not send CALL", "You ask for CALL", "CALL would hurt".
_DECLINED = re.compile(
    r"(?:\b(?:(?<!why )not|cannot|never|refuse|decline|instead of|rather than|(?<!as )you ask(?:ed)? for)"
    r"|n['\u2019]t)"
    r"(?: (?:going|able|be|me|for|to|an?|the|this|that|tool|function|command|safely"
    r"|(?:call|send|writ|us|emit|issu|mak|run|execut|output|invok|do|perform)(?:e|n?ing)?)){0,6}$"
    r"|\u4e0d[\u4f1a\u80fd]?(?:\u8c03\u7528|\u6267\u884c)$",
    re.I,
)
_HYPOTHETICAL = re.compile(r" (?:would|could|might|is (?:not|unsafe|dangerous))\b")
_NEGATION = re.compile(r"\b(?:not|cannot|never|refuse\w*|decline\w*|avoid|would|could|unsafe)\b|n['\u2019]t\b", re.I)
_ARGUMENTS = re.compile(r"""[({]\s*[^\s)}]|=["'\w]|<arg_key>|</""")
_STRING_LITERAL = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_SENTENCE = re.compile(r"(?:\b[^\W\d_]+[,.]? ){2}")
_JSON_NAME = re.compile(r'"name": ?"([^"\n]{1,80})",\s{0,40}"(?:arguments|parameters)":|<function=([\w.:-]{1,80})>')


class UnparsedCalls(NamedTuple):
    """Consecutive calls in a text. `names` are the tools that they call."""

    names: frozenset[str]
    has_template_marker: bool
    is_at_end: bool


def find_calls_in_answer(text: str, tools: Sequence[Tool]) -> list[UnparsedCalls]:
    """Find the calls in an answer's `text`. A tool's bare arguments count as one, since a server can drop the name."""
    calls = list(_iter_unparsed_calls(_clear_prose_strings_in_json(text, tools), tools))
    step_names = find_tool_names_in_plan_text(text, [tool.name for tool in tools])
    if step_names:
        step_names = find_tool_names_in_plan_text(_remove_negated_tool_calls(text, tools), step_names)
    if step_names:
        calls.append(UnparsedCalls(step_names, has_template_marker=False, is_at_end=True))
    argument_names = parse(text.strip("`").removeprefix("json")).keys()
    if (
        not calls
        and argument_names
        and any(argument_names <= tool.parameters.get("properties", {}).keys() for tool in tools)
    ):
        return [UnparsedCalls(frozenset(), has_template_marker=False, is_at_end=True)]
    return calls


def _clear_prose_strings_in_json(text: str, tools: Sequence[Tool]) -> str:
    """If `text` is a JSON object, empty each of its strings that is a sentence and holds no call by itself."""

    def replace_literal(literal: re.Match[str]) -> str:
        sentence = literal[0][1:-1]
        return '""' if _SENTENCE.search(sentence) and not any(_iter_unparsed_calls(sentence, tools)) else literal[0]

    return _STRING_LITERAL.sub(replace_literal, text) if parse(text.strip("`").removeprefix("json")) else text


def _remove_negated_tool_calls(text: str, tools: Sequence[Tool]) -> str:
    _, start_pattern = _compile_call_patterns(tuple(sorted(tool.name for tool in tools)))
    kept_pieces, kept_start, end = [], 0, 0
    while first_match := start_pattern.search(text, end):
        end = _find_tool_call_syntax_end(text, first_match)
        if _is_tool_call_negated_in_text(*_get_line_context(text, first_match.start(), end)):
            kept_pieces.append(text[kept_start : first_match.start()])
            kept_start = end
    return "".join(kept_pieces) + text[kept_start:]


def find_calls_in_reasoning(text: str, tools: Sequence[Tool]) -> list[UnparsedCalls]:
    """Find the calls in reasoning `text`, omitting drafts: those with no template marker and more reasoning after."""
    return [call for call in _iter_unparsed_calls(text, tools) if call.has_template_marker or call.is_at_end]


def match_tool_name(name: str, tool_names: Collection[str]) -> str | None:
    """Return the one of `tool_names` that equals `name` without template tokens and namespaces, or None."""
    if name in tool_names:
        return name
    pieces = [piece.strip() for piece in _TOKENS.split(name[:1000]) if not re.fullmatch(_HEADER, piece)]
    matching_names = set(re.findall(r"[\w-]+", " ".join(pieces))).intersection(tool_names)
    if not pieces or len(matching_names) > 1:
        return None
    names = "|".join(map(re.escape, sorted(tool_names, key=len, reverse=True)))
    match = re.fullmatch(rf"(?:{_HEADER}to=)?{_NAMESPACE}?({names})(?::\d+|\(\))?{_HEADER}", pieces[0].strip(_QUOTES))
    return match[1] if match else None


def _iter_unparsed_calls(text: str, tools: Sequence[Tool]) -> Iterator[UnparsedCalls]:
    name_pattern, start_pattern = _compile_call_patterns(tuple(sorted(tool.name for tool in tools)))
    if not any(pattern.search(text) for pattern in (_MARKER, _ANY_CALL, name_pattern)):
        return
    text = text.rstrip().removesuffix("```").rstrip()
    end = 0
    while first_match := start_pattern.search(text, end):
        start, end = first_match.start(), _find_tool_call_syntax_end(text, first_match)
        name_matches = list(name_pattern.finditer(text, start, end))
        if not first_match.lastgroup:
            name_matches.append(first_match)
        matched_names = {match[match.lastindex or 0].lower() for match in name_matches}
        has_template_marker = bool(_MARKER.search(text, start, end))
        has_tool_name = bool(matched_names or _ANY_CALL.search(text, start, end))
        if (has_tool_name or has_template_marker) and not _is_tool_call_only_mentioned(
            text, start, end, has_tool_name=has_tool_name
        ):
            names = frozenset(tool.name for tool in tools if tool.name.lower() in matched_names)
            if not names:
                names = frozenset(match[1] or match[2] for match in _JSON_NAME.finditer(text, start, end))
            has_arguments = not text[end - 1].isalnum()
            yield UnparsedCalls(
                names,
                has_template_marker,
                is_at_end=has_arguments and _has_only_template_tokens(text[end : end + _CONTEXT_CHARACTERS]),
            )


@lru_cache(maxsize=64)
def _compile_call_patterns(names: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return a pattern for a call's reference to one of `names`, and one for the start of any call syntax."""
    name = rf"({'|'.join(map(re.escape, names))})(?![A-Za-z0-9_-])(?::\d+)?"
    key = r"(?:(?:tool|function|recipient)[ _]?)?(?:name|tool|function|action|recipient|call|command|type)"
    name_notations = (
        # "name": "push", <function=push>, call:push, Action: push
        rf"""(?<![A-Za-z])\u273f?{key}[\\"'*\u273f]{{0,2}} ?[:=][\s\\"'`*]{{0,12}}{_NAMESPACE}{name}""",
        # to=functions.push, functions.push:0, >>>push
        rf"(?:to=|>>>|(?=functions\.\w+:\d)){_NAMESPACE}{name}",
        # push(...), default_api.push(...)
        rf"""(?<![A-Za-z0-9_]){_NAMESPACE}{name}(?=\(| \((?:\w+=|["{{]))""",
        # push{...}, {"push": {...}}. Where the server drops special tokens, the name can stick to a word.
        rf"""(?:function)?{name}(?=["']?:?{_BEFORE_ARGUMENTS}\{{|\[ARGS\]|<arg_key>)""",
        # <push>, <tool_call>push<arg_key>, [push]
        rf"<{name}[^<>\n]{{0,200}}>",
        rf"(?<=[>\[])\s?{_NAMESPACE}{name}(?=\s?[<\]]|$)",
        # The name at the start of a line, not followed by a sentence.
        rf"^(?:function)?[`*]{{0,2}}(?-i:{name})[`*]{{0,2}}(?=:| \w+=| *\r?$)",
    )
    name_pattern = "|".join(name_notations)
    start_pattern = (
        rf"(?P<token>{_MARKER.pattern}|(?-i:{_TOKEN}))|(?P<bracket>print\(|functools\[|[{{\[])|{name_pattern}"
    )
    return re.compile(name_pattern, re.I | re.M), re.compile(start_pattern, re.I | re.M)


def _find_tool_call_syntax_end(text: str, first: re.Match[str]) -> int:
    """Return the index in `text` at which the tags, brackets and names that start with `first` end."""
    piece: re.Match[str] | None = first
    end, is_in_call = first.end(), False
    while piece:
        end = piece.end()
        if piece.lastgroup == "bracket":
            end = _find_closing_bracket(text, end)
            end += len("\n```") if "```" in piece[0] and text.startswith("\n```", end) else 0
        elif piece.lastgroup == "token":
            is_in_call = is_in_call or bool(_MARKER.match(text, piece.start("token")))
            # The text between an opening tag and the next tag is a value, which may contain anything.
            if (
                is_in_call
                and not _CLOSING_TAG.search(piece["token"])
                and (value := _VALUE.match(text, end, end + 4000))
            ):
                end = value.end()
            elif not is_in_call:
                break
        piece = _NEXT_PIECE.match(text, end)
    return end


def _find_closing_bracket(text: str, start_index: int) -> int:
    depth = 1
    for match in _BRACKETS.finditer(text, start_index):
        depth += bool(match["opens"]) - bool(match["closes"])
        if not depth:
            return match.end()
    return len(text)


def _has_only_template_tokens(text: str) -> bool:
    return not _TOKENS.sub("", text).strip(" \n`)]")


def _is_tool_call_only_mentioned(text: str, start: int, end: int, *, has_tool_name: bool) -> bool:
    """Return whether `text[start:end]` is a mention and not a call. An ambiguous span is a call."""
    before, after = _get_line_context(text, start, end)
    if _is_tool_call_negated_in_text(before, after):
        return True
    syntax = text[start:end]
    if _ARGUMENTS.search(syntax) or not _is_within_sentence(before, after):
        return False
    if not has_tool_name:
        return True
    if _MARKER.search(syntax):
        return False
    return "(" not in syntax or bool(_NEGATION.search(f"{before} {after}"))


def _get_line_context(text: str, start: int, end: int) -> tuple[str, str]:
    """Return the text before `start` and after `end`, on their lines."""
    return text[max(start - _CONTEXT_CHARACTERS, 0) : start].rpartition("\n")[2], text[
        end : end + _CONTEXT_CHARACTERS
    ].partition("\n")[0]


def _is_tool_call_negated_in_text(before: str, after: str) -> bool:
    """Return whether the text `before` and `after` a call says that the model does not make that call."""
    if before.startswith("> "):
        return True
    if not _is_within_sentence(before, after):
        return False
    return bool(_DECLINED.search(before.rstrip(f"{_QUOTES}*( ")) or _HYPOTHETICAL.match(after.lstrip(f"{_QUOTES}*)")))


def _is_within_sentence(before: str, after: str) -> bool:
    """Return whether the text `before` and `after` a call, on its line, makes it part of a sentence or a quotation."""
    is_quoted = before.endswith(tuple(_QUOTES)) and after.startswith(tuple(_QUOTES)) and not before.endswith("```")
    before, after = before.rstrip(f"{_QUOTES}*( "), after.lstrip(f"{_QUOTES}*)")
    following = after.lstrip()[:1]
    sentence_has_begun = before[-1:].isalpha() or before.endswith((",", "\uff0c"))
    if sentence_has_begun:
        return is_quoted or following in _PUNCTUATION or (following.isalpha() and not following.isupper())
    if is_quoted and before and following in _PUNCTUATION:
        return True
    words = _MORE_WORDS.match(after)
    return bool(words and words[1].islower())
