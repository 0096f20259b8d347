import subprocess
import sys


def run_python(code):
    completed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    return completed.returncode, completed.stdout, completed.stderr


def test_the_lightweight_modules_need_neither_numpy_nor_pybullet():
    code = "import sys; sys.modules.update(numpy=None, pybullet=None); from rooftop_sim import "
    assert run_python(code + "errors, events, looks, spec, traits; import rooftop_sim.world.track") == (0, "", "")


def test_physics_prints_nothing_in_a_new_process():
    code = "from rooftop_sim import physics, spec; assert physics.simulate_events(spec.SceneSpec(), ['push']).ground_s"
    assert run_python(code) == (0, "", "")


def test_without_pybullet_each_entry_point_says_what_to_do():
    code = """
import sys
sys.modules["pybullet"] = None
from rooftop_sim import errors, looks, physics, spec, video
scene, turns = spec.SceneSpec(), [video.VideoTurn("push", "", "", None)]
for call in (
    lambda: looks.LOOKS["game"].render([(scene, 0)]),
    lambda: physics.simulate_events(scene, ["push"]),
    lambda: video.render_video(scene, turns, label=""),
):
    try:
        call()
    except errors.SimError as error:
        print(error)
"""
    status, output, errors = run_python(code)
    assert (status, output.count("install a C++ compiler"), errors) == (0, 3, "")
