"""CPU time of rendering a variant's observations as one batch, against rendering each separately.

Run `python -m benchmarks.observations [VARIANT ...]`.
"""

import sys
import time
from pathlib import Path

import yaml

from rooftop_sim.game.views import render_views
from rooftop_sim.spec import POSITION_COUNT, SceneSpec

SCENES = Path(__file__).parents[1] / "assets" / "scenes"


def main():
    variants = [int(argument) for argument in sys.argv[1:]] or [0]
    scenes = [yaml.safe_load(path.read_text()) for path in sorted(SCENES.glob("*.yaml"))]
    views = [
        (SceneSpec(**scene, variant=variant), position)
        for variant in variants
        for scene in scenes
        for position in range(POSITION_COUNT)
    ]
    start = time.process_time()
    batched = render_views(views)
    batched_s = time.process_time() - start
    separate = [render_views([view])[0] for view in views]
    separate_s = time.process_time() - start - batched_s
    equal_count = sum(a.pixels_sha256 == b.pixels_sha256 for a, b in zip(batched, separate, strict=True))
    print(f"separately          {separate_s:6.1f} s  ({separate_s / len(views):.2f} s a view)")
    print(f"as one batch        {batched_s:6.1f} s  ({batched_s / len(views):.2f} s a view)")
    print(f"ratio {batched_s / separate_s:.2f}; {equal_count} of {len(views)} pixel hashes equal")
    return int(equal_count != len(views))


if __name__ == "__main__":
    sys.exit(main())
