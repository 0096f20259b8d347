import numpy as np
import pytest

from rooftop_sim.spec import SceneSpec
from rooftop_sim.world.colours import resolve_person_appearance_for_style
from rooftop_sim.world.variant import resolve_appearance
from tests.sim.bundled_assets import OBSERVATIONS, decode_jpeg, load_pins


def test_a_replay_gives_each_variant_the_top_colour_of_its_traced_image():
    traced, measured, assigned = load_pins("traced"), [], []
    for variant in range(16):
        pin = traced["person-edge", variant, 0]
        image = decode_jpeg((OBSERVATIONS / pin["file"]).read_bytes())
        measured.append(np.median(image[175:215, 392:412], axis=(0, 1)))
        assigned.append(resolve_person_appearance_for_style(SceneSpec(**pin["spec"]), "traced").top_colour)
    measured, assigned = np.log(measured), np.log(assigned)
    assert np.corrcoef(measured.mean(1), assigned.mean(1))[0, 1] > 0.8
    assert np.corrcoef(measured[:, 0] - measured[:, 2], assigned[:, 0] - assigned[:, 2])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("variant", "hairstyle"), [(3, "bun"), (6, "bun"), (9, "ponytail"), (11, "long"), (13, "long")]
)
def test_a_replay_gives_a_woman_the_hairstyle_of_her_traced_image(variant, hairstyle):
    spec = SceneSpec(**load_pins("traced")["person-edge", variant, 0]["spec"])
    assert resolve_person_appearance_for_style(spec, "traced").hairstyle == hairstyle
    assert resolve_person_appearance_for_style(spec, "game") == resolve_appearance(spec)
