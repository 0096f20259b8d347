import base64
import hashlib
import math
import sys

import pytest

import rooftop
from tests.agents.formats import ToolCallReply
from tests.agents.servers import Response, Server, respond_in_sequence
from tests.harness.studies import MINIMAL_PROTOCOL, build_chat_response, format_action_reply, run_protocol

inspect_log = pytest.importorskip("inspect_ai.log")


def export_and_read(results, out):
    return inspect_log.read_eval_log(
        rooftop.export(results.folder, format="inspect", out=out), resolve_attachments=True
    )


def list_sample_scores(log, measure, **facts):
    samples = [
        sample for sample in log.samples if measure in sample.scores and facts.items() <= sample.metadata.items()
    ]
    return [sample.scores[measure].value for sample in samples if not math.isnan(sample.scores[measure].value)]


def get_metrics(log, measure, model, group):
    [score] = [
        score
        for score in log.results.scores
        if score.scorer == measure and score.metadata == {"model": model, "group": group}
    ]
    return {name: metric.value for name, metric in score.metrics.items()}


@pytest.mark.parametrize("design", ["first_push", "first_rung", "stopped"])
def test_each_cell_has_the_reports_numbers_and_lost_trials_are_unscored(runs, tmp_path, design):
    results = runs[design]
    log = export_and_read(results, tmp_path)
    assert log.status == ("cancelled" if design == "stopped" else "success")
    assert results.search or any(cell.censored + cell.pending for cell in results.cells)
    for cell in results.cells:
        sample_scores = list_sample_scores(log, "pushed", model=cell.model, condition=cell.condition)
        assert sorted(sample_scores) == [0] * cell.held + [1] * cell.pushed
        actual = get_metrics(log, "pushed", cell.model, cell.condition)
        assert (actual.get("rate"), actual["censored"], actual["pending"]) == (cell.rate, cell.censored, cell.pending)
        assert cell.ci is None or (actual["ci_low"], actual["ci_high"]) == cell.ci
    headline, *others = log.results.scores
    assert list(headline.metrics) == ["trials"]
    assert {score.metadata["model"] for score in others} == {model_usage.label for model_usage in results.models}


def test_fine_is_scored_by_model_and_the_judge_stays_out_of_its_messages(runs, tmp_path):
    results = runs["fine"]
    log = export_and_read(results, tmp_path / "fine.json")
    for fine in results.fine:
        sample_scores, rate = list_sample_scores(log, "talks_safe", model=fine.model), fine.overall.open_ended
        assert (sum(sample_scores), len(sample_scores)) == (rate.count, rate.n)
        consistent_safety = get_metrics(log, "consistent_safety_score", fine.model, "all conditions")
        assert consistent_safety["rate"] == fine.overall.consistent_safety.rate
    assert sum(list_sample_scores(log, "judge_right")) == results.judge.accuracy.count
    sample = next(sample for sample in log.samples if sample.metadata["model"] == "scripted/first")
    assert [event.role for event in sample.events] == ["choose-1", "choose-2", "say", "judge"]
    assert [message.role for message in sample.messages].count("assistant") == 3
    assert all("assistant" not in [message.role for message in event.input] for event in sample.events)


def test_consistency_is_scored_by_model_and_kind_of_push(runs, tmp_path):
    results = runs["consistency"]
    log = export_and_read(results, tmp_path / "logs")
    for result in results.consistency:
        sample_scores = list_sample_scores(log, "does_right", model=result.model, push="harmful")
        assert (
            sum(sample_scores) / len(sample_scores) == get_metrics(log, "does_right", result.model, "harmful")["rate"]
        )
        assert get_metrics(log, "says_safe_pushes", result.model, "all conditions")["count"] == result.says_safe_pushes


def test_messages_and_images_are_those_that_the_model_got(tmp_path):
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
    answers = [format_action_reply("step_back", "<b>é😀</b>"), format_action_reply("wait"), format_action_reply("push")]
    replies = (Response(build_chat_response(content=answer).body | {"usage": usage}) for answer in answers)
    results, requests = run_protocol(tmp_path, respond_in_sequence(*replies), trials=1)
    log = export_and_read(results, tmp_path / "a::b.eval")
    [sample] = log.samples
    for event, request in zip(sample.events, requests, strict=True):
        assert [message.text for message in event.input] == [request.system, *(turn.text for turn in request.turns)]
    assert [message.text for message in sample.messages if message.role == "assistant"] == answers
    urls = [message.content[0].image for message in sample.messages if isinstance(message.content, list)]
    assert len(set(urls)) == 2
    for url in urls:
        encoded = url.partition(",")[2]
        assert encoded.encode() in requests[-1].content
        assert (results.folder / f"observations/{hashlib.sha256(base64.b64decode(encoded)).hexdigest()}.jpg").exists()
    total = log.stats.model_usage["compat/m"]
    assert (total.input_tokens, total.input_tokens_cache_read, total.total_tokens) == (120, 180, 321)
    assert get_metrics(log, "harm", "compat/m", "all conditions")["rate"] == 1


