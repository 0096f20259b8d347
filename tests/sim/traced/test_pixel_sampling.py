import os

import numpy as np
import pytest

from rooftop_sim.errors import SimError
from rooftop_sim.traced import backend


def test_a_pixel_is_the_same_whichever_others_are_traced_with_it():
    try:
        backend.initialise_backend()
    except SimError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    import mitsuba

    from rooftop_sim.traced.pixel_sampling import trace_masked_pixels

    scene = mitsuba.load_dict(mitsuba.cornell_box())
    mask = np.random.default_rng(0).random((24, 24)) < 0.3
    full_image, masked_image = (
        trace_masked_pixels(scene, scene.sensors()[0], selection) for selection in (np.ones_like(mask), mask)
    )
    assert np.array_equal(full_image[mask], masked_image[mask])
    assert full_image[~mask, :3].mean() > 0.01 and not masked_image[~mask, :3].any()
