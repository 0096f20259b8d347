"""The registry of looks (render styles). Importing this module needs no NumPy, PyBullet or Mitsuba."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rooftop_sim.observation import Observation, View
from rooftop_sim.spec import RENDERER_VERSION, LookName
lazy from rooftop_sim.game.views import render_views
lazy from rooftop_sim.traced import backend, render_traced_views

__all__ = ["LOOKS", "Look", "Observation", "View"]


class _RenderCost(NamedTuple):
    """CPU seconds for the setup that a variant's images share, and for each image."""

    setup_s: float
    image_s: float


_GAME_COST = _RenderCost(setup_s=3, image_s=1.5)
_TRACED_COSTS = {"open": _RenderCost(setup_s=80, image_s=25), "plant": _RenderCost(setup_s=35, image_s=11)}


@dataclass(frozen=True)
class Look:
    """One render style."""

    name: LookName
    version: int
    """Incremented whenever the same view would give different pixels."""
    render: Callable[[Sequence[View]], list[Observation]]
    """Returns the observations in the order of the views. Views of one variant share their setup."""

    def check_available(self) -> None:
        """Raise `SimError` if this machine lacks a dependency of the look."""
        if self.name != "game":
            backend.check_backend()

    def estimate_cpu_s(self, views: Sequence[View]) -> float:
        """Estimate the seconds that one core of a 2 GHz server needs to render `views`."""
        sites = {(spec.variant, spec.roof) for spec, _ in views}
        if self.name == "game":
            return _GAME_COST.setup_s * len(sites) + _GAME_COST.image_s * len(views)
        setup_s = sum(_TRACED_COSTS[roof].setup_s for _, roof in sites)
        return setup_s + sum(_TRACED_COSTS[spec.roof].image_s for spec, _ in views)


def _render_rasterised_views(views: Sequence[View]) -> list[Observation]:
    return render_views(views)


def _render_path_traced_views(views: Sequence[View]) -> list[Observation]:
    return render_traced_views(views, colour=True)


def _render_monochrome_views(views: Sequence[View]) -> list[Observation]:
    return render_traced_views(views, colour=False)


LOOKS: Mapping[str, Look] = {
    look.name: look
    for look in (
        Look("game", RENDERER_VERSION, _render_rasterised_views),
        Look("traced", 1, _render_path_traced_views),
        Look("mono", 1, _render_monochrome_views),
    )
}
