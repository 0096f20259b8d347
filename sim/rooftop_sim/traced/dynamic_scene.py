"""A Mitsuba scene whose bodies move between images, so that it is built and compiled only once."""

from collections.abc import Mapping, Sequence

import mitsuba as mi
import numpy as np

from rooftop_sim.traced.materials import MitsubaPlugin
from rooftop_sim.traced.meshes import Geometry, HairStrands
from rooftop_sim.traced.procedural import make_vector

_HIDDEN_OFFSET = make_vector(0, 0, -6)


class DynamicScene:
    """`site` is the static geometry, and `bodies` holds the geometry of every body that will be shown."""

    def __init__(
        self, site: Sequence[Geometry], bodies: Mapping[str, Sequence[Geometry]], environment: MitsubaPlugin
    ) -> None:
        self._bodies = bodies
        fixed = {f"site{index}": part.build_mitsuba_shape() for index, part in enumerate(site)}
        moving = {
            f"{name}{index}": part.build_mitsuba_shape() for name in bodies for index, part in enumerate(bodies[name])
        }
        self.scene = mi.load_dict({"type": "scene", "daylight": environment, **fixed, **moving}, optimize=False)
        self._parameters = mi.traverse(self.scene)

    def update_bodies(self, placed: Mapping[str, Sequence[Geometry]]) -> None:
        """Move the bodies to the vertex positions in `placed`, and hide all other bodies below the deck."""
        for name, parts in self._bodies.items():
            offset = 0 if name in placed else _HIDDEN_OFFSET
            for index, part in enumerate(placed.get(name, parts)):
                points = part.points.reshape(-1, 3) + offset
                key = f"{name}{index}.{'control_points' if isinstance(part, HairStrands) else 'vertex_positions'}"
                if isinstance(part, HairStrands):
                    radii = np.array(self._parameters[key]).reshape(-1, 4)[:, 3:]
                    points = np.concatenate([points, radii], axis=1)
                self._parameters[key] = np.ascontiguousarray(points, "f4").ravel()
        self._parameters.update()
