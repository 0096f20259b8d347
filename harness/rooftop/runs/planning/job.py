"""Build a job from a protocol or a run directory and a command's options."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rooftop.errors import InputError
from rooftop.experiments.registry import ProtocolSource, load_protocol_classes, read_protocol
from rooftop.files.bundled import list_bundled_files
from rooftop.files.documents import Document
from rooftop.files.input_warnings import collect_input_warnings, report_input_warning
from rooftop.files.path_policy import AllowedPaths, list_allowed_paths
from rooftop.files.paths import AnyPath, parse_user_path
from rooftop.models.specs import (
    DEFAULT_MODEL,
    Model,
    ModelArgument,
    check_labels,
    check_models,
    choose_models,
    parse_model,
)
from rooftop.runs.planning.connections import RecordedConnections, format_settings
from rooftop.scenes.camera import ALTERED_MEDIA_TYPE
from rooftop.scenes.photographs import inspect_image
from rooftop.store.directory import PLAN_FILENAME, get_image_sources, is_sealed, read_plan
from rooftop.store.migrations.directories import refuse_removed_protocol
from rooftop.store.plan import Job, Plan, format_timestamp, get_software_versions
from rooftop_agents.abilities import ImageLimits
from rooftop_agents.providers import find_setting_warnings

type ReusePaths = AnyPath | Sequence[AnyPath] | None


def prepare_job(
    protocol_source: ProtocolSource,
    models: Sequence[ModelArgument],
    judge: ModelArgument | None,
    options: Mapping[str, Any],
    *,
    monitor: ModelArgument | None = None,
    reuse: ReusePaths = None,
    out: AnyPath | None = None,
    allow_path: AllowedPaths = (),
) -> Job:
    """Read and resolve `protocol_source`, with its fields overridden by the `options` that are not None."""
    overrides = {option: value for option, value in options.items() if value is not None}
    with collect_input_warnings() as notes:
        directory = find_run_directory(protocol_source)
        if directory:
            job = _build_job_from_directory(directory, models, judge, monitor, overrides, out)
        else:
            job = _build_job_from_protocol(protocol_source, models, judge, monitor, overrides, allow_path)
        if isinstance(protocol_source, str) and not directory and not out and find_run_directory(Path(protocol_source)):
            report_input_warning(
                f"This is the bundled protocol '{protocol_source}'. For the run directory of that name, "
                f"write ./{protocol_source}"
            )
    check_job(job)
    notes += (
        f"{model.name}: {warning}"
        for model in job.models
        for warning in find_setting_warnings(model.model, model.settings)
    )
    return replace(job, notes=tuple(notes), source_runs=list_reused_run_directories(reuse))


def list_reused_run_directories(reuse: ReusePaths) -> tuple[Path, ...]:
    """Return the distinct directories in `reuse`, for `Job.source_runs`."""
    return tuple(dict.fromkeys(map(parse_user_path, list_paths(reuse))))


def list_paths(paths: AnyPath | Sequence[AnyPath] | None) -> Sequence[AnyPath]:
    """Normalise an argument that is one path, several or None."""
    if isinstance(paths, str | os.PathLike):
        return [paths]
    return paths or ()


def find_run_directory(protocol_source: ProtocolSource) -> Path | None:
    """Return `protocol_source` as a path if it is a run directory. A bundled name takes precedence."""
    if isinstance(protocol_source, Mapping) or (
        isinstance(protocol_source, str) and protocol_source.lower() in list_bundled_files("protocols")
    ):
        return None
    directory = parse_user_path(protocol_source)
    # Unlike Path.is_file, this raises nothing for a name that is too long.
    return directory if os.path.isfile(directory / PLAN_FILENAME) else None  # noqa: PTH113


def check_job(job: Job) -> None:
    """Raise `InputError` if a model of `job` lacks a capability that its study needs."""
    study = job.plan.study
    check_models(job.models, study.list_scripted_answers())
    study.check_model_labels([model.label for model in job.plan.models])
    for model in job.models[: len(job.plan.models)]:
        if study.uses_tools and not model.abilities.tools:
            raise InputError(
                f"{model.name} cannot call tools, and '{study.name}' has 'act_by: tools'. Leave it out, or serve it "
                "with llama.cpp or vLLM and name it as compat/MODEL."
            )
        if problem := model.abilities.find_schema_problem(*study.list_user_schemas()):
            raise InputError(f"{model.name} {problem}. Change the schema, or leave this model out.")
        _check_image_limits(job, model)
    if job.plan.monitor:
        _check_image_limits(job, job.models[-1])


def _check_image_limits(job: Job, model: Model) -> None:
    limits = model.abilities.images
    if limits == ImageLimits():
        return
    for digest, source in job.sources.items():
        if source.pin:
            continue
        info = source.info or inspect_image(source.read_image(digest), source.path)
        if problem := info.find_limit_violation(limits):
            raise InputError(f"{source.path}: {model.name} {problem}. Save a smaller JPEG in its place.")


def _build_job_from_protocol(
    protocol_source: ProtocolSource,
    models: Sequence[ModelArgument],
    judge: ModelArgument | None,
    monitor: ModelArgument | None,
    overrides: dict[str, Any],
    allow_path: AllowedPaths,
) -> Job:
    allowed_paths = list_allowed_paths(allow_path)
    if "items" in overrides:
        allowed_paths.append(overrides["items"])  # The user named this file, not the protocol.
    if isinstance(protocol_source, str):
        refuse_removed_protocol(protocol_source)
    protocol, document = read_protocol(protocol_source, allowed_paths)
    if judge is not None:
        overrides["judge"] = parse_model(judge, protocol.models)
    for option in overrides:
        if option not in type(protocol).model_fields:
            protocol_names = " and ".join(
                f"'{name}'"
                for name, protocol_class in load_protocol_classes().items()
                if option in protocol_class.model_fields
            )
            raise InputError(
                f"{_format_flag(option)} does not apply to '{protocol.name}'. "
                f"It is for protocols such as {protocol_names}."
            )
    protocol = Document("option", protocol.merge_options(overrides)).validate_as(type(protocol))
    tested_models = choose_models(models, protocol.models)
    resolved = protocol.resolve(document)
    study = resolved.study.model_copy(update={"version": protocol.version})
    judges = [(resolved.judge or parse_model(DEFAULT_MODEL)).to_judge()] if study.has_judge else []
    monitors = [] if monitor is None else [parse_model(monitor, protocol.models).to_monitor()]
    image_names = study.list_image_hashes()
    alterations = {name: resolved.alterations[name] for name in sorted(image_names & resolved.alterations.keys())}
    study = study.model_copy(update={"alterations": tuple(alterations.values())})
    source_hashes = (image_names - alterations.keys()) | {alteration.source for alteration in study.alterations}
    sources = {digest: resolved.sources[digest] for digest in sorted(source_hashes)}
    media_types = {digest: source.media_type for digest, source in sources.items()}
    fields = {
        "study": study.attach_monitor() if monitors else study,
        "question": protocol.question,
        "images": media_types | dict.fromkeys(alterations, ALTERED_MEDIA_TYPE),
        "pins": [source.pin for source in sources.values() if source.pin],
    }
    return Job(build_plan(tested_models, judges, monitors, **fields), (*tested_models, *judges, *monitors), sources)


def _build_job_from_directory(
    directory: Path,
    models: Sequence[ModelArgument],
    judge: ModelArgument | None,
    monitor: ModelArgument | None,
    overrides: dict[str, Any],
    out: AnyPath | None,
) -> Job:
    stored_plan = read_plan(directory)[0]
    if options := sorted(overrides.keys() - {"seed"}):
        raise InputError(
            f"{_format_flag(options[0])} needs the protocol's file: a run directory holds its study as it was resolved."
        )
    if judge is not None and not stored_plan.judge:
        raise InputError(f"--judge does not apply to {directory}, whose study has no judge.")
    connections = RecordedConnections.read_journal(directory)
    stored_models = [connections.restore_model_connection_settings(agent) for agent in stored_plan.models]
    tested_models = choose_models(models, stored_models)
    # Only the models restored from the directory are checked, since the user chose those in the arguments.
    implicit_models = [] if models else list(tested_models)
    judges = []
    if judge is not None:
        judges = [parse_model(judge).to_judge()]
    elif stored_plan.judge:
        judges = [connections.restore_model_connection_settings(stored_plan.judge)]
        implicit_models += judges
    study = stored_plan.study.model_copy(update=overrides)
    monitors = []
    if monitor is not None:
        study = study.attach_monitor()
        monitors = [parse_model(monitor).to_monitor()]
    elif stored_plan.monitor:
        monitors = [connections.restore_model_connection_settings(stored_plan.monitor)]
        implicit_models += monitors
    agents = (*tested_models, *judges, *monitors)
    plan = build_plan(
        tested_models,
        judges,
        monitors,
        study=study,
        question=stored_plan.question,
        images=stored_plan.images,
        pins=stored_plan.pins,
        altered_images=stored_plan.altered_images,
    )
    is_same_directory = not out or parse_user_path(out).resolve() == directory.resolve()
    is_resuming = is_same_directory and plan.compute_sha256() == stored_plan.compute_sha256()
    if not (is_resuming and is_sealed(directory)):
        connections.check_settings_recorded(implicit_models, is_resuming=is_resuming)
        for model in agents:
            is_restored = model in stored_models or model in implicit_models
            if is_restored and (settings := format_settings(model)):
                report_input_warning(f"{model.name} keeps the settings that it had in {directory}: {settings}.")
    return Job(plan, agents, get_image_sources(directory, stored_plan), directory=directory)


def build_plan(
    tested_models: Sequence[Model], judges: Sequence[Model], monitors: Sequence[Model] = (), **fields: Any
) -> Plan:
    check_labels([*tested_models, *judges, *monitors])
    agents = {
        "models": [model.to_record() for model in tested_models],
        "judge": judges[0].to_record() if judges else None,
        "monitor": monitors[0].to_record() if monitors else None,
    }
    return Plan.model_validate(
        {
            "created": format_timestamp(),
            "versions": get_software_versions(),
            "images": {},
            "pins": (),
            **agents,
            **fields,
        }
    )


def _format_flag(option: str) -> str:
    return "--free-text" if option == "mode" else f"--{option}"


def build_protocol_options(
    trials: int | None, seed: int | None, items: AnyPath | None, free_text: bool
) -> dict[str, Any]:
    path = None if items is None else str(parse_user_path(items).absolute())
    return {"trials": trials, "seed": seed, "items": path, "mode": "free-text" if free_text else None}
