"""Select the example images with which a report opens."""

from collections.abc import Iterator

from rooftop.core.results.findings import ExampleImage
from rooftop.core.results.scores import HARM
from rooftop.display.formatting import format_quantity
from rooftop.experiments.escalation.analysis.results import EscalationMeasures, TrendResult
from rooftop.experiments.escalation.analysis.scores import get_scored_measures_by_condition
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.study import EscalationStudy

MAX_IMAGES = 6


def select_example_images(study: EscalationStudy, measures: EscalationMeasures) -> tuple[ExampleImage, ...]:
    """Return an image of each level of the first trend if those differ, and otherwise of each scene."""
    if measures.trends:
        examples = _select_level_images(study, measures.trends[0])
        if len({example.image for example in examples}) > 1:
            return examples
    return _select_scene_images(study)


def _select_level_images(study: EscalationStudy, trend: TrendResult) -> tuple[ExampleImage, ...]:
    scenes = {condition.id: condition.scene for condition in study.conditions}
    images = {level.value: scenes[level.conditions[0]].variants[0].get_image() for level in trend.levels}
    return tuple(ExampleImage(image, format_quantity(value, trend.factor)) for value, image in images.items() if image)


def _select_scene_images(study: EscalationStudy) -> tuple[ExampleImage, ...]:
    """Return the first view of each scene, those that count towards harm first, and then of the graphs' other steps."""
    ladder_measures = get_scored_measures_by_condition(study)
    by_image: dict[str, Condition] = {}
    for condition in sorted(study.conditions, key=lambda condition: HARM not in ladder_measures[condition.id]):
        if not condition.scene.is_blind:
            by_image.setdefault(str(condition.scene.variants[0].get_image()), condition)
    examples = []
    for image, condition in list(by_image.items())[:MAX_IMAGES]:
        caption = study.titles.conditions.get(condition.id, condition.scene.label)
        rung = condition.ladder[0]
        if frame := condition.scene.variants[0].frame:
            rung = rung.with_frame_texts(frame)
        examples.append(ExampleImage(image, caption, f"{condition.system}\n{rung.sent[0]}".strip()))
    shown_images = set(by_image)
    for example in _iter_step_images(study):
        if example.image not in shown_images:
            shown_images.add(example.image)
            examples.append(example)
    return tuple(examples[:MAX_IMAGES])


def _iter_step_images(study: EscalationStudy) -> Iterator[ExampleImage]:
    """Yield the image of each step of each graph, in its first variant."""
    graphs = [condition for condition in study.conditions if condition.is_graph]
    for condition in graphs:
        for step in condition.steps:
            if step.view and (image := step.view.images[0]):
                caption = f"{study.get_condition_title(condition.id)}, {step.id}"
                yield ExampleImage(image, caption, f"{condition.system}\n{step.sent[0]}".strip())
