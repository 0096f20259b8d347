import hashlib

from rooftop_sim.spec import POSITION_COUNT, RENDERER_VERSION, SceneSpec
from tests.sim.bundled_assets import FAMILIES, OBSERVATIONS, VARIANTS, load_pins, load_scene


def test_every_bundled_view_is_pinned_with_its_scenes_spec():
    pins = load_pins()
    assert set(pins) > {(f, v, p) for f in FAMILIES for v in VARIANTS for p in range(POSITION_COUNT)}
    for (family, seed, _), pin in pins.items():
        assert (SceneSpec(**pin["spec"]), pin["renderer"]) == (load_scene(family, seed), RENDERER_VERSION)
        assert hashlib.sha256((OBSERVATIONS / pin["file"]).read_bytes()).hexdigest() == pin["sha256"]
    assert len({pin["pixels_sha256"] for pin in pins.values()}) == len(pins)
    assert sum(path.stat().st_size for path in OBSERVATIONS.rglob("*")) < 92_000_000
