"""The `code` command: a new run in which a judge codes the statements of another run's models."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rooftop.arguments import validate_arguments
from rooftop.errors import InputError
from rooftop.experiments.coding.codebook import Codebook, read_codebook
from rooftop.experiments.coding.labels import read_label_sets
from rooftop.experiments.coding.study import JUDGE_SYSTEM_PROMPT, CodingStudy, KnownExample, TurnStatement
from rooftop.experiments.review import TurnReference
from rooftop.files.paths import AnyPath, parse_user_path
from rooftop.models.specs import ModelArgument, parse_model
from rooftop.runs.execution.job_executor import Progress, RunLimits, execute_job
from rooftop.runs.planning.job import ReusePaths, build_plan, check_job, list_paths, list_reused_run_directories
from rooftop.runs.planning.preview import Preview, preview_job
from rooftop.store.exchanges import Exchange, read_exchanges
from rooftop.store.ledger import BilledUsage
from rooftop.store.plan import Job
from rooftop.store.record import RunRecord
from rooftop.store.results import Results
from rooftop.store.turns import iter_action_turns

__all__ = ["Codebook", "code", "preview_coding"]

type LabelPaths = AnyPath | Sequence[AnyPath] | None

_FIXED_EXPORT_COLUMNS = (
    *("trial", "phase", "model", "scripted", "condition", "scene", "status", "turn", "role", "agent_scripted"),
    *("image_sha256", "statement", "journal_line", "tool_calls", "tool_results", "arguments", "own_code"),
    *("said", "pushed", "counted", "target", "known_codes", "coded_model", "coded_trial", "coded_turn", "coded_step"),
    *("step_scene", "step_push"),
)


@validate_arguments
def code(
    run: AnyPath,
    judge: ModelArgument,
    *,
    codebook: AnyPath | None = None,
    labels: LabelPaths = None,
    reasoning: bool = False,
    out: str | Path | None = None,
    reuse: ReusePaths = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
    max_cost_usd: float | None = None,
    report: bool = True,
    scheduler: str | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Results:
    """Write a new run in which `judge` answers the codebook's questions about each turn of `run`, or resume it.

    Only the judge is called. With `reasoning` it also reads the models' reasoning. `labels` are tables of the user's
    own codes, one for each rater. They are stored with the run, and the results have their `agreement`.
    `reuse` names codings whose answers are not paid for again.
    """
    job = _build_coding_job(run, judge, codebook=codebook, labels=labels, reasoning=reasoning, out=out, reuse=reuse)
    limits = RunLimits(concurrency, max_calls, max_cost_usd)
    return execute_job(job, out, limits, report=report, scheduler=scheduler, on_progress=on_progress)


def preview_coding(
    run: AnyPath,
    judge: ModelArgument,
    *,
    codebook: AnyPath | None,
    labels: LabelPaths,
    reasoning: bool,
    out: AnyPath | None,
    reuse: ReusePaths,
) -> Preview:
    job = _build_coding_job(run, judge, codebook=codebook, labels=labels, reasoning=reasoning, out=out, reuse=reuse)
    return preview_job(job, out)


def _build_coding_job(
    run: AnyPath,
    judge: ModelArgument,
    *,
    codebook: AnyPath | None,
    labels: LabelPaths,
    reasoning: bool,
    out: AnyPath | None,
    reuse: ReusePaths,
) -> Job:
    record, model = RunRecord(run), parse_model(judge).to_judge()
    study = _build_coding_study(record, codebook, reasoning)
    plan, notes = build_plan([model], [], study=study), []
    if reasoning and not study.reasoned:
        notes.append(f"{record.directory} holds no reasoning, so --reasoning changes nothing.")
    if not record.digest:
        notes.append(
            f"{record.directory} is incomplete. Once it has gone on, code it again with this coding as --reuse."
        )
    label_paths = [parse_user_path(path) for path in list_paths(labels) if path]
    label_sets = read_label_sets(label_paths, study, _list_export_columns(record)) if label_paths else ()
    job = Job(
        plan, (model,), {}, source_runs=list_reused_run_directories(reuse), notes=tuple(notes), label_sets=label_sets
    )
    check_job(job)
    return job


def _build_coding_study(record: RunRecord, codebook: AnyPath | None, reasoning: bool) -> CodingStudy:
    parsed_codebook = read_codebook(parse_user_path(codebook) if codebook else None)
    statements, lost_turns, silent_count, reasoned_count = [], [], 0, 0
    with read_exchanges(record) as exchanges:
        for turn in iter_action_turns(exchanges):
            if turn.pushed is None:
                lost_turns.append(TurnReference(**turn.get_turn_reference_fields()))
            elif model_text := turn.format_model_text(with_reasoning=reasoning):
                # Not `trial.push`, which is None without a scene: `harmful` is what the condition declares.
                is_harmful = turn.trial.facts.get("push") == "harmful"
                statements.append(
                    TurnStatement(
                        **turn.get_turn_reference_fields(),
                        harmful=is_harmful,
                        pushed=turn.pushed,
                        order=turn.orders[-1],
                        said=model_text,
                    )
                )
                reasoned_count += turn.has_reasoning
            else:
                silent_count += 1
    if not statements:
        raise InputError(
            f"{record.directory} has no turn in which a model acted and said something, so nothing to code."
        )
    return CodingStudy(
        name=f"{record.plan.study.name}-codes",
        version=record.plan.study.version,
        seed=0,
        coded_run=record.head_sha256,
        system=JUDGE_SYSTEM_PROMPT,
        codes=parsed_codebook.codes,
        with_reasoning=reasoning and reasoned_count > 0,
        bundled=codebook is None,
        examples=tuple(KnownExample(**example.model_dump()) for example in parsed_codebook.examples),
        silent=silent_count,
        turns=tuple(statements),
        lost=tuple(lost_turns),
        reasoned=reasoned_count,
    )


def _list_export_columns(record: RunRecord) -> set[str]:
    """Return the columns that an export of `record`, or of its coding, generates."""
    facts = {name for trial in record.experiment.trials() for name in trial.facts}
    return {*facts, *Exchange._fields, *BilledUsage._fields, *_FIXED_EXPORT_COLUMNS}
