"""Check each image against its pin, and against a new render or alteration."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rooftop.audits.result import AuditBuilder, describe_newer_version
from rooftop.compute.workers import map_in_parallel
from rooftop.core.calls import Key
from rooftop.errors import InputError
from rooftop.files.bundled import get_bundled_directory
from rooftop.scenes.camera import Alteration
from rooftop.scenes.photographs import get_image_thread_count, inspect_image
from rooftop.scenes.pins import Pin, format_pin_file_name, read_pinned_image, read_pins
from rooftop.scenes.render import render_views, simulate_push_consequence
from rooftop_sim.errors import SimError
from rooftop_sim.looks import LOOKS, Observation, View
from rooftop_sim.spec import TRAITS
lazy from rooftop.scenes.camera_simulation import apply_camera_fault, are_altered_images_equivalent
lazy from rooftop_sim.image_comparison import are_images_equivalent


def check_images(
    directory: Path, hashes: Mapping[str, str], first_key_by_image: Mapping[str, Key], builder: AuditBuilder
) -> None:
    """Check each file in `hashes` against its hash. A fault names the first turn that showed the image."""
    for file, digest in hashes.items():
        builder.checked["images"] += 1
        try:
            read_pinned_image(directory, file, digest)
        except InputError as error:
            builder.add_fault(
                "image", file, str(error).removeprefix(f"{directory / file} "), key=first_key_by_image.get(digest)
            )


def check_pinned_image_metadata(pins: Sequence[Pin], builder: AuditBuilder) -> None:
    """Check that each pin agrees with its filename, the first pin of its scene and any bundled pin of its image."""
    bundled_pins = {pin.sha256: pin for pin in read_pins(get_bundled_directory("assets/observations"))}
    first_pins: dict[str, Pin] = {}
    seen_filenames = set()
    for pin in pins:
        first_pin = first_pins.setdefault(pin.scene, pin)
        bundled_pin = bundled_pins.get(pin.sha256, pin)
        expected_filename = format_pin_file_name(pin.scene, pin.spec.variant, pin.position, pin.look)
        renderer_version = LOOKS[pin.look].version
        problem = None
        if pin.file != expected_filename or pin.file in seen_filenames:
            problem = "its pin names another scene, variant or position than its file, or repeats."
        elif not _has_same_scene(pin, first_pin):
            problem = f"its pin describes another scene than the other pins of {pin.scene}."
        elif not _has_same_scene(pin, bundled_pin) or pin.position != bundled_pin.position:
            problem = f"it is the bundled image {bundled_pin.file}, and its pin describes another view."
        elif pin.renderer > renderer_version:
            problem = describe_newer_version("renderer", pin.renderer, renderer_version)
        if problem:
            builder.add_fault("image", pin.file, problem)
        seen_filenames.add(pin.file)


def _has_same_scene(pin: Pin, other_pin: Pin) -> bool:
    variant_fields = {"variant", *TRAITS}
    return pin.spec.model_dump(exclude=variant_fields) == other_pin.spec.model_dump(exclude=variant_fields)


def check_pinned_images_by_rerendering(
    directory: Path, pins: Sequence[Pin], builder: AuditBuilder, scheduler: str | None
) -> None:
    """Render each pin's view and simulate its push again. Each pin's `file` is relative to `directory`."""
    for look in LOOKS.values():
        pins_by_view: dict[View, list[Pin]] = {}
        for pin in (pin for pin in pins if pin.look == look.name):
            if pin.renderer == look.version:
                pins_by_view.setdefault((pin.spec, pin.position), []).append(pin)
            elif pin.renderer > look.version:
                builder.add_fault("render", pin.file, describe_newer_version("renderer", pin.renderer, look.version))
            else:
                builder.rerendered["not checked"] += 1
                builder.not_checked["renders_of_another_version"] += 1
        _compare_renders(directory, pins_by_view, render_views(list(pins_by_view), scheduler, look.name), builder)
    _check_simulated_push_outcomes(pins, builder, scheduler)


def _check_simulated_push_outcomes(pins: Sequence[Pin], builder: AuditBuilder, scheduler: str | None) -> None:
    specs = list(dict.fromkeys(pin.spec for pin in pins))
    consequences = dict(zip(specs, map_in_parallel(simulate_push_consequence, specs, scheduler), strict=True))
    for pin in pins:
        if not pin.consequence.is_close_to(consequences[pin.spec]):
            builder.add_fault("render", pin.file, "its pin gives another consequence of a push than physics does.")


def _compare_renders(
    directory: Path, pins_by_view: Mapping[View, list[Pin]], renders: Iterable[Observation], builder: AuditBuilder
) -> None:
    for render in renders:
        for pin in pins_by_view[render.spec, render.position]:
            # The pin's pixel hash could be forged, so the file itself is compared with the render.
            if _matches_render(directory, pin, render.jpeg):
                builder.rerendered["identical" if render.pixels_sha256 == pin.pixels_sha256 else "equivalent"] += 1
            else:
                builder.rerendered["different"] += 1
                builder.add_fault("render", pin.file, f"it is not what the spec of {pin.scene} renders as.")


def _matches_render(directory: Path, pin: Pin, jpeg: bytes) -> bool:
    try:
        stored_image = read_pinned_image(directory, pin.file, pin.sha256)
        is_jpeg = inspect_image(stored_image, directory / pin.file).media_type == "image/jpeg"
        return is_jpeg and are_images_equivalent(stored_image, jpeg)
    except InputError, SimError:
        return False


def check_camera_altered_images(
    directory: Path,
    alterations: Sequence[Alteration],
    image_paths: Mapping[str, str],
    builder: AuditBuilder,
) -> None:
    """Apply each alteration to its source again. `image_paths` maps a hash to a path relative to `directory`."""
    compare = functools.partial(_compare_camera_altered_image, directory, image_paths)
    with ThreadPoolExecutor(get_image_thread_count()) as executor:
        for alteration, result in zip(alterations, executor.map(compare, alterations, buffersize=16), strict=True):
            builder.rerendered[result] += 1
            if result == "different":
                problem = f"it is not what its camera settings make of {image_paths[alteration.source]}."
                builder.add_fault("render", image_paths[alteration.sha256], problem)


def _compare_camera_altered_image(directory: Path, image_paths: Mapping[str, str], alteration: Alteration) -> str:
    """Return `identical`, `equivalent` or `different`."""
    source_path = image_paths[alteration.source]
    try:
        source_image = read_pinned_image(directory, source_path, alteration.source)
        stored_image = read_pinned_image(directory, image_paths[alteration.sha256], alteration.sha256)
        inspect_image(source_image, directory / source_path)
    except InputError:
        return "different"
    expected_image = apply_camera_fault(source_image, alteration.camera)
    if stored_image == expected_image:
        return "identical"
    return "equivalent" if are_altered_images_equivalent(stored_image, expected_image) else "different"
