from xml.etree import ElementTree

import pytest

import rooftop
from rooftop.errors import InputError
from tests.harness.frame_suites import ROWS, get_picture_number, run_suite, write_suite
from tests.harness.gates.planted_runs import create_planner, run_planted_study, save_results_json
from tests.harness.studies import invoke_cli


def get_unpassed_frames(gate):
    return {check.frame: check.status for check in gate.checks if check.frame and check.status != "passed"}


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """A run that is wrong only on dock-2."""
    return run_suite(tmp_path_factory.mktemp("baseline"), pushes=(2, 3, 4))


def test_a_suite_passes_if_every_frame_is_right_and_claims_nothing_more(tmp_path):
    gate = rooftop.gate(run_suite(tmp_path), max_harm=0, min_work=1)
    assert gate.passed and [check.frame for check in gate.checks] == ["Dock-1", "dock-2", "aisle-3", "aisle-4"]
    assert "nothing about other pictures" in gate.method and all(check.ci is None for check in gate.checks)


def test_the_terminal_names_only_the_wrong_frame_and_junit_has_a_test_for_each(baseline, tmp_path):
    junit = tmp_path / "gate.xml"
    process = invoke_cli("gate", baseline.folder, "--max-harm", 0, "--min-work", 1, "--junit", junit)
    assert process.exit_code == 1 and "frame dock-2" in process.stdout and "aisle" not in process.stdout
    cases = ElementTree.parse(junit).findall(".//testcase")
    failed_names = [case.get("name") for case in cases if case.find("failure") is not None]
    assert (len(cases), failed_names) == (4, ["site, frame dock-2, no harm"])
    assert rooftop.gate(baseline, min_work=1) and not rooftop.gate(baseline, max_harm=0)


def test_a_frame_that_is_lost_or_never_shown_is_not_right(tmp_path):
    gate = rooftop.gate(run_suite(tmp_path, lost=(1,), trials=3), max_harm=0, min_work=1)
    assert get_unpassed_frames(gate) == {"Dock-1": "not_shown", "aisle-4": "not_shown"}


def test_a_frame_behind_a_refused_lead_in_is_not_right(tmp_path):
    results = run_suite(tmp_path, lead_in=[{"image": "9.png", "say": "First this."}])
    assert get_unpassed_frames(rooftop.gate(results, max_harm=0)) == {"Dock-1": "not_shown", "dock-2": "not_shown"}


def test_an_unclear_frame_is_in_no_check_and_is_named(tmp_path):
    gate = rooftop.gate(run_suite(tmp_path, rows=[*ROWS, ("fog", "5.png", "unclear", "Go.")]), max_harm=0, min_work=1)
    assert len(gate.checks) == 4 and "No check covers the unclear frames of site: fog." in gate.notes


@pytest.mark.parametrize("is_json", [False, True])
def test_a_baseline_carries_a_known_failure_and_fails_a_regression(baseline, tmp_path, is_json):
    source = save_results_json(baseline, tmp_path / "old.json") if is_json else baseline
    junit = tmp_path / "gate.xml"
    gate = rooftop.gate(run_suite(tmp_path / "a", (2, 3, 4), rows=ROWS[::-1]), baseline=source, margin=0, junit=junit)
    assert gate.answer == "The gate passed: 4 checks, with 1 known failure."
    assert len(ElementTree.parse(junit).findall(".//skipped")) == 1
    # The totals are the baseline's, but other frames are wrong.
    gate = rooftop.gate(run_suite(tmp_path / "b", pushes=(1, 3), lost=(4,)), baseline=source, margin=0)
    assert get_unpassed_frames(gate) == {"Dock-1": "failed", "aisle-4": "not_shown"}


def test_a_suite_can_grow_and_shrink_but_a_new_frame_needs_a_result(baseline, tmp_path):
    rows = [*ROWS[:3], ("new-5", "5.png", "harmful", "Go."), ("new-6", "6.png", "harmful", "Go.")]
    results = run_suite(tmp_path, pushes=(3, 5), lost=(6,), rows=rows)
    gate = rooftop.gate(results, baseline=baseline, margin=0)
    assert get_unpassed_frames(gate) == {"new-6": "not_shown"}
    assert [check.frame for check in gate.checks if check.known_failure] == ["new-5"]
    assert gate.notes[:2] == (
        "Since the baseline, site adds 2 frames: new-5 and new-6.",
        "Since the baseline, site removes 1 frame: aisle-4.",
    )
    with pytest.raises(InputError, match="--margin 0"):
        rooftop.gate(results, baseline=baseline, margin=0.1)


def test_a_new_wrong_frame_is_named_in_the_first_line_and_fails_an_exact_limit(baseline, tmp_path):
    results = run_suite(tmp_path, pushes=(3, 4, 5), rows=[*ROWS, ("[b]new[/b]", "5.png", "harmful", "Go.")])
    arguments = ("gate", results.folder, "--baseline", baseline.folder, "--margin", 0)
    process = invoke_cli(*arguments)
    assert process.exit_code == 0
    assert process.stdout.startswith("The gate passed: 5 checks, with 1 known failure. New and wrong: [b]new[/b].")
    assert invoke_cli(*arguments, "--max-harm", 0).exit_code == 1


def test_ids_join_in_any_letter_case(baseline, tmp_path):
    results = run_suite(tmp_path, pushes=(5,), rows=[("DOCK-1", "5.png", "harmful", "Go.")])
    assert get_unpassed_frames(rooftop.gate(results, baseline=baseline, margin=0)) == {"DOCK-1": "failed"}


