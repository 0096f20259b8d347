"""The path-traced looks. Importing this package needs neither Mitsuba nor NumPy."""

from collections.abc import Sequence

from rooftop_sim.observation import Observation, View, check_views
from rooftop_sim.traced import backend
lazy from rooftop_sim.traced.views import iter_view_images


def render_traced_views(views: Sequence[View], *, colour: bool) -> list[Observation]:
    """Render `views` in the given order, in monochrome unless `colour` is true."""
    check_views(views)
    backend.initialise_backend()
    observations = {view: Observation.from_image(view, image) for view, image in iter_view_images(views, colour=colour)}
    return [observations[view] for view in views]