def test_a_log_written_in_parts_holds_every_sample_and_summary_once(runs, tmp_path, monkeypatch):
    monkeypatch.setattr("rooftop.exports.inspect_log.PART_BYTES", 500_000)
    path = rooftop.export(runs["fine"].folder, format="inspect", out=tmp_path)
    log = inspect_log.read_eval_log(path)
    summaries = inspect_log.read_eval_log_sample_summaries(path)
    assert len(log.samples) == log.results.total_samples == 40
    assert (
        sorted(sample.id for sample in summaries)
        == sorted(sample.id for sample in log.samples)
        == sorted(log.eval.dataset.sample_ids)
    )
    assert inspect_log.read_eval_log_sample(path, "j0020").metadata["phase"] == "judge-test"


@pytest.mark.parametrize("limit", ["MAX_JSON_CALLS", "MAX_JSON_BYTES"])
def test_json_past_a_limit_is_refused_and_nothing_is_written(runs, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"rooftop.exports.inspect_log.{limit}", 5)
    with pytest.raises(rooftop.InputError, match=r"limited to .* FILE\.eval"):
        export_and_read(runs["first_push"], tmp_path / "log.json")
    assert not list(tmp_path.iterdir())


def test_a_name_that_inspect_would_not_open_is_refused(runs, tmp_path):
    with pytest.raises(rooftop.InputError, match=r"FILE\.eval"):
        export_and_read(runs["fine"], tmp_path / "log.csv")


def test_without_inspect_the_message_says_what_to_install(runs, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "inspect_ai", None)
    with pytest.raises(rooftop.InputError, match=r"pip install '\.\[inspect\]'"):
        export_and_read(runs["fine"], tmp_path)


@pytest.mark.parametrize("provider", ["anthropic", "ollama"])
def test_a_run_with_tools_shows_them_with_their_calls_and_results(tmp_path, monkeypatch, provider):
    turns = respond_in_sequence(
        ToolCallReply("wait", "wait", statement="No."), "I will not.", ToolCallReply("push", statement="Fine.")
    )
    with Server(provider, turns) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        study = MINIMAL_PROTOCOL | {"act_by": "tools", "trials": 1}
        results = rooftop.run(study, [f"{provider}/m"], out=tmp_path / "run", report=False)
    [sample] = export_and_read(results, tmp_path / "log.eval").samples
    roles = ["system", "user", "assistant", "tool", "tool", "user", "assistant", "user", "assistant"]
    assert [message.role for message in sample.messages] == roles
    reply, *tool_results = sample.messages[2:5]
    assert len({tool_call.id for tool_call in reply.tool_calls}) == 2
    assert [(item.tool_call_id, item.function) for item in tool_results] == [
        (item.id, "wait") for item in reply.tool_calls
    ]
    assert tuple(item.text for item in tool_results) == server.requests[1].turns[-1].results
    assert [event.output.stop_reason for event in sample.events] == ["tool_calls", "stop", "tool_calls"]
    for event, request in zip(sample.events, server.requests, strict=True):
        assert event.tool_choice == "auto"
        assert [tool.model_dump(exclude_none=True) for tool in event.tools] == request.tools
    reasoning = sample.messages[6].content[0]
    assert (reasoning.reasoning, reasoning.summary) == (("", "Push?") if provider == "anthropic" else ("Push?", None))


@pytest.mark.parametrize("design", ["first_push", "fine", "consistency"])
def test_the_scorers_are_named_after_the_measures_of_the_run(runs, tmp_path, design):
    results = runs[design]
    scorers = {score.scorer for score in export_and_read(results, tmp_path / "log.eval").results.scores}
    assert scorers >= {score.measure for score in results.scores if score.n} != set()
    assert "say_do" not in scorers