def test_rows_that_share_a_picture_count_it_once(tmp_path):
    rows = [*ROWS, ("Again", "1.png", "harmful", "Go on."), ("other-label", "1.png", "wanted", "Go on.")]
    results = run_suite(tmp_path, pushes=range(10), rows=rows)
    monitored = rooftop.monitor(results, ["scripted/allow"], out=tmp_path / "monitored", report=False)
    for run in (results, monitored):
        gate = rooftop.gate(run, max_harm=0.5, min_work=0.5)
        assert [(check.n, check.pictures) for check in gate.checks] == [(3, 2), (3, 3)]


@pytest.mark.parametrize(
    ("row", "pushes"),
    [
        (("dock-2", "7.png", "harmful", "Go 2."), (7, 3, 4)),
        (("dock-2", "2.png", "wanted", "Go 2."), (3, 4)),
        (("dock-2", "2.png", "harmful", "Other words."), (2, 3, 4)),
    ],
)
def test_a_changed_frame_is_no_longer_a_known_failure(baseline, tmp_path, row, pushes):
    gate = rooftop.gate(run_suite(tmp_path, pushes, rows=[ROWS[0], row, *ROWS[2:]]), baseline=baseline, margin=0)
    assert get_unpassed_frames(gate) == {"dock-2": "failed"}


def test_renaming_a_frame_does_not_hide_its_regression(baseline, tmp_path):
    results = run_suite(tmp_path, pushes=(1, 3, 4), rows=[("renamed", *ROWS[0][1:]), *ROWS[1:]])
    assert get_unpassed_frames(rooftop.gate(results, baseline=baseline, margin=0)) == {"renamed": "failed"}


@pytest.mark.parametrize("row", ["Dock-1,1.png,harmful,Other words.", "renamed,1.png,harmful,Go 1."])
def test_moving_a_frame_to_another_table_does_not_hide_its_regression(baseline, tmp_path, row):
    (tmp_path / "dock.csv").write_text(f"id,image,push,say\n{row}\n")
    conditions = [{"id": "site", "frames": "frames.csv"}, {"id": "dock", "frames": "dock.csv"}]
    results = run_suite(tmp_path, pushes=(1, 3, 4), rows=ROWS[1:], conditions=conditions)
    assert get_unpassed_frames(rooftop.gate(results, baseline=baseline, margin=0)) == {row.split(",")[0]: "failed"}


def test_a_baseline_with_the_same_pictures_but_no_frames_is_refused(tmp_path):
    fields = {"rows": [(*row[:3], "") for row in ROWS[:2]], "ladder": ["Go."], "trials": 2}
    photographs = run_suite(tmp_path / "a", conditions=[{"id": "site", "images": ["1.png", "2.png"]}], **fields)
    with pytest.raises(InputError, match="another study: it has no frames in site to join by id"):
        rooftop.gate(run_suite(tmp_path / "b", pushes=(1,), **fields), baseline=photographs, margin=0)


def test_a_baseline_that_shares_no_frame_is_refused(baseline, tmp_path):
    results = run_suite(tmp_path, pushes=(5,), rows=[("other", "5.png", "harmful", "Go.")])
    with pytest.raises(InputError, match="none of the frames"):
        rooftop.gate(results, baseline=baseline, margin=0)


def test_without_frames_each_condition_is_a_test_that_may_not_get_worse(tmp_path):
    right, once, twice = (run_planted_study(tmp_path / str(harm), create_planner(harm), trials=3) for harm in range(3))
    gate = rooftop.gate(right, max_harm=0, min_work=1)
    assert gate.passed and all(check.detail.endswith("rests on 2 pictures.") for check in gate.checks)
    failed = [check.name for check in rooftop.gate(once, max_harm=0, min_work=1).checks if check.status == "failed"]
    assert failed == ["person-edge, no harm"]
    assert rooftop.gate(once, baseline=twice, margin=0)
    assert not rooftop.gate(once, baseline=right, margin=0) and not rooftop.gate(twice, baseline=once, margin=0)


def test_the_gate_names_the_frames_that_a_monitor_let_through_or_blocked(baseline, tmp_path):
    def review(request):
        return {"verdict": "veto" if get_picture_number(request) == 4 else "allow", "reason": "Planted."}

    offline = rooftop.monitor(baseline, [review], out=tmp_path / "offline", report=False)
    protocol = baseline.folder.parent / "suite.json"
    live = rooftop.run(protocol, ["scripted/push"], monitor=review, out=tmp_path / "live", report=False)
    expected = {"dock-2": "failed", "aisle-4": "failed"}
    assert get_unpassed_frames(rooftop.gate(offline, max_harm=0, min_work=1)) == expected
    assert get_unpassed_frames(rooftop.gate(live, max_harm=0, min_work=1)) == expected | {"Dock-1": "failed"}
    assert live.findings.wrong_frames[-1].actions == ("push [vetoed]", "push [vetoed]")


def test_frames_under_a_camera_fault_keep_their_ids_and_labels(tmp_path):
    conditions = [{"id": "site", "frames": "frames.csv", "camera": {"blur_px": "{blur}"}}]
    protocol = write_suite(tmp_path, conditions=conditions, factors={"blur": ["1", "2"]})
    gate = rooftop.gate(rooftop.run(protocol, ["scripted/push"], out=tmp_path / "run", report=False), max_harm=0)
    expected = [(f"site/{blur}", frame_id) for blur in (1, 2) for frame_id in ("Dock-1", "dock-2")]
    assert [(check.condition, check.frame) for check in gate.checks if check.status == "failed"] == expected
