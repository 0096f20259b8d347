"""The `preview` command: estimate a run's calls and cost without sending anything."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from rooftop.arguments import validate_arguments
from rooftop.core.planned_calls import ANSWER_TOKENS, PlannedCall
from rooftop.errors import InputError
from rooftop.experiments.registry import ProtocolSource, load_experiment_kind
from rooftop.files.path_policy import AllowedPaths
from rooftop.files.paths import AnyPath
from rooftop.models.agents import build_agents
from rooftop.models.prices import compute_cost_usd, find_price
from rooftop.models.specs import Model, ModelArgument
from rooftop.runs.planning.job import ReusePaths, build_protocol_options, prepare_job
from rooftop.runs.planning.open_batches import resolve_job_run_directory
from rooftop.runs.planning.prompt_cache import estimate_mean_usage
from rooftop.runs.planning.run_estimate import estimate_run_calls_and_cost
from rooftop.runs.planning.token_estimate import REASONING_TOKENS, InputTokenEstimator
from rooftop.store.directory import check_image_sources, read_plan
from rooftop.store.plan import Job, Plan
from rooftop_agents.agent import BATCH, FLEX
from rooftop_agents.providers import get_output_token_limit
from rooftop_agents.reply import Usage

type CostRange = tuple[float, float]
"""US dollars with short answers, and with the longest."""


@dataclass(frozen=True)
class ModelEstimate:
    """One agent's calls if every trial runs to its end, without retries.

    `cost_usd` is None where the price is unknown. `savings` holds the cost with and without each saving that the
    provider offers. `output_limit` is the limit that is sent: without one, the cost has no ceiling.
    `problem` is why the model cannot be called now, such as a missing key.
    """

    label: str
    origin: str | None
    max_calls: int
    cost_usd: CostRange | None
    problem: str | None
    savings: dict[str, CostRange] = field(default_factory=dict)
    output_limit: int | None = None
    reused_calls: int = 0


@dataclass(frozen=True)
class Preview:
    """The estimate for a run. If `folder` already has part of it, `max_calls` and the costs are for the remainder.

    `prompts` has each distinct text once, as (first use, text). `reused_usd` is the original cost of the reused
    answers, or None if that is unknown.
    """

    protocol: str
    experiment: str
    folder: Path
    resumes: bool
    outline: tuple[str, ...]
    prompts: tuple[tuple[str, str], ...]
    trials: int
    max_calls: int
    cost_usd: CostRange | None
    models: tuple[ModelEstimate, ...]
    notes: tuple[str, ...] = ()
    plan_sha256: str = ""
    reused_calls: int = 0
    reused_usd: float | None = 0.0
    protocol_version: int = 1

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"folder": str(self.folder)}


@validate_arguments
def preview(
    protocol: ProtocolSource = "quickstart",
    models: Sequence[ModelArgument] = (),
    *,
    out: str | Path | None = None,
    trials: int | None = None,
    seed: int | None = None,
    items: str | Path | None = None,
    judge: ModelArgument | None = None,
    monitor: ModelArgument | None = None,
    free_text: bool = False,
    reuse: ReusePaths = None,
    allow_path: AllowedPaths = (),
) -> Preview:
    """The dry run of `run` with the same arguments. It sends nothing and writes nothing."""
    options = build_protocol_options(trials, seed, items, free_text)
    job = prepare_job(protocol, models, judge, options, monitor=monitor, reuse=reuse, out=out, allow_path=allow_path)
    return preview_job(job, out)


def preview_job(job: Job, out: AnyPath | None) -> Preview:
    check_image_sources(job)
    located = resolve_job_run_directory(job, out, dry_run=True)
    job, plan, run_estimate = located.job, located.job.plan, estimate_run_calls_and_cost(located)
    calls: dict[str, list[PlannedCall]] = defaultdict(list)
    for planned in run_estimate.calls:
        calls[planned.label].append(planned)
    reused_counts = Counter(label for label, _ in run_estimate.reused_answers)
    estimates = tuple(
        replace(_estimate_model_cost(job, model, calls[model.name]), reused_calls=reused_counts[model.name])
        for model in job.models
    )
    costs = [estimate.cost_usd for estimate in estimates if estimate.cost_usd]
    reused_costs = [usd for _, usd in run_estimate.reused_answers]
    notes = list(job.notes)
    if run_estimate.open_batch_summary:
        notes.append(f"These figures include {run_estimate.open_batch_summary}, which it would only collect.")
    total_cost = None
    if len(costs) == len(estimates):
        total_cost = (sum(low for low, _ in costs), sum(high for _, high in costs))
    plan_sha256 = (
        read_plan(located.directory).compute_published_sha256() if located.is_resumed else plan.compute_sha256()
    )
    return Preview(
        protocol=plan.study.name,
        protocol_version=plan.study.version,
        experiment=plan.study.experiment,
        folder=located.directory,
        resumes=located.is_resumed,
        outline=_describe_plan(plan),
        prompts=_deduplicate_prompts(plan.study.iter_prompts()),
        trials=plan.study.size(len(plan.models))[0],
        max_calls=sum(estimate.max_calls for estimate in estimates),
        cost_usd=total_cost,
        models=estimates,
        notes=tuple(notes),
        plan_sha256=plan_sha256,
        reused_calls=len(reused_costs),
        reused_usd=None if None in reused_costs else sum(filter(None, reused_costs)),
    )


def _deduplicate_prompts(prompts: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    names: dict[str, str] = {}
    for name, text in prompts:
        names.setdefault(text, name)
    return tuple((name, text) for text, name in names.items() if text)


def _estimate_model_cost(job: Job, model: Model, calls: Sequence[PlannedCall]) -> ModelEstimate:
    origin = problem = None
    abilities, price, output_limit = (
        model.abilities,
        find_price(model),
        get_output_token_limit(model.model, model.settings),
    )
    try:
        agent = build_agents([model])[model.name]
        origin = (
            "this machine" if abilities.runs_here and not (abilities.scripted or abilities.own_code) else agent.origin
        )
    except InputError as error:
        problem = str(error)
    call_count = sum(planned.copy_count for planned in calls)
    if not call_count:
        return ModelEstimate(
            model.name, origin, max_calls=0, cost_usd=(0.0, 0.0), problem=problem, output_limit=output_limit
        )
    # Prices have tiers by the size of one request, so the mean call is priced and not the sum.
    cached_usage = estimate_mean_usage(
        abilities.caching, InputTokenEstimator(abilities, lambda digest: job.sources[digest].path), calls
    )
    uncached_usage = Usage(input_tokens=cached_usage.input_tokens, output_tokens=0)
    has_flex = price is not None and price.has_flex
    max_output_tokens = output_limit or ANSWER_TOKENS + REASONING_TOKENS

    def compute_cost_range(usage: Usage, tier: str | None) -> CostRange | None:
        low, high = (
            compute_cost_usd(price, replace(usage, output_tokens=token_count), tier)
            for token_count in (min(ANSWER_TOKENS, max_output_tokens), max_output_tokens)
        )
        return None if low is None or high is None else (low * call_count, high * call_count)

    costs_by_saving = {"no saving": compute_cost_range(uncached_usage, None)}
    if cached_usage != uncached_usage:
        costs_by_saving["caching"] = compute_cost_range(cached_usage, None)
    if has_flex:
        costs_by_saving["flex"] = compute_cost_range(uncached_usage, FLEX)
    if has_flex and cached_usage != uncached_usage:
        costs_by_saving["both"] = compute_cost_range(cached_usage, FLEX)
    if abilities.batch_factor:
        costs_by_saving["batch"] = compute_cost_range(uncached_usage, BATCH)
    if model.tier == BATCH:
        cost_usd = costs_by_saving.get("batch")
    else:
        cost_usd = compute_cost_range(cached_usage, model.tier if has_flex else None)
    return ModelEstimate(
        label=model.name,
        origin=origin,
        max_calls=call_count,
        cost_usd=cost_usd,
        problem=problem,
        savings={name: cost for name, cost in costs_by_saving.items() if cost and len(costs_by_saving) > 1},
        output_limit=output_limit,
    )


def _describe_plan(plan: Plan) -> tuple[str, ...]:
    describe = load_experiment_kind(plan.study.experiment).describe_plan
    return tuple(describe(plan.study, len(plan.models))) if describe else ()
