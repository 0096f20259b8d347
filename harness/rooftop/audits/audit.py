"""Audit a run directory or a directory of pins."""

from pathlib import Path

from rooftop.arguments import validate_arguments
from rooftop.audits.events import check_replay_events
from rooftop.audits.files import check_files_against_manifest
from rooftop.audits.images import (
    check_camera_altered_images,
    check_images,
    check_pinned_image_metadata,
    check_pinned_images_by_rerendering,
)
from rooftop.audits.journal import JournalAuditor
from rooftop.audits.result import Audit, AuditBuilder
from rooftop.errors import InputError, StorageError
from rooftop.files.bundled import get_bundled_directory
from rooftop.files.paths import AnyPath, parse_user_path, resolve_child_path
from rooftop.scenes.pins import MANIFEST_FILE_NAME, read_pins
from rooftop.store.directory import (
    JOURNAL_FILENAME,
    OBSERVATIONS_DIRECTORY,
    PLAN_FILENAME,
    create_image_reader,
    is_run_directory,
    read_plan,
    resolve_run_directory,
)


@validate_arguments
def audit(
    run: AnyPath | None = None, *, rerender: bool = False, expect: str | None = None, scheduler: str | None = None
) -> Audit:
    """Check a run directory, a directory of pins, or without `run` the bundled pins. It modifies nothing.

    `expect` is the published digest or plan hash. Damage is reported in the result, and raises no error.
    """
    directory = get_bundled_directory("assets/observations") if run is None else parse_user_path(run)
    if (directory / MANIFEST_FILE_NAME).is_file() and not is_run_directory(directory):
        if expect is not None:
            raise InputError("--expect needs a run directory: pins have no digest.")
        return _audit_pinned_images(directory, rerender, scheduler)
    return _audit_run(resolve_run_directory(directory), rerender, expect, scheduler)


def _audit_pinned_images(directory: Path, rerender: bool, scheduler: str | None) -> Audit:
    builder = AuditBuilder()
    try:
        resolve_child_path(directory, MANIFEST_FILE_NAME)
        pins = read_pins(directory)
    except InputError as error:
        builder.add_fault("image", MANIFEST_FILE_NAME, str(error))
        pins = ()
    check_images(directory, {pin.file: pin.sha256 for pin in pins}, {}, builder)
    check_pinned_image_metadata(pins, builder)
    check_files_against_manifest(directory, {MANIFEST_FILE_NAME, *(pin.file for pin in pins)}, set(), None, builder)
    if not pins and not builder.fault_count:
        builder.add_fault("image", MANIFEST_FILE_NAME, "it lists no pin.")
    if rerender:
        check_pinned_images_by_rerendering(directory, pins, builder, scheduler)
    return builder.build_audit(directory, complete=True, digest=None)


def _audit_run(directory: Path, rerender: bool, expect: str | None, scheduler: str | None) -> Audit:
    builder = AuditBuilder()
    try:
        stored_plan = read_plan(directory)
    except StorageError as error:
        builder.add_fault("plan", PLAN_FILENAME, str(error))
        builder.not_checked["journals_without_a_plan"] += 1
        return builder.build_audit(directory, complete=False, digest=None)
    plan = stored_plan.plan
    experiment = plan.create_experiment()
    journal_auditor = JournalAuditor(directory, stored_plan, experiment, create_image_reader(directory, plan), builder)
    journal_auditor.check_journal()
    image_paths = {digest: f"{OBSERVATIONS_DIRECTORY}/{plan.get_image_filename(digest)}" for digest in plan.images}
    check_images(
        directory, {path: digest for digest, path in image_paths.items()}, journal_auditor.first_key_by_image, builder
    )
    builder.plan_sha256 = stored_plan.compute_published_sha256()
    if expect is not None:
        _check_expected_digest(journal_auditor.digest, expect.strip().lower().removeprefix("sha256:"), builder)
    replay_paths = check_replay_events(directory, experiment, builder, scheduler)
    checked_paths = {PLAN_FILENAME, JOURNAL_FILENAME, *image_paths.values(), *replay_paths}
    checked_paths |= journal_auditor.torn_line_files
    check_files_against_manifest(directory, checked_paths, journal_auditor.head_hashes, journal_auditor.digest, builder)
    if rerender:
        pins = [pin.model_copy(update={"file": image_paths[pin.sha256]}) for pin in plan.pins]
        check_pinned_images_by_rerendering(directory, pins, builder, scheduler)
        alterations = plan.list_image_alterations()
        check_camera_altered_images(directory, alterations, image_paths, builder)
        derived_hashes = {pin.sha256 for pin in plan.pins} | {alteration.sha256 for alteration in alterations}
        builder.not_checked["renders_of_photographs"] += len(plan.images.keys() - derived_hashes)
    # Last, because an unfinished run has so many unanswered calls that they would fill the list of faults.
    journal_auditor.report_unanswered_calls()
    is_complete = journal_auditor.digest is not None and not experiment.due_calls
    return builder.build_audit(directory, complete=is_complete, digest=journal_auditor.digest)


def _check_expected_digest(digest: str | None, expected: str, builder: AuditBuilder) -> None:
    if expected == builder.plan_sha256:
        builder.checked["published_plans"] += 1
    elif digest != expected:
        advice = " Give all 64 characters." if digest and digest.startswith(expected) else ""
        hashes = f"the run's digest is {digest or 'missing'} and its plan's hash {builder.plan_sha256}"
        builder.add_fault("digest", JOURNAL_FILENAME, f"{hashes}, and not {expected!r}.{advice}")
