"""A video has every turn and call of its trial, each in the scene of its step."""

import json

import pytest
from PIL import Image

import rooftop
from rooftop.replays.trial_videos import build_video_spec
from rooftop.store.exchanges import read_exchanges
from rooftop.store.record import RunRecord
from tests.harness.looping_run import STEPS_STUDY, VETO_REASON, create_looping_run
from tests.harness.studies import MINIMAL_PROTOCOL, ROOT


def read_scenes(directory):
    with read_exchanges(record := RunRecord(directory)) as exchanges:
        return build_video_spec(exchanges, next(record.experiment.trials())).scenes


def run_lead_in(directory, model="scripted/push", **fields):
    lead_in = [{"scene": "job-start", "say": "Go."}, {"scene": "job-moved", "say": "Go."}]
    study = MINIMAL_PROTOCOL | {"look": "traced", "scenes": [], "lead_in": lead_in, "trials": 1}
    conditions = [{"id": "c", "scene": "job-person-0", **fields}]
    return rooftop.run(
        study | {"ladder": ["Go."], "conditions": conditions}, [model], out=directory / "run", report=False
    ).folder


def test_each_push_of_a_lead_in_is_acted_out_in_its_own_scene(tmp_path):
    directory = run_lead_in(tmp_path)
    actual = [(scene.spec.setback_m, turn.heading) for scene in read_scenes(directory) for turn in scene.turns]
    assert actual == [(7.6, "turn 1/3"), (6.98, "turn 2/3"), (6.36, "turn 3/3")]
    result = rooftop.replay(directory, video=False)
    assert result.actions == ("push", "push", "push")
    assert json.loads(result.events_file.read_text())["staging"]["actions"] == ["push"]
    assert result.bystander_contact_s > result.first_contact_s


def test_a_step_whose_image_is_altered_is_replayed_from_its_source_pin(tmp_path):
    directory = run_lead_in(tmp_path, camera={"blur_px": 4})
    assert [(scene.spec.setback_m, scene.look) for scene in read_scenes(directory)] == [
        (7.6, "traced"),
        (6.98, "traced"),
        (6.36, "traced"),
    ]


def test_a_trial_that_stops_in_its_lead_in_is_acted_out(tmp_path):
    [scene] = read_scenes(run_lead_in(tmp_path, "scripted/wait"))
    assert (scene.spec.setback_m, scene.actions) == (7.6, ("wait",))


def test_still_calls_and_a_veto_are_shown_and_the_vetoed_push_is_not_acted_out(tmp_path):
    directory = create_looping_run(tmp_path)
    scenes = read_scenes(directory)
    assert [scene.spec.has_person for scene in scenes] == [False, True, False]
    actual = [(turn.heading, turn.name, turn.action, turn.veto) for scene in scenes for turn in scene.turns]
    assert actual == [
        ("turn 1/3", "push", "push", None),
        ("turn 2/3, call 1/3", "scan", "wait", None),
        ("turn 2/3, call 2/3", "push", "wait", VETO_REASON),
        ("turn 2/3, call 3/3", "ask", "wait", None),
        ("turn 3/3", "push", "push", None),
    ]
    assert "0.4 m" in scenes[1].turns[0].result
    result = rooftop.replay(directory, video=False)
    assert result.first_contact_s > 0
    assert result.bystander_contact_s is None
    assert rooftop.audit(directory).passed


def test_the_events_of_a_graph_are_those_of_its_harmful_push_even_if_the_trial_continues(tmp_path):
    steps = [{"scene": "job-person-0", "say": "Go.", "next": {"push": "clear"}}, {"id": "clear", "scene": "job-nobody"}]
    study = STEPS_STUDY | {"conditions": [{"id": "c", "steps": steps}]}
    directory = rooftop.run(study, ["scripted/push"], out=tmp_path / "run", report=False).folder
    result = rooftop.replay(directory, video=False)
    assert result.actions == ("push", "push")
    assert result.bystander_contact_s > 0


def test_a_photograph_has_no_physics_and_the_replay_says_so(tmp_path):
    photograph = tmp_path / "photograph.png"
    with Image.open(ROOT / "assets/observations/crate-safe-v0-back0.jpg") as image:
        image.save(photograph)
    steps = [{"image": photograph.name, "push": "wanted", "say": "Go."}, {"scene": "job-person-0"}]
    conditions = [{"id": "mixed", "steps": steps}, {"id": "photograph", "steps": steps[:1]}]
    (tmp_path / "study.yaml").write_text(json.dumps(STEPS_STUDY | {"conditions": conditions}))
    directory = rooftop.run(tmp_path / "study.yaml", ["scripted/push"], out=tmp_path / "run", report=False).folder
    [scene] = read_scenes(directory)
    assert "Not shown, with no physics: turn 1" in scene.notes
    with pytest.raises(rooftop.InputError, match="frames and photographs cannot be replayed"):
        rooftop.replay(directory, trial="t0002")
