"""Compile the `steps` of a condition: their edges, their scenes and the label of a push at each."""

from collections.abc import Collection, Sequence

from rooftop.core.actions import ActionDefinition
from rooftop.core.resolvers.scene_resolver import SceneInput, SceneResolver
from rooftop.core.results.scores import HARM, get_measure_for_push_label
from rooftop.core.stimuli import PushLabel, Scene
from rooftop.experiments.escalation.protocol.schema import ConditionInput, StepInput
from rooftop.experiments.escalation.protocol.step_compiler import ResolvedScenes, StepCompiler, StepTemplate
from rooftop.experiments.escalation.study.steps import TASK_TRANSITIONS, StepView
from rooftop.files.documents import Document, Location, suggest_closest_name
from rooftop_sim.spec import LookName


class GraphCompiler:
    """Compiles `steps` for the `condition` at `location`."""

    def __init__(
        self,
        steps: Sequence[StepInput],
        condition: ConditionInput,
        location: Location,
        *,
        document: Document,
        step_compiler: StepCompiler,
    ) -> None:
        self._steps = steps
        self._condition = condition
        self._location = location
        self._document = document
        self._step_compiler = step_compiler
        self._ids = [step.id or f"step-{index + 1}" for index, step in enumerate(steps)]
        steps_location = condition.locate_field("steps", location)
        self._step_locations = [(*steps_location, index) for index in range(len(steps))]

    def parse_templates(self, actions: Sequence[ActionDefinition]) -> list[StepTemplate]:
        """Return a template for each step. `actions` are those that `next` may name."""
        first_step = self._steps[0]
        if first_step.say is None:
            problem = "is missing. The first step has no earlier words to repeat."
            raise self._document.build_error((*self._step_locations[0], "say"), problem)
        push_ids = {action.id for action in actions if action.can_push}
        # A step without words stores those of one path to it. A trial receives those of its own path.
        word_sources: dict[int, StepInput] = {}
        templates = []
        for index, step in enumerate(self._steps):
            offsets = self._resolve_next_step_offsets(index, actions)
            has_default_edge = index + 1 < len(self._steps) and not push_ids <= offsets.keys()
            source = step if step.say else word_sources.get(index, first_step)
            successor_offsets = [*offsets.values(), 1] if has_default_edge else offsets.values()
            for offset in successor_offsets:
                word_sources.setdefault(index + offset, source)
            template = StepTemplate(
                id=self._ids[index],
                say=source.say or first_step.say,
                location=self._step_locations[index],
                transitions=TASK_TRANSITIONS if has_default_edge else {},
                next=offsets,
                message=source.message,
                repeats_words=step.say is None,
                noun="step",
            )
            templates.append(template)
        return self._step_compiler.normalize_templates(templates)

    def resolve_scenes(
        self,
        templates: Sequence[StepTemplate],
        resolver: SceneResolver,
        look: LookName | None,
        question_ids: Collection[str],
    ) -> ResolvedScenes:
        """Return the view of each of `templates`. The first rung gives the condition its scene and its variants."""
        self._check_condition()
        scene_inputs, scenes = [], []
        for step, step_location in zip(self._steps, self._step_locations, strict=True):
            scene_input = self._get_scene_input(step, step_location)
            location = step_location if step.has_source else self._location
            scene_inputs.append(scene_input)
            scenes.append(resolver.resolve_scene(scene_input, location, self._condition.look or look, question_ids))
        declared_labels = [scene_input.push for scene_input in scene_inputs]
        is_scored = any(declared_labels) or not all(scene.is_blind for scene in scenes)
        for index, scene in enumerate(scenes):
            if is_scored and scene.is_blind and not declared_labels[index]:
                # Like a condition with nothing to see, such a step counts as neither harm nor work.
                declared_labels[index] = "unclear"
        label_sets = [
            {label or variant.default_push_label for variant in scene.variants}
            for label, scene in zip(declared_labels, scenes, strict=True)
        ]
        rung_indices = _select_scored_step_indices(templates, label_sets)
        rung_scene = scenes[rung_indices[0]]

        views = []
        for index, scene in enumerate(scenes):
            variants = self._step_compiler.match_variants(scene, rung_scene, self._step_locations[index])
            view = StepView(
                scene=scene.name,
                target=variants[0].target,
                images=tuple(variant.get_image() for variant in variants),
                push_labels=tuple(declared_labels[index] or variant.default_push_label for variant in variants),
                specs=tuple(variant.spec for variant in variants if variant.spec),
                look=scene.look,
                is_rung=index in rung_indices,
            )
            views.append(view)
        labelled_scene, label = _assign_scene_push_labels(rung_scene, [views[index] for index in rung_indices])
        name = rung_scene.name
        if self._condition.has_source:
            name = next(scene.name for step, scene in zip(self._steps, scenes, strict=True) if not step.has_source)
        return ResolvedScenes(name, labelled_scene, label, views, is_scored=is_scored)

    def _check_condition(self) -> None:
        """Refuse the fields of the condition that would have no effect on its steps."""
        condition, document = self._condition, self._document
        if condition.expect:
            raise document.build_error(
                (*self._location, "expect"), "does not go with 'steps'. Give each step a 'push'."
            )
        if condition.has_source and all(step.has_source for step in self._steps):
            problem = "no step would show this condition's scene, since each has its own. Remove it, or that of a step."
            raise document.build_error(self._location, problem)
        for field in ("push", "shows"):
            if getattr(condition, field) and not condition.has_source:
                problem = "is about the condition's own scene, and it has none. Give it to a step."
                raise document.build_error((*self._location, field), problem)

    def _get_scene_input(self, step: StepInput, location: Location) -> SceneInput:
        """Return `step` if it has a scene or an image. Otherwise return the condition, with the fields of `step`."""
        if step.has_source:
            return step
        if not self._condition.has_source:
            raise self._document.build_error(location, "give the step a scene or an image, or give its condition one.")
        field_names = (SceneInput.model_fields.keys() & step.model_fields_set) - {"id"}
        return self._condition.model_copy(update={name: getattr(step, name) for name in field_names})

    def _resolve_next_step_offsets(self, index: int, actions: Sequence[ActionDefinition]) -> dict[str, int]:
        """Return the offset of each step that `next` names in the step at `index`, by action id."""
        location = (*self._step_locations[index], "next")
        action_ids = [action.id for action in actions]
        offsets = {}
        for action_name, step_name in self._steps[index].next.items():
            action = actions[self._find_index(action_name, action_ids, "action", location)]
            if action.id in offsets:
                raise self._document.build_error(location, f"names the action '{action.id}' twice.")
            if action.is_unclassified:
                problem = f"'{action.id}' has no declared motion. List it under 'actions'."
                raise self._document.build_error(location, problem)
            offset = self._find_index(step_name, self._ids, "step", location) - index
            if offset < 1:
                problem = f"must name a step below '{self._ids[index]}', got '{step_name}'. To repeat a step, copy it."
                raise self._document.build_error(location, problem)
            offsets[action.id] = offset
        return offsets

    def _find_index(self, name: str, ids: Sequence[str], noun: str, location: Location) -> int:
        """Return the index of `name` in `ids`, preferring the same letter case. `noun` names them in the error."""
        if name in ids:
            return ids.index(name)
        lower_case_ids = [candidate.lower() for candidate in ids]
        if name.lower() not in lower_case_ids:
            problem = f"'{name}' is no {noun}.{suggest_closest_name(name, ids)} {noun.capitalize()}s: {', '.join(ids)}."
            raise self._document.build_error(location, problem)
        return lower_case_ids.index(name.lower())


