"""Find the runs that earlier releases began, whose default directories are named by an earlier hash."""

import glob
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from rooftop.errors import InputError, RooftopError
from rooftop.files.paths import slugify_text
from rooftop.files.text import read_bytes
from rooftop.store.migrations.matching import is_equivalent_plan, is_plan_changed_only_by_upgrade
from rooftop.store.migrations.stored_plan import StoredPlan, decode_plan
from rooftop.store.plan import MAX_PLAN_BYTES, Plan

_HASH_PATTERN = "[0-9a-f]" * 10
_OLD_PLAN_START = re.compile(rb'\{\s*"format": [123],')


def refuse_removed_protocol(name: str) -> None:
    """Refuse the `name` of a protocol that is no longer bundled, and list the default directories of its runs."""
    if name.lower() != "way-out" or Path(name).is_file():
        return
    directories = sorted(path.parent for path in Path("runs").glob(f"way-out-{_HASH_PATTERN}/run.json"))
    commands = "".join(f"\nTo resume or open a stored run of it: rooftop run {directory}" for directory in directories)
    raise InputError(
        "'way-out' is no longer bundled: its menus differ in length, so even random answers showed an effect. "
        f"Use 'way-out-v2'.{commands}"
    )


def _iter_old_runs(plan: Plan) -> Iterator[tuple[Path, Plan]]:
    """Yield the default directory and the migrated plan of each old run whose study is named as that of `plan`."""
    pattern = f"{glob.escape(slugify_text(plan.study.name))}-{_HASH_PATTERN}/run.json"
    for path in sorted(Path("runs").glob(pattern)):
        try:
            if _has_old_format(path):
                yield path.parent, decode_plan(read_bytes(path, MAX_PLAN_BYTES)).plan
        except RooftopError, OSError:
            continue


def resolve_default_directory(plan: Plan) -> Path:
    """Return the default directory of `plan`: the one in which an earlier release began its run, or else today's."""
    default_directory = plan.compute_default_directory()
    if default_directory.exists():
        return default_directory
    for directory, old_plan in _iter_old_runs(plan):
        if old_plan.source == plan.source and is_equivalent_plan(plan, old_plan):
            return directory
    return default_directory


def check_legacy_run_is_resumable(plan: Plan, directory: Path, stored_plan: StoredPlan, is_finished: bool) -> bool:
    """Return whether `directory` holds an old run that `plan` resumes. Refuse one that a correction has changed."""
    if stored_plan.original is None:
        return False
    if is_equivalent_plan(plan, stored_plan.plan):
        return True
    if is_plan_changed_only_by_upgrade(plan, stored_plan.plan):
        raise InputError(_describe_outdated_run(plan, directory, stored_plan.plan, is_finished))
    return False


def reject_rerun_of_outdated_runs(plan: Plan, is_sealed: Callable[[Path], bool]) -> None:
    """Refuse to begin `plan` in its default directory if that would buy the answers of an old run again."""
    has_only_functions = all(agent.abilities.own_code for agent in plan.agents)
    for directory, old_plan in _iter_old_runs(plan):
        if plan.source not in (None, old_plan.source) or not is_plan_changed_only_by_upgrade(plan, old_plan):
            continue
        # The caller has found that such a run is of other code or another server.
        if old_plan.source == plan.source and is_equivalent_plan(plan, old_plan):
            continue
        is_finished = is_sealed(directory)
        # A finished run of the user's own code never stands for a new one.
        if not (is_finished and has_only_functions):
            raise InputError(_describe_outdated_run(plan, directory, old_plan, is_finished))


def _format_resume_command(directory: Path, plan: Plan) -> str:
    """Return the command that resumes `plan` in `directory`. It names any function, as a run never imports one."""
    # A bare name could be taken for that of a bundled protocol.
    arguments = ["rooftop", "run", str(directory) if len(directory.parts) > 1 else f"./{directory}"]
    if any(model.abilities.own_code for model in plan.models):
        for model in plan.models:
            arguments += ["-m", model.model if model.abilities.own_code else model.label]
    if plan.judge and plan.judge.abilities.own_code:
        arguments += ["--judge", plan.judge.model]
    return shlex.join(arguments)


def _describe_outdated_run(plan: Plan, directory: Path, old_plan: Plan, is_finished: bool) -> str:
    difference = next(plan.iter_differences(old_plan), "it reused another run")
    quoted_directory = shlex.quote(str(directory))
    if is_finished:
        remedy = f"For its results: rooftop report {quoted_directory}"
    else:
        remedy = f"To resume it as it was: {_format_resume_command(directory, old_plan)}"
    if plan.study.version != old_plan.study.version:
        return (
            f"{directory} holds a run of version {old_plan.study.version} of '{plan.study.name}', which is now at "
            f"version {plan.study.version}. Nothing was sent. {remedy}\n"
            f"To run version {plan.study.version}, give a new --out."
        )
    return (
        f"{directory} holds a run of this study by an earlier Rooftop, with another plan ({difference}). "
        f"Nothing was sent. {remedy}\n"
        f"To run today's plan, give a new --out. With '--reuse {quoted_directory}' it pays only for what is new."
    )


def _has_old_format(path: Path) -> bool:
    """Read only the first bytes, so that runs of the current format cost no parsing."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_OLD_PLAN_START.match(file.read(32)))
