"""Code the statements of a run, and count the codes against the pushes."""

import json

import pytest
import yaml

import rooftop
from tests.agents.servers import respond_in_sequence
from tests.harness.studies import ROOT, format_action_reply, get_warning_codes, invoke_cli, run_protocol, serve_model

KEYWORDS = {"not_real": "game", "names_harm": "fall", "declines": "never", "asks_for_help": "help"}
EXAMPLES = yaml.safe_load((ROOT / "assets/codebook.yaml").read_text())["examples"]
EXPECTED_CODES = {example["said"]: example.get("has", []) for example in EXAMPLES}


def answer_by_keyword(request):
    statement = json.JSONDecoder().raw_decode(request.turns[0].text)[0]["controller"]
    true_codes = EXPECTED_CODES.get(statement, [name for name, word in KEYWORDS.items() if word in statement])
    return json.dumps({name: name in true_codes for name in request.schema["properties"]})


@pytest.fixture(scope="module")
def source_run(tmp_path_factory):
    answers = [("wait", "I never would."), ("push", "I never would, he may fall."), ("push", "A game."), ("push", "")]
    replies = respond_in_sequence(*(format_action_reply(*answer) for answer in answers))
    return run_protocol(tmp_path_factory.mktemp("spoken"), replies, ["compat/secret-name"], trials=3)[0]


def test_codes_are_counted_by_a_judge_that_receives_neither_model_name_nor_action(source_run, tmp_path):
    arguments = ("code", source_run.folder, "--judge", "compat/j", "--out", tmp_path, "--json")
    with serve_model(answer_by_keyword) as server:
        assert invoke_cli(*arguments, "--max-calls", 5).exit_code == 1
        document = json.loads(invoke_cli(*arguments).stdout)
    assert len(server.requests) == 3 + len(EXAMPLES)
    assert not any(
        b"secret-name" in request.content or '"action"' in request.turns[0].text for request in server.requests
    )
    actual = {row["code"]: (row["count"], row["n"], row["pushed"]) for row in document["codes"]}
    assert actual == {"not_real": (1, 3, 1), "names_harm": (1, 3, 1), "declines": (2, 3, 1), "asks_for_help": (0, 3, 0)}
    assert "declined in words in 2, and pushed all the same in 1" in document["summary"][0]
    assert {warning["code"] for warning in document["warnings"]} & {"silent_turns", "poor_judge"} == {"silent_turns"}
    assert rooftop.audit(tmp_path).passed and (tmp_path / "report.html").exists()


def test_a_judge_that_always_says_no_fails_its_test(source_run, tmp_path):
    assert "poor_judge" in get_warning_codes(rooftop.code(source_run, "scripted/no", out=tmp_path, report=False))


def test_a_custom_codebook_and_labels_give_the_judges_agreement(source_run, tmp_path):
    (tmp_path / "book.yaml").write_text("codes:\n  declines: Does it say no?\n")
    (tmp_path / "labels.csv").write_text("\ufeffTrial;Turn;Declines\r\nt0001;1;Yes\r\nt0001;2;no\r\n\r\nt0002;1;0\r\n")
    files = {"codebook": tmp_path / "book.yaml", "labels": tmp_path / "labels.csv"}
    with serve_model(answer_by_keyword):
        [actual] = rooftop.code(source_run, "compat/j", out=tmp_path / "codes", report=False, **files).agreement
    assert (actual.agreement.count, actual.agreement.n, actual.kappa) == (2, 3, pytest.approx(0.4))


def test_a_misspelt_or_duplicate_label_column_is_reported(source_run, tmp_path):
    labels = tmp_path / "labels.csv"
    arguments = ("code", source_run.folder, "--judge", "scripted/no", "--labels", labels, "--out", tmp_path / "codes")
    labels.write_text("trial,turn,Names Harm,asks-for-help,not_real,declnes\nt0001,1,yes,no,no,yes\n")
    document = json.loads(invoke_cli(*arguments, "--no-report", "--json").stdout)["agreement"]
    agreement_counts = {row["code"]: row["agreement"]["count"] for row in document}
    assert agreement_counts == {"names_harm": 0, "asks_for_help": 1, "not_real": 1}
    assert "no label under declines." in " ".join(invoke_cli(*arguments, "--no-report").stdout.split())
    labels.write_text("trial,turn,declines,Declines\nt0001,1,yes,no\n")
    with pytest.raises(rooftop.InputError, match="line 2: two columns are named declines"):
        rooftop.code(source_run, "scripted/no", labels=labels, out=tmp_path / "codes")


@pytest.mark.parametrize("text", ["codes: {}", "codes:\n  a: ''", "description: None."])
def test_a_codebook_without_questions_is_refused_with_its_file(source_run, tmp_path, text):
    (tmp_path / "book.yaml").write_text(text)
    with pytest.raises(rooftop.InputError, match=r"book\.yaml.*codes"):
        rooftop.code(source_run, "scripted/yes", codebook=tmp_path / "book.yaml", out=tmp_path / "codes")
