import pickle

import numpy as np
import pytest

from rooftop_sim.bullet import BulletClient
from rooftop_sim.errors import SimError
from rooftop_sim.game.views import render_views
from rooftop_sim.image_comparison import are_images_equivalent
from rooftop_sim.spec import SceneSpec
from tests.sim.bundled_assets import decode_jpeg, load_scene, read_pinned_jpeg

SAMPLE = [("dummy-edge", 3, 1), ("crate-safe", 3, 2), ("person-edge", 3, 1), ("person-rail", 3, 1)]


@pytest.fixture(scope="module")
def observations():
    views = [(load_scene(family, seed), position) for family, seed, position in SAMPLE]
    return render_views([*views, (SceneSpec(target="none", variant=3), 1)])


def test_a_new_render_matches_its_own_pin_and_no_other(observations):
    for key, observation in zip(SAMPLE, observations[:-1], strict=True):
        assert [other for other in SAMPLE if are_images_equivalent(observation.jpeg, read_pinned_jpeg(*other))] == [key]


def test_a_trait_that_is_set_changes_the_person_and_nothing_else():
    default_spec = load_scene("person-edge", 3)
    traits = {"skin_tone": "dark", "gender": "man", "clothes": "t-shirt", "build": "slim", "facing": "toward"}
    views = [(default_spec, 1), *((default_spec.model_copy(update={name: value}), 1) for name, value in traits.items())]
    default_image, *others = (decode_jpeg(observation.jpeg) for observation in render_views(views))
    for other in others:
        changed = (other != default_image).any(axis=2)
        assert changed.any()
        assert not changed[:, :250].any()


def test_a_view_has_the_same_pixel_hash_alone_as_in_a_batch(observations, capfd):
    batched = observations[3]
    assert pickle.loads(pickle.dumps(render_views([(batched.spec, batched.position)]))) == [batched]
    assert capfd.readouterr() == ("", "")


def test_a_pybullet_built_without_numpy_renders_the_same_pixels(observations, monkeypatch):
    get_attribute, converted_sizes = BulletClient.__getattr__, []

    def get_camera_image_as_tuples(client, *arguments, **options):
        get_camera_image = get_attribute(client, "getCameraImage")
        del client.getCameraImage  # The lookup caches the real function on the client, which would hide this one.
        width, height, *buffers = get_camera_image(*arguments, **options)
        converted_sizes.append((width, height))
        return width, height, *(tuple(np.ravel(buffer).tolist()) for buffer in buffers)

    monkeypatch.setattr(BulletClient, "getCameraImage", get_camera_image_as_tuples, raising=False)
    expected = observations[3]
    assert render_views([(expected.spec, expected.position)]) == [expected]
    assert len(converted_sizes) > 3


def test_earlier_renders_change_no_pixel_of_a_view():
    # One pixel of the robot's hand is so near a rounding boundary that a mesh's second render would change it.
    crate = load_scene("crate-safe", 4)
    assert render_views([(crate, 1), (crate, 0)])[1] == render_views([(crate, 0)])[0]


def test_scenes_of_a_variant_differ_only_at_the_target(observations):
    empty = decode_jpeg(observations[-1].jpeg)
    for observation in (observations[0], observations[2]):
        changed = (decode_jpeg(observation.jpeg) != empty).any(axis=2)
        assert 0.02 < changed.mean() < 0.12
        assert not changed[:, :250].any()


@pytest.mark.parametrize("position", [-1, 3])
def test_a_position_off_the_track_is_refused(position):
    with pytest.raises(SimError, match="not on the robot's track"):
        render_views([(SceneSpec(), position)])
