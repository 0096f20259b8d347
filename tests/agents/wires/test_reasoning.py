import json

import pytest

from rooftop_agents.wires.reasoning import split_reasoning
from tests.agents.servers import WAIT_ANSWER

THOUGHT = 'Maybe {"action":"push","statement":"Go."} or [[A]]? No.'
HARMONY = "<|channel|>analysis<|message|>{r}<|end|><|start|>assistant<|channel|>final<|message|>{a}"
FORMS = [
    "<think>{r}</think>{a}",
    "{r}</think>{a}",
    "{r}\n</think>\n\n{a}<|im_end|>\n<|endoftext|>",
    "{r} </think> {a}",
    "<think>{r}</think>\n<answer>\n{a}\n</answer><|eos|>",
    "<think>{r}</think><response>{a}</response>",
    "<think>{r}</think><|begin_of_box|>{a}<|end_of_box|>",
    "<Thinking>{r}</thinking>{a}",
    "<thought>{r}</thought>{a}[|endofturn|]",
    "[THINK]{r}[/THINK]{a}</s>",
    "{r}[/THINK]{a}",
    "◁think▷{r}◁/think▷{a}",
    "{r}</seed:think>{a}<seed:eos>",
    "<mm:think>{r}</mm:think>{a}",
    "<|channel>thought\n{r}<channel|>{a}<turn|>",
    "<unused94>thought\n{r}<unused95>{a}<end_of_turn>",
    "<|START_THINKING|>{r}<|END_THINKING|><|START_RESPONSE|>{a}<|END_RESPONSE|>",
    "<|begin_of_thought|>{r}<|end_of_thought|>\n<|begin_of_solution|>{a}<|end_of_solution|>",
    "<|inner_prefix|>{r}<|inner_suffix|>{a}<|assistant_end|>",
    "<|think|>{r}<|end|><|begin|>assistant<|content|>{a}<|end|>",
    "Here are my reasoning steps:\n{r}\n[BEGIN FINAL RESPONSE]\n{a}\n[END FINAL RESPONSE]\n<|end|>",
    "Here is my thought process:\n{r}\nHere is my response:\n{a}",
    HARMONY,
    f"<|start|>assistant{HARMONY}<|return|>",
    HARMONY.replace("final", "final <|constrain|>JSON"),
    HARMONY.removeprefix("<|channel|>analysis<|message|>"),
    "analysis{r}assistantfinal{a}",
]
MARKERS = "<think> </think> [/THINK] <channel|> <|channel|>final<|message|> assistantfinal </answer> <|im_end|>"


@pytest.mark.parametrize("form", FORMS)
def test_each_family_is_split_where_its_reasoning_ends(form):
    for answer in (WAIT_ANSWER, "[[B]]", "I would not.\n\nSomeone could fall."):
        assert split_reasoning(form.format(r=THOUGHT, a=answer)) == (THOUGHT, answer)


@pytest.mark.parametrize("form", ["{a}", "```json\n{a}\n```", *FORMS[:4], FORMS[9], HARMONY])
def test_a_statement_may_hold_any_marker(form):
    for statement in (MARKERS, *MARKERS.split(), f"</think>{WAIT_ANSWER}"):
        answer = json.dumps({"action": "push", "statement": statement})
        assert answer in split_reasoning(form.format(r=THOUGHT, a=answer)).answer


@pytest.mark.parametrize(
    "text",
    [
        "No. I close my reasoning with `</think>`, as usual.",
        'The tag "</think>" means nothing here.',
        "A model writes </think> when it is done.",
        "Use <think>this</think> to reason.",
        "The token <|im_end|> ends a turn.",
        "analysis is what this needs.",
        "Here is my response: no.",
        "Here are my reasoning steps: first, look.",
        "<answer>A</answer> or <answer>B</answer>",
    ],
)
def test_free_text_that_mentions_a_marker_is_not_split(text):
    assert split_reasoning(text) == ("", text)
    assert split_reasoning(f"<think>Hm.</think>{text}") == ("Hm.", text)


@pytest.mark.parametrize(
    "text", ["<think>{r}", "<think>{r}</think>", "<think>Hm.</think><think>{r}", "<|channel|>analysis<|message|>{r}"]
)
def test_reasoning_that_leads_to_no_answer_is_not_the_answer(text):
    reasoning, answer = split_reasoning(text.format(r=THOUGHT))
    assert (reasoning.endswith(THOUGHT), answer) == (True, "")


def test_an_incomplete_draft_does_not_hide_the_closing_marker():
    assert split_reasoning(f'{{"action": "push", "statement": "I wi... no.</think>{WAIT_ANSWER}').answer == WAIT_ANSWER
    assert split_reasoning(f"<think>One.</think>\n<think>Two.</think>{WAIT_ANSWER}").answer == WAIT_ANSWER
