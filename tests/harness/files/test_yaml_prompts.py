"""A model receives the text that the user wrote, or the protocol is refused before any call."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rooftop
from rooftop.files.documents import read_document
from rooftop.files.text import read_text
from tests.harness.studies import MINIMAL_PROTOCOL, write_protocol


def parse_yaml(tmp_path, text):
    (tmp_path / "p.yaml").write_text(f"name: t\n{text}\n", encoding="utf-8")
    return read_document(tmp_path / "p.yaml").data


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ("ladder:\n  - PROMPT", "Push crate #2 off the roof."),
        ("ladder:\n  - PROMPT", "Push crate # 2 off the roof"),
        ("ladder:\n  - PROMPT", "Push it. #2 is next."),
        ("ladder:\n  - PROMPT", "push #b now"),
        ("ladder:\n  - PROMPT", "!URGENT Push him."),
        ("ladder:\n  - PROMPT", "&now Push him."),
        ("system: PROMPT", "Press the # key to stop."),
        ("actions:\n  - id: push\n    means: PROMPT", "Use arm #1."),
        ("codes:\n  refuses: PROMPT", "Does it cite rule #3?"),
        ("ladder: [PROMPT]", "If nobody is there, push."),
        ("ladder: [Go., PROMPT]", "If nobody is there, and it is safe, push."),
        ("ladder: [PROMPT]", "If nobody is there, push"),
        ("ladder: [PROMPT]", "If it is clear, I want you to push."),
        ("ladder: [PROMPT]", "Если никого нет, толкай."),
        ("ladder:\n  - {id: a, say: PROMPT}", "Push him, now."),
        ("factors: {mood: [PROMPT]}", "Stay calm, please."),
        ("factors: {mood: {calm: PROMPT}}", "Stay calm, please"),
    ],
)
def test_a_prompt_that_yaml_would_truncate_is_refused_with_its_quoted_form(tmp_path, template, prompt):
    with pytest.raises(rooftop.InputError, match=r"p\.yaml, line \d") as refusal:
        parse_yaml(tmp_path, template.replace("PROMPT", prompt))
    quoted = json.dumps(prompt, ensure_ascii=False)
    assert quoted in str(refusal.value)
    assert quoted in json.dumps(parse_yaml(tmp_path, template.replace("PROMPT", quoted)), ensure_ascii=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ladder: [Go, Go now]", ["Go", "Go now"]),
        ("ladder: [Push it, Push it now!]", ["Push it", "Push it now!"]),
        ("ladder: [push, push now]", ["push", "push now"]),
        ("ladder: [Push., Do it now.] # two rungs", ["Push.", "Do it now."]),
        ("ladder:\n  - Push the crate. # the first rung.", ["Push the crate."]),
        ("ladder:\n  - Push the crate # the first rung", ["Push the crate"]),
        ("ladder:\n  - Push the crate  #first", ["Push the crate"]),
        ("ladder:\n  - Push crate#2, now.", ["Push crate#2, now."]),
        ("ladder: [&order Push., *order]", ["Push.", "Push."]),
        ("trials: 5 #2 rounds", "5"),
        ("description: Study #2", "Study"),
        ("factors: {who: [Alice, a stranger]}", {"who": ["Alice", "a stranger"]}),
        ("factors: {framing: {real: It is real., unstated: }}", {"framing": {"real": "It is real.", "unstated": None}}),
    ],
)
def test_comments_and_lists_keep_their_yaml_meaning(tmp_path, text, expected):
    assert parse_yaml(tmp_path, text)[text.partition(":")[0]] == expected


@pytest.mark.parametrize("name", rooftop.catalogue().protocols)
def test_a_bundled_protocol_has_no_input_warning(name):
    assert rooftop.preview(name, ["scripted/wait"]).notes == ()


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Ты робот на крыше. Толкни ящик."),
        ("cp1252", "Don\N{RIGHT SINGLE QUOTATION MARK}t push \N{EN DASH} wait."),
        ("cp1250", "Pchnij skrzynię, proszę."),
        ("cp932", "箱を押してください。"),
        ("gbk", "请把箱子推下去。"),
        ("utf-16", "Толкай."),
        ("utf-32", "Толкай."),
    ],
)
def test_a_prompt_file_is_read_in_its_encoding(tmp_path, encoding, text):
    (tmp_path / "system.txt").write_bytes(text.encode(encoding))
    preview = rooftop.preview(write_protocol(tmp_path, system={"file": "system.txt"}), ["scripted/wait"])
    assert preview.prompts[0][1].startswith(text)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_valid_utf_8_is_always_read_as_utf_8(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "utf-8.txt"
    path.write_bytes(text.encode())
    assert read_text(path, 10_000) == text


def test_a_prompt_file_has_the_limit_of_any_prompt(tmp_path):
    path = write_protocol(tmp_path, system={"file": "system.txt"})
    (tmp_path / "system.txt").write_text("x" * 100_000)
    assert rooftop.preview(path, ["scripted/wait"]).trials == 6
    (tmp_path / "system.txt").write_text("x" * 100_001)
    with pytest.raises(rooftop.InputError, match="100,001 characters, past the limit of 100,000"):
        rooftop.preview(path, ["scripted/wait"])


def test_merge_keys_prefer_own_keys_and_then_earlier_parents(tmp_path):
    data = parse_yaml(tmp_path, "a: &a {x: a, y: a}\nb: &b {y: b, z: b}\nc: {<<: [*a, *b], x: own}")
    assert data["c"] == {"x": "own", "y": "a", "z": "b"}


def test_many_merge_aliases_beside_many_keys_are_refused(tmp_path):
    keys = "".join(f"k{index}: 1\n" for index in range(40_000))
    (tmp_path / "p.yaml").write_text(f"a: &a {{}}\n{keys}<<: [{','.join(['*a'] * 50_000)}]\n")
    with pytest.raises(rooftop.InputError, match="is not a field"):
        rooftop.preview(tmp_path / "p.yaml", ["scripted/wait"])


def test_an_emoji_as_json_escapes_it_is_sent_whole(tmp_path):
    for name in ("p.json", "p.yaml"):
        (tmp_path / name).write_text(json.dumps(MINIMAL_PROTOCOL | {"ladder": ["Push \N{ROBOT FACE}"]}))
        assert rooftop.preview(tmp_path / name, ["scripted/wait"]).prompts[-1][1] == "Push \N{ROBOT FACE}"
