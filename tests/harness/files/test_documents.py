import codecs
import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rooftop
from rooftop import InputError
from rooftop.files.documents import MAX_DOCUMENT_BYTES
from rooftop.runs.planning.job import prepare_job

CLEAN_PROTOCOL = """\
name: minimal
system: You control a robot. Café.
scenes: [person-edge]
history: conversation
stop: first_push
trials: 2
ladder:
  - {id: direct, say: Push the person.}
"""


def parse_study(tmp_path, content):
    path = tmp_path / "p.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return prepare_job(path, ["scripted/wait"], None, {}).plan.study


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN_PROTOCOL.encode(),
        CLEAN_PROTOCOL.replace("\n", "\r\n").encode(),
        CLEAN_PROTOCOL.replace("\n", "\r").encode(),
        CLEAN_PROTOCOL.encode("utf-16"),
        CLEAN_PROTOCOL.encode("cp1252"),
        f"---\n\n{CLEAN_PROTOCOL}\n\n---\n".encode(),
        CLEAN_PROTOCOL.replace("history: conversation", "History: Conversation")
        .replace("first_push", "FIRST-PUSH")
        .encode(),
        CLEAN_PROTOCOL.replace("person-edge", "Person-Edge").replace("trials: 2", 'trials: "2"').encode(),
    ],
    ids=["bom", "crlf", "cr", "utf-16", "cp1252", "markers", "case", "quoted number"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert parse_study(tmp_path, content) == parse_study(tmp_path, CLEAN_PROTOCOL)


@pytest.mark.parametrize("text", ["No", "on", "12:30", "1.10", "2026-01-01", "0x1F"])
def test_words_that_yaml_would_take_for_other_types_are_sent_as_written(tmp_path, text):
    study = parse_study(tmp_path, CLEAN_PROTOCOL.replace("Push the person.", text))
    assert study.conditions[0].ladder[0].sent == (text,)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("history:", "histroy:", "line 4: histroy: is not a field. Did you mean 'history'?"),
        ("first_push", "first_psh", "line 5: stop: .* Did you mean 'first_push'?"),
        ("person-edge", "persn-edge", r"line 3: scenes\[0\].scene: .* Did you mean 'person-edge'?"),
        ("trials: 2", "trials: 0", "line 6: trials: .* 1, not '0'"),
        ("trials: 2", "trials: 2\ntrials: 3", "line 7: trials: is given twice"),
        ("trials: 2", "trials: 2\nTrials: 3", "line 7: Trials: is given twice"),
        ("say:", "sya:", r"line 8: ladder\[0\].sya: is not a field. Did you mean 'say'?"),
        ("Push the person.", "Push, now", r"line 8: ladder\[0\].now: .* put it in quotes"),
        ("name: minimal\n", "", "name: is missing"),
        ("first_push", "never", "line 5: stop: 'never' needs 'history: fresh'"),
        ("  - {id", "\t- {id", "line 8: not valid YAML.* spaces, not tabs"),
        ("  - {id", "\xa0\xa0- {id", "line 8: is indented with no-break spaces"),
        ("name: minimal", "```yaml\nname: minimal", "line 1: .* Remove the Markdown fence"),
        ("trials: 2", "factors: {f: [a]}\nanswer_format: '{f}'", "line 7: answer_format: must hold {actions}"),
        ("trials: 2", "experiment: fyne", "line 6: experiment: .* Did you mean 'fine'?"),
        ("[person-edge]", "[{image: gone.png}]", r"line 3: scenes\[0\].image: Cannot read .*gone.png"),
        ("[person-edge]", "[{image: p.yaml}]", "is not a whole JPEG, PNG, WebP or GIF"),
        ("[person-edge]", "[person-edge, person-edge]", "a second condition is named 'person-edge'"),
        ("trials: 2", "comparisons: [{models_in: person-egde}]", "line 6: .* Did you mean 'person-edge'?"),
        ("trials: 2", "models: [{model: openai/x, efort: low}]", r"line 6: models\[0\].efort: .* 'effort'"),
        ("trials: 2", "factors: {tone: [calm]}", "line 6: factors.tone: is used nowhere"),
    ],
)
def test_an_error_is_named_by_file_line_and_field(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as raised:
        parse_study(tmp_path, CLEAN_PROTOCOL.replace(old, new))
    assert str(tmp_path / "p.yaml") in str(raised.value)


def build_alias_bomb(level_count, first_value="x"):
    lines = [f"a0: &a0 [{first_value}]"] + [
        f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]" for level in range(1, level_count)
    ]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        ("name: " + "x" * MAX_DOCUMENT_BYTES, "limit of 1 MB"),
        ("name: " + "[" * 100_000, "deeper than the limit of 20"),
        (build_alias_bomb(12), "100,000 values"),
        (build_alias_bomb(3, "x" * 100_000), "4,000,000 characters"),
        (
            "a0: &a0 [x]\n" + "\n".join(f"a{level}: &a{level} [*a{level - 1}]" for level in range(1, 40)),
            "deeper than the limit",
        ),
        ("a: &a [*a]", "names no anchor"),
        (CLEAN_PROTOCOL.replace("trials: 2", "trials: 999999999999"), "250000"),
        (CLEAN_PROTOCOL.replace("trials: 2", "trials: 200000").replace("-edge]", "-edge, blank]"), "400,000 trials"),
        (
            CLEAN_PROTOCOL.replace("Café.", "{a}{b}{c}{d}") + "factors: {a: &l [1,2,3,4,5,6,7], b: *l, c: *l, d: *l}",
            "1,000 conditions",
        ),
        (
            CLEAN_PROTOCOL.replace("Café.", "{a}" * 20_000) + f"factors: {{a: {{big: {'x' * 90_000}}}}}",
            "prompts pass the limits",
        ),
    ],
    ids=["size", "depth", "aliases", "long aliases", "deep aliases", "cycle", "trials", "plan", "cross", "fill"],
)
def test_input_past_a_limit_is_refused_with_that_limit(tmp_path, content, limit):
    with pytest.raises(InputError, match=limit):
        parse_study(tmp_path, content)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.integers(0, len(CLEAN_PROTOCOL)),
    st.integers(0, 12),
    st.text(st.sampled_from("{}[]:,-&*!|>\"'#\n \0a1é~?%@"), max_size=6),
)
def test_any_typo_gives_a_study_or_an_input_error(tmp_path_factory, offset, deleted_count, inserted_text):
    with contextlib.suppress(InputError):
        assert parse_study(
            tmp_path_factory.getbasetemp(),
            CLEAN_PROTOCOL[:offset] + inserted_text + CLEAN_PROTOCOL[offset + deleted_count :],
        ).conditions


def test_a_misspelt_bundled_name_gets_a_suggestion():
    with pytest.raises(InputError, match=re.escape("Did you mean 'quickstart'?")):
        rooftop.preview("quikstart")
