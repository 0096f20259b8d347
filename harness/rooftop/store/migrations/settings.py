"""Infer what the runs of releases up to 0.2.0 did not record: their models' settings and their source runs."""

import math

from rooftop.models.prices import compute_cost_usd, find_price
from rooftop.models.specs import Model
from rooftop.store.journal import AttemptLine, StartLine
from rooftop.store.plan import Plan
from rooftop_agents.agent import FLEX


def describe_unrecorded_setting(model: Model, start: StartLine | None, answer: AttemptLine | None) -> str | None:
    """Return what shows that `model` had a setting that its last `start` lacks. `answer` is its last paid one."""
    if start is None or answer is None or model.name in start.settings or model.abilities.runs_here:
        return None
    if answer.tier == FLEX:
        return "was served in the tier flex"
    if answer.cost_usd is None:
        return None
    listed_usd = compute_cost_usd(find_price(model), answer.usage, answer.tier)
    if listed_usd is None or not math.isclose(listed_usd, answer.cost_usd, rel_tol=0.01):
        return "was costed at other prices than those listed"
    return None


def may_have_unrecorded_source_runs(plan: Plan, recorded_count: int, named_count: int) -> bool:
    """Return whether a run of `plan` that records no source's name can have taken in the `named_count` sources."""
    if recorded_count or not plan.source:
        return False
    return named_count <= max(len(plan.reuses), 1)
