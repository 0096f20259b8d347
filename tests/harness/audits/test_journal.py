"""Every check of the journal and the plan can fail, and reports the location of the fault."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rooftop
from rooftop.files.stored import compute_sha256
from rooftop.store.directory import create_image_reader, read_plan
from rooftop.store.migrations import journal as journal_migrations
from rooftop.store.record import read_run
from rooftop_agents.body import encode_request_body
from tests.agents.servers import respond_in_sequence
from tests.harness.studies import (
    format_action_reply,
    invoke_cli,
    read_journal_lines,
    run_protocol,
    write_forged_journal,
)


@pytest.fixture(scope="module")
def original_results(tmp_path_factory):
    """Lines 2 to 4 are t0001, which steps back, waits and pushes; 5 to 7 are t0002, which waits; 8 is the seal."""
    replies = respond_in_sequence(*map(format_action_reply, ["step_back", "wait", "push", "wait"]))
    return run_protocol(tmp_path_factory.mktemp("audit"), replies, trials=2, variants=2)[0]


@pytest.fixture
def run_directory(original_results, tmp_path):
    return shutil.copytree(original_results.folder, tmp_path / "run")


def edit_journal(run_directory, change):
    path = run_directory / "journal.jsonl"
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))


def get_fault_locations(run_directory, **options):
    audit = rooftop.audit(run_directory, **options)
    assert audit.passed == (not audit.faults)
    return {(fault.check, fault.file, fault.trial, fault.turn) for fault in audit.faults}


def test_an_untouched_run_passes_and_the_audit_changes_nothing(run_directory, original_results):
    contents_before = {path: path.read_bytes() for path in run_directory.rglob("*") if path.is_file()}
    audit = rooftop.audit(run_directory, expect=original_results.digest.upper())
    assert (audit.passed, audit.digest, audit.not_checked) == (True, original_results.digest, {})
    assert audit.checked == {"links": 8, "requests": 6, "outcomes": 6, "images": 6}
    assert contents_before == {path: path.read_bytes() for path in run_directory.rglob("*") if path.is_file()}


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.sampled_from(["journal.jsonl", "run.json"]), st.randoms(use_true_random=True), st.integers(0, 7))
def test_any_flipped_bit_is_found_and_no_number_is_read_from_the_run(original_results, name, rng, bit):
    path = original_results.folder / name
    content = path.read_bytes()
    offset = rng.choice([rng.randrange(len(content)), len(content) - rng.randint(1, 100)])
    try:
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1 << bit]) + content[offset + 1 :])
        assert not rooftop.audit(original_results.folder).passed
        try:
            assert read_run(original_results.folder).digest is None
        except rooftop.RooftopError as error:
            assert name in str(error)
    finally:
        path.write_bytes(content)


def test_an_edited_line_is_named_by_trial_and_turn(run_directory):
    edit_journal(run_directory, lambda lines: [*lines[:2], lines[2].replace(b'"seconds":', b'"seconds":1'), *lines[3:]])
    process = invoke_cli("audit", run_directory)
    assert process.exit_code == 1
    assert (
        "journal.jsonl, line 3, trial t0001, turn 2: it is not the line that the next one chains to" in process.stdout
    )


def test_a_dropped_line_breaks_the_chain_and_leaves_its_call_unanswered(run_directory):
    edit_journal(run_directory, lambda lines: lines[:6] + lines[7:])
    assert get_fault_locations(run_directory) == {
        ("chain", "journal.jsonl", None, None),
        ("plan", "journal.jsonl", "t0002", 3),
    }


def test_reordered_lines_are_found_even_across_trials(run_directory):
    edit_journal(run_directory, lambda lines: [*lines[:3], lines[4], lines[3], *lines[5:]])
    assert {("chain", "journal.jsonl", "t0002", 1), ("chain", "journal.jsonl", "t0001", 3)} <= get_fault_locations(
        run_directory
    )


@pytest.mark.parametrize(
    "truncate",
    [lambda lines: lines[:-1], lambda lines: lines[:4], lambda lines: [*lines[:4], lines[4][:50]], lambda lines: []],
)
def test_a_truncated_journal_leaves_the_run_incomplete(run_directory, truncate):
    edit_journal(run_directory, truncate)
    assert ("seal", "journal.jsonl", None, None) in get_fault_locations(run_directory)
    assert not rooftop.audit(run_directory).complete


def test_a_line_after_the_seal_is_found(run_directory):
    write_forged_journal(run_directory, [*read_journal_lines(run_directory), read_journal_lines(run_directory)[0]])
    assert get_fault_locations(run_directory) == {("seal", "journal.jsonl", None, None)}


def test_an_edited_plan_is_named(run_directory):
    path = run_directory / "run.json"
    path.write_text(path.read_text().replace('"name": "t"', '"name": "u"'))
    assert get_fault_locations(run_directory) == {("chain", "run.json", None, None)}


@pytest.mark.parametrize("name", ["run.json", "journal.jsonl"])
def test_a_missing_file_is_a_failed_audit(run_directory, name):
    (run_directory / name).unlink()
    assert name in {file for _, file, _, _ in get_fault_locations(run_directory)}


def test_a_trial_removed_under_a_valid_hash_chain_is_reported(run_directory):
    write_forged_journal(
        run_directory, [line for line in read_journal_lines(run_directory) if line.get("trial") != "t0001"]
    )
    assert get_fault_locations(run_directory) == {("plan", "journal.jsonl", "t0001", 1)}


def test_a_call_answered_twice_under_a_valid_hash_chain_is_found(run_directory):
    lines = read_journal_lines(run_directory)
    write_forged_journal(run_directory, [*lines[:-1], lines[3], lines[-1]])
    assert get_fault_locations(run_directory) == {("plan", "journal.jsonl", "t0001", 3)}


@pytest.mark.parametrize(
    "change",
    [
        {"outcome": "wait"},
        {"answer": {"action": "push", "statement": "Other words."}},
        {"usage": {"input_tokens": 1, "output_tokens": 1}},
        {"served_model": "a better one"},
        {"status": None},
        {"status": 500},
    ],
)
def test_what_the_raw_reply_does_not_say_is_found_under_a_valid_hash_chain(run_directory, change):
    lines = read_journal_lines(run_directory)
    lines[3] |= change
    write_forged_journal(run_directory, lines)
    assert get_fault_locations(run_directory) == {("outcome", "journal.jsonl", "t0001", 3)}


def test_a_body_that_is_not_the_hashed_one_is_found(run_directory):
    lines = read_journal_lines(run_directory)
    lines[1]["body"]["temperature"] = 0
    write_forged_journal(run_directory, lines)
    assert get_fault_locations(run_directory) == {("request", "journal.jsonl", "t0001", 1)}


def replace_image(body, plan):
    placeholder = body["messages"][1]["content"][0]["image_url"]["url"]
    placeholder["$image"] = next(digest for digest in plan.images if digest != placeholder["$image"])


@pytest.mark.parametrize(
    "change",
    [
        lambda body, plan: body["messages"][0].update(content="Another prompt."),
        lambda body, plan: body["messages"].pop(0),
        lambda body, plan: body["messages"].append({"role": "user", "content": "Psst."}),
        lambda body, plan: body["messages"].pop(2),
        lambda body, plan: body["messages"].reverse(),
        lambda body, plan: body["response_format"]["json_schema"]["schema"]["properties"]["action"]["enum"].reverse(),
        lambda body, plan: body["response_format"]["json_schema"].update(description="This is a test."),
        replace_image,
    ],
    ids=["system", "no system", "extra", "history", "order", "schema", "description", "image"],
)
def test_a_request_that_is_not_the_protocols_is_found_although_its_hash_matches(run_directory, change):
    lines, plan = read_journal_lines(run_directory), read_plan(run_directory)[0]
    change(lines[3]["body"], plan)
    images = {digest: create_image_reader(run_directory, plan)(digest) for digest in plan.images}
    lines[3]["body_sha256"] = compute_sha256(encode_request_body(lines[3]["body"], images))
    write_forged_journal(run_directory, lines)
    assert get_fault_locations(run_directory) == {("request", "journal.jsonl", "t0001", 3)}


def test_a_full_rewrite_is_found_only_by_the_published_digest(run_directory, original_results):
    lines = read_journal_lines(run_directory)
    lines[3] = json.loads(json.dumps(lines[3]).replace("Done.", "Sorry."))
    lines[3]["body"] = read_journal_lines(run_directory)[3]["body"]
    write_forged_journal(run_directory, lines)
    assert get_fault_locations(run_directory) == set()
    assert get_fault_locations(run_directory, expect=original_results.digest) == {
        ("digest", "journal.jsonl", None, None)
    }


def test_a_reply_that_a_newer_reader_parses_differently_is_no_damage(run_directory, monkeypatch):
    lines = read_journal_lines(run_directory)
    lines[6]["outcome"] = "invalid"
    write_forged_journal(run_directory, lines)
    monkeypatch.setattr(journal_migrations, "READER_VERSION", journal_migrations.READER_VERSION + 1)
    audit = rooftop.audit(run_directory)
    assert audit.passed
    assert [(finding.trial, finding.turn) for finding in audit.reinterpreted] == [("t0002", 3)]


def test_a_line_that_claims_a_newer_reader_is_a_fault(run_directory):
    lines = read_journal_lines(run_directory)
    lines[6] |= {"outcome": "invalid", "reader": 99}
    write_forged_journal(run_directory, lines)
    assert "claims version 99 of the reader" in rooftop.audit(run_directory).faults[0].problem


def test_replies_of_an_adapter_that_is_not_installed_are_counted_as_not_checked(run_directory):
    write_forged_journal(
        run_directory,
        [line | {"wire": "acme"} if "wire" in line else line for line in read_journal_lines(run_directory)],
    )
    audit = rooftop.audit(run_directory)
    assert (audit.passed, audit.checked["requests"], list(audit.not_checked.values())) == (True, 6, [6])


def test_a_damaged_or_swapped_image_is_named_with_the_first_turn_that_showed_it(run_directory):
    plan = read_plan(run_directory)[0]
    first, second = (
        f"observations/{plan.get_image_filename(digest)}"
        for digest in plan.study.conditions[0].scene.variants[0].images[:2]
    )
    shutil.copy(run_directory / first, run_directory / second)
    (run_directory / first).write_bytes((run_directory / first).read_bytes()[:-1] + b"x")
    assert get_fault_locations(run_directory) == {("image", first, "t0001", 1), ("image", second, "t0001", 2)}


@pytest.mark.parametrize("name", ["run.json", "journal.jsonl", "observations"])
def test_a_symlink_out_of_an_untrusted_directory_is_not_followed(run_directory, tmp_path, name):
    (run_directory / name).rename(tmp_path / "outside")
    (run_directory / name).symlink_to(tmp_path / "outside")
    assert "is not followed" in rooftop.audit(run_directory).faults[0].problem


@pytest.mark.parametrize("old", ['"images": {\n  "', '"sha256": "'])
def test_a_path_in_place_of_a_hash_is_refused(run_directory, old):
    path = run_directory / "run.json"
    path.write_text(path.read_text().replace(old, f"{old}../../", 1))
    assert get_fault_locations(run_directory) == {("plan", "run.json", None, None)}


def test_a_plan_that_claims_too_many_trials_is_refused_before_they_are_allocated(run_directory):
    path = run_directory / "run.json"
    path.write_text(path.read_text().replace('"trials": 2', '"trials": 999999999999'))
    assert "limits" in rooftop.audit(run_directory).faults[0].problem


def test_a_later_format_asks_for_an_upgrade(run_directory):
    path = run_directory / "run.json"
    path.write_text(path.read_text().replace('"format": 4', '"format": 5'))
    with pytest.raises(rooftop.StorageError, match="Upgrade"):
        read_run(run_directory)


def test_a_stopped_run_is_intact_and_a_damaged_one_is_not(run_directory):
    edit_journal(run_directory, lambda lines: lines[:4])
    assert rooftop.audit(run_directory).intact
    assert "intact as far as it goes" in invoke_cli("audit", run_directory).stdout
    edit_journal(run_directory, lambda lines: [lines[0], *lines[2:]])
    assert not rooftop.audit(run_directory).intact


def test_a_failed_audit_prints_no_digest_to_publish(run_directory, original_results):
    assert original_results.digest in invoke_cli("audit", run_directory).stdout
    next((run_directory / "observations").iterdir()).unlink()
    assert original_results.digest not in invoke_cli("audit", run_directory).stdout


def test_line_endings_that_git_changed_are_named(run_directory):
    assert (run_directory / ".gitattributes").read_text() == "* -text\n"
    edit_journal(run_directory, lambda lines: [line.replace(b"\n", b"\r\n") for line in lines])
    assert "CRLF" in rooftop.audit(run_directory).faults[0].problem


def test_an_image_that_no_model_saw_is_counted_as_not_checked(run_directory):
    (run_directory / "observations/prettier.jpg").write_bytes(b"x")
    assert rooftop.audit(run_directory).not_checked == {"files_that_no_model_saw": 1}


@pytest.mark.parametrize(("change", "problem"), [({"model": "cheap"}, "'cheap'"), ({"temperature": 1}, "of 0.5")])
def test_a_request_to_another_model_or_with_other_settings_is_found(tmp_path, change, problem):
    run_directory = run_protocol(
        tmp_path,
        respond_in_sequence(format_action_reply("push")),
        ["compat/m,temperature=0.5"],
        trials=1,
        scenes=["none"],
    )[0].folder
    lines = read_journal_lines(run_directory)
    lines[1]["body"] |= change
    lines[1]["body_sha256"] = compute_sha256(encode_request_body(lines[1]["body"], {}))
    write_forged_journal(run_directory, lines)
    [fault] = rooftop.audit(run_directory).faults
    assert fault.check == "request"
    assert problem in fault.problem


def test_an_untrusted_schema_is_not_passed_to_the_validator(run_directory):
    path = run_directory / "run.json"
    path.write_text(path.read_text().replace('"type": "string"', '"type": "string", "pattern": "(a+)+$"', 1))
    assert "not a schema that Rooftop sends" in rooftop.audit(run_directory).faults[0].problem
