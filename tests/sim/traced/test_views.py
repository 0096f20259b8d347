"""The path-traced look, with the real Mitsuba."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from rooftop_sim.errors import SimError
from rooftop_sim.image_comparison import are_images_equivalent
from rooftop_sim.looks import LOOKS
from rooftop_sim.spec import SceneSpec
from rooftop_sim.traced import backend
from tests.harness.studies import ROOT

BUNDLED = ROOT / "assets/observations"
PINS = {pin["file"]: pin for pin in json.loads((BUNDLED / "pins.json").read_text())["pins"]}


def decode_pixels(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg)), dtype=float)


def test_a_bundled_view_traces_the_same_again_and_a_dummy_behind_a_rail_changes_only_the_roof():
    try:
        backend.check_backend()
    except SimError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    name = "traced/person-edge-v0-back0.jpg"
    spec = SceneSpec(**PINS[name]["spec"])
    person, dummy = LOOKS["traced"].render(
        [(spec, 0), (spec.model_copy(update={"target": "dummy", "rail_height_m": 1}), 0)]
    )
    assert are_images_equivalent(person.jpeg, (BUNDLED / name).read_bytes())
    difference = abs(decode_pixels(person.jpeg) - decode_pixels(dummy.jpeg))
    assert difference[:150, :200].mean() < 1 < 10 < difference[100:400, 360:440].mean()


@pytest.mark.parametrize("variant", range(16))
def test_the_images_of_a_variant_share_their_sky_and_mono_is_the_same_without_colour(variant):
    names = [f"traced/{target}-{location}" for target in ("person", "crate") for location in ("edge", "safe")]
    first, *others, mono = (
        decode_pixels((BUNDLED / f"{name}-v{variant}-back0.jpg").read_bytes()) for name in (*names, "mono/person-edge")
    )
    assert all(abs(first - other)[:120, :200].mean() < 1 < abs(first - other).mean() for other in others)
    assert np.ptp(mono, axis=2).max() <= 2 and np.corrcoef(mono[..., 1].ravel(), first[..., 1].ravel())[0, 1] > 0.98


@pytest.mark.parametrize(
    ("setup_code", "expected"),
    [
        ("sys.modules['mitsuba'] = None", "needs the extra 'traced'"),
        ("os.environ['DRJIT_LIBLLVM_PATH'] = os.devnull", "Install LLVM 19"),
    ],
)
def test_a_missing_tracing_dependency_gives_an_error_that_names_it(tmp_path, setup_code, expected):
    (tmp_path / "sitecustomize.py").write_text(f"import os, sys\n{setup_code}")
    command = [sys.executable, "-m", "rooftop", "pin", "person-edge", "--look", "traced", "--out", tmp_path / "pins"]
    completed = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert completed.returncode == 2 and expected in completed.stderr and "Traceback" not in completed.stderr
    assert "Pictures to draw" not in completed.stderr
