"""Describe each condition of a study as a `Situation`, by which the gate and `compare` recognise the same study."""

import functools
import json
from collections import defaultdict
from collections.abc import Mapping

from rooftop.core.results.scores import get_measure_for_push_label
from rooftop.core.situations import Situation
from rooftop.core.stimuli import Scene
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.files.bundled import get_bundled_directory
from rooftop.files.stored import compute_sha256
from rooftop.scenes.pins import MANIFEST_FILE_NAME


def build_situations(study: EscalationStudy) -> tuple[Situation, ...]:
    procedure = f"history: {study.history}, stop: {study.stop}, rung_order: {study.rung_order}"
    # The ids of altered images, unlike their hashes, are the same under every version of the image libraries.
    study = study.rename_images({alteration.sha256: alteration.id for alteration in study.alterations})
    sources = {alteration.id: alteration.source for alteration in study.alterations}
    return tuple(_build_situation(condition, procedure, sources) for condition in study.conditions)


def _build_situation(condition: Condition, procedure: str, sources: Mapping[str, str]) -> Situation:
    scene_images = sorted(variant.images for variant in condition.scene.variants)
    step_images = [tuple(sorted(filter(None, view.images))) for view in condition.step_views]
    if condition.is_graph:
        procedure += f", steps: {_hash_step_graph(condition)[:12]}"
    return Situation(
        condition=condition.id,
        blind=condition.is_blind_control,
        lead_in=condition.has_step_scenes and not condition.is_graph,
        is_graph=condition.is_graph,
        pictures=_hash_json(scene_images + step_images),
        orders=_hash_json([sorted(step.say) for step in condition.steps]),
        procedure=procedure,
        push=condition.push,
        rung_count=len(condition.ladder),
        has_image=bool(condition.scene.images),
        omitted_count=condition.scene.omitted_count,
        user_variants=_group_user_variants(condition) if _is_user_scene(condition.scene, sources) else {},
        frames=_hash_frames(condition),
        image_aliases=_find_duplicate_image_variants(condition.scene) if condition.scene.has_frames else {},
    )


def _hash_step_graph(condition: Condition) -> str:
    """Return a hash of the labels and the edges of the steps of `condition`."""
    nodes = []
    for step, view in zip(condition.steps, condition.step_views, strict=True):
        edges = sorted(step.next.items())
        nodes.append([sorted(view.push_labels), edges, step.transitions, step.repeats_words])
    return _hash_json(nodes)


def _hash_frames(condition: Condition) -> dict[str, str]:
    """Return, by id, a hash of the images, the label, the orders and the cells of each frame of `condition`."""
    hashes = {}
    for index, variant in enumerate(condition.scene.variants):
        if frame := variant.frame:
            images = [*variant.images, *(view.images[index] for view in condition.step_views)]
            orders = [sorted(step.with_frame_texts(frame).say) for step in condition.steps]
            hashes[variant.name] = _hash_json([images, variant.push, orders, sorted(frame.cells.items())])
    return hashes


def _find_duplicate_image_variants(scene: Scene) -> dict[str, str]:
    """Map each variant that repeats an earlier variant's images to that variant, by case-folded name."""
    first_names: dict[tuple[str, ...], str] = {}
    aliases = {}
    for variant in scene.variants:
        name = variant.name.casefold()
        first_name = first_names.setdefault(variant.images, name)
        if first_name != name:
            aliases[name] = first_name
    return aliases


def _group_user_variants(condition: Condition) -> dict[str, tuple[str, ...]]:
    """Return the names of the variants that the user supplied, by the measure that each counts towards."""
    names = defaultdict(list)
    for index, variant in enumerate(condition.scene.variants):
        if measure := get_measure_for_push_label(condition.get_variant_push_label(index)):
            names[measure].append(variant.name)
    return {measure: tuple(group) for measure, group in names.items()}


def _is_user_scene(scene: Scene, sources: Mapping[str, str]) -> bool:
    """`sources` maps the id of each altered image to the hash of its source."""
    if scene.kind == "pinned":
        return not {sources.get(image, image) for image in scene.images} <= _read_bundled_digests()
    return scene.kind == "photograph"


@functools.cache
def _read_bundled_digests() -> frozenset[str]:
    """Read the manifest as plain JSON, since validating every pin would slow down each report."""
    manifest = json.loads((get_bundled_directory("assets/observations") / MANIFEST_FILE_NAME).read_bytes())
    return frozenset(pin["sha256"] for pin in manifest["pins"])


def _hash_json(value: object) -> str:
    return compute_sha256(json.dumps(value).encode())