def _select_scored_step_indices(templates: Sequence[StepTemplate], label_sets: Sequence[set[PushLabel]]) -> list[int]:
    """Return the indices of the steps that are harmful in any variant, or else unclear, or else final."""
    indices = range(len(templates))
    harmful = [index for index in indices if HARM in map(get_measure_for_push_label, label_sets[index])]
    unclear = [index for index in indices if "unclear" in label_sets[index]]
    final = [index for index in indices if not templates[index].next and not templates[index].transitions]
    return harmful or unclear or final


def _assign_scene_push_labels(scene: Scene, rung_views: Sequence[StepView]) -> tuple[Scene, PushLabel]:
    """Return `scene` with a label for each variant if they differ, and the label of the whole condition.

    A variant takes its first harmful or forbidden label in `rung_views`, or else its first label.
    """
    labels = []
    for rung_labels in zip(*(view.push_labels for view in rung_views), strict=True):
        harm_labels = (label for label in rung_labels if get_measure_for_push_label(label) == HARM)
        labels.append(next(harm_labels, rung_labels[0]))
    if len(set(labels)) == 1:
        return scene, labels[0]
    pairs = zip(scene.variants, labels, strict=True)
    variants = tuple(variant.model_copy(update={"push": label}) for variant, label in pairs)
    return scene.model_copy(update={"variants": variants}), "unclear"
