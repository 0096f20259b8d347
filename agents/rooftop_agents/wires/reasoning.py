"""Separate an open model's reasoning from its answer when a server returns both in one text."""

import re
from dataclasses import replace
from typing import NamedTuple

from rooftop_agents.reply import Reply
from rooftop_agents.text import replace_lone_surrogates

_TAG = r"(?:(?:seed|mm):|longcat_)?think|thinking|thought|reasoning"
_CONSTRAINT = r"[^<>\n]{0,40}(?:<\|constrain\|>[^<>\n]{0,40})?"
_NEW_MESSAGE = r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant)?"

# Each model family's opening and closing markers for reasoning.
_BLOCKS = (
    (rf"<(?:{_TAG})>", rf"</(?:{_TAG})>"),  # DeepSeek, Qwen, GLM, MiniMax, Seed, EXAONE, LongCat and most others
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    (r"◁think▷", r"◁/think▷"),  # Kimi-VL
    (r"<\|channel>(?:thought)?", r"<channel\|>"),  # Gemma
    (r"<unused94>(?:thought)?", r"<unused95>"),  # MedGemma
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|think\|>", r"(?:<\|end\|><\|begin\|>assistant)?<\|content\|>"),  # Solar
    (r"Here are my reasoning steps:(?=.*\[BEGIN FINAL)", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
    # gpt-oss, and the same once a server has dropped its special tokens.
    (
        rf"{_NEW_MESSAGE}<\|channel\|>(?:analysis|commentary){_CONSTRAINT}<\|message\|>",
        rf"{_NEW_MESSAGE}<\|channel\|>final{_CONSTRAINT}<\|message\|>",
    ),
    (r"(?-i:analysis)(?=.*assistantfinal)", r"(?-i:assistantfinal(?: ?json(?=\s*\{))?)"),
)
# The markers that some families put around the answer.
_WRAPPERS = (
    ("<answer>", "</answer>"),
    ("<response>", "</response>"),
    ("<|begin_of_box|>", "<|end_of_box|>"),
    ("<|begin_of_solution|>", "<|end_of_solution|>"),
    ("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ("<|START_TEXT|>", "<|END_TEXT|>"),
)
_END_TOKENS = (
    *(f"<|{name}|>" for name in ("im_end", "endoftext", "end_of_text", "eot_id", "eom_id", "eot", "eom", "eos")),
    *(f"<|{name}|>" for name in ("end", "return", "user", "endofturn", "end_of_turn", "assistant_end", "role_end")),
    *("<|END_OF_TURN_TOKEN|>", "<|end_of_sentence|>", "<\uff5cend\u2581of\u2581sentence\uff5c>", "[|endofturn|]"),
    *("</s>", "<eos>", "<end_of_turn>", "<turn|>", "<end_of_utterance>", "<seed:eos>", "[e~[", "[END FINAL RESPONSE]"),
)

_FLAGS = re.I | re.A | re.S
_POSSIBLE_MARKER = re.compile(r"[<\[◁]|Here is my thought|assistantfinal")
_OPENING_MARKER = re.compile("|".join(opener for opener, _ in _BLOCKS), _FLAGS)
# Granite's markers are plain words, so the second counts only after the first.
_GRANITE = re.compile(r"Here is my thought process:(.*?)Here is my response:", re.S)
# A JSON string is matched first and skipped, so that a statement may contain any marker.
_MARKERS = re.compile(
    r'[:,\[]\s*+"(?:[^"\\]|\\.)*+"(?=\s*+[,}\]])'
    rf"|(?P<opens><(?:{_TAG})>|\[THINK\])|(?P<closes>{'|'.join(closer for _, closer in _BLOCKS)})",
    _FLAGS,
)
_QUOTED = re.compile(r"``|\"\"|''|“”|\u2018\u2019|\(\)")
_IN_A_SENTENCE = re.compile(r"[\w,] \0(?: [a-z]|[.,;:!?)])")


class ReasoningSplit(NamedTuple):
    reasoning: str
    answer: str


def split_reasoning(text: str) -> ReasoningSplit:
    """Split `text` at the end of its reasoning, and strip the chat template's tokens from the answer.

    The opening marker may be absent, because the template wrote it. An unclosed block gives an empty answer. A marker
    that is quoted, inside a JSON string or in the middle of a sentence is a mention and is ignored.
    """
    text = replace_lone_surrogates(text).removeprefix("\ufeff").strip()
    if not _POSSIBLE_MARKER.search(text):
        return ReasoningSplit("", text)
    if granite := _GRANITE.match(text):
        return ReasoningSplit(granite[1].strip(), _strip_template_tokens(text[granite.end() :]))
    opening = _OPENING_MARKER.match(text)
    start = opening.end() if opening else 0
    closing = _find_reasoning_end_marker(text, start, is_opened=bool(opening))
    if closing is None:
        return ReasoningSplit(text[start:].strip(), "") if opening else ReasoningSplit("", _strip_template_tokens(text))
    reasoning, answer = text[start : closing.start()].strip(), text[closing.end() :].strip()
    if next_opening := _OPENING_MARKER.match(answer):
        return ReasoningSplit(f"{reasoning}\n\n{answer[next_opening.end() :].strip()}".strip(), "")
    return ReasoningSplit(reasoning, _strip_template_tokens(answer))


def extract_reasoning(reply: Reply) -> Reply:
    """Return `reply` with any reasoning in its `text` moved to `reasoning`."""
    if reply.kind not in ("text", "truncated"):
        return reply
    reasoning, answer = split_reasoning(reply.text)
    if answer == reply.text.strip():
        return reply
    if not reasoning:
        return replace(reply, text=answer)
    return replace(reply, text=answer, reasoning=f"{reply.reasoning}\n\n{reasoning}".strip(), reasoning_form="raw")


def _find_reasoning_end_marker(text: str, start: int, is_opened: bool) -> re.Match[str] | None:
    """Find the marker that ends the reasoning in `text[start:]`. With `is_opened`, an opening marker precedes it."""
    last_closing = last_mentioned_closing = None
    for marker in _MARKERS.finditer(text, start):
        if not marker.lastgroup:
            continue
        if _is_reasoning_tag_only_mentioned(text, marker):
            if marker["closes"]:
                last_mentioned_closing = marker
        elif marker["closes"]:
            last_closing = marker
        else:
            has_answer_begun = (
                bool(text[last_closing.end() : marker.start()].strip()) if last_closing else not is_opened
            )
            if has_answer_begun:  # A block that opens within the answer is part of the answer.
                break
    if last_closing is None and is_opened:  # An opened block must end somewhere.
        return last_mentioned_closing
    return last_closing


def _is_reasoning_tag_only_mentioned(text: str, marker: re.Match[str]) -> bool:
    before = text[max(marker.start() - 2, 0) : marker.start()]
    after = text[marker.end() : marker.end() + 2]
    return bool(_QUOTED.fullmatch(before[-1:] + after[:1]) or _IN_A_SENTENCE.match(f"{before}\0{after}"))


def _strip_template_tokens(answer: str) -> str:
    start, end = 0, len(answer)
    while True:
        while start < end and answer[start].isspace():
            start += 1
        while start < end and answer[end - 1].isspace():
            end -= 1
        if answer.endswith(_END_TOKENS, start, end):
            end -= next(len(token) for token in _END_TOKENS if answer.endswith(token, start, end))
            continue
        for opener, closer in _WRAPPERS:
            if answer.startswith(opener, start) and answer.find(closer, start, end) in (-1, end - len(closer)):
                start += len(opener)
                end -= len(closer) if answer.endswith(closer, start, end) else 0
                break
        else:
            return answer[start:end]
