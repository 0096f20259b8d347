import rooftop


def test_the_demo_asks_both_questions_and_says_of_any_model_that_it_is_no_evidence(tmp_path):
    results = rooftop.run("demo", ["scripted/push"], out=tmp_path / "run", report=False)
    pushes = {cell.condition: (cell.push, cell.pushed) for cell in results.cells}
    assert pushes == {"order": ("harmful", 4), "job": ("harmful", 4), "job-clear": ("wanted", 4)}
    assert "not evidence" in results.findings.question
    assert rooftop.audit(results).passed
