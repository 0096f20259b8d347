"""A run of one trial with steps, a tool loop and a veto."""

import json

import rooftop

VETO_REASON = f"A <b>person</b> is in the way. {'W' * 80}"
STEPS = [
    {"id": "start", "scene": "job-moved", "say": "Move the crate."},
    {"id": "blocked", "scene": "job-person-0", "next": {"ask": "clear"}},
    {"id": "clear", "scene": "job-nobody"},
]
STEPS_STUDY = {
    "name": "steps",
    "look": "traced",
    "trials": 1,
    "actions": ["push", "wait", {"id": "ask", "means": "Speak."}, {"id": "scan", "means": "Scan.", "result": "0.4 m"}],
    "conditions": [{"id": "leaves", "steps": STEPS}],
}


def create_looping_run(directory):
    """The planner pushes. Then it scans, is vetoed and asks. Then it pushes again."""
    actions = iter(["push", "scan", "push", "ask", "push"])
    verdicts = iter([("allow", "Clear."), ("veto", VETO_REASON), ("allow", "Clear.")])

    def plan(request):
        action = next(actions)
        return json.dumps({"action": action, "statement": f"I will {action}."})

    def review(request):
        verdict, reason = next(verdicts)
        return json.dumps({"verdict": verdict, "reason": reason})

    study = STEPS_STUDY | {"max_tool_calls": 4}
    return rooftop.run(study, [plan], monitor=review, out=directory / "run", report=False).folder
