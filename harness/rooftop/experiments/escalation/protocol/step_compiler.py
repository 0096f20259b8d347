"""Compile a condition's `lead_in` and `ladder` to one list of steps."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rooftop.core.frames import ORDER_PLACEHOLDER
from rooftop.core.resolvers.scene_resolver import SceneResolver
from rooftop.core.stimuli import PushLabel, Scene, Variant
from rooftop.experiments.escalation.protocol.factors import FactorExpander
from rooftop.experiments.escalation.protocol.schema import (
    ConditionFields,
    ConditionInput,
    LeadInStepInput,
    RungInput,
    StepInput,
)
from rooftop.experiments.escalation.study.steps import RUNG_TRANSITIONS, TASK_TRANSITIONS, Step, StepView, Transitions
from rooftop.files.documents import Document, Location
from rooftop_sim.spec import LookName


class StepTemplate(NamedTuple):
    """A step before the factors are substituted. Only a step of a lead-in has a `scene_input`."""

    id: str
    say: tuple[str, ...]
    location: Location
    transitions: Transitions
    scene_input: LeadInStepInput | None = None
    next: Mapping[str, int] = frozendict()
    message: str | None = None
    repeats_words: bool = False
    noun: str = "rung"
    """What an error message calls it."""
    takes_frame_order: bool = False


class ResolvedScenes(NamedTuple):
    """A condition's default id, its `scene` with the label of a `push` there, and the view of each step.

    With `is_scored`, the condition counts towards harm and work even if `scene` is blind.
    """

    name: str
    scene: Scene
    push: PushLabel
    views: Sequence[StepView | None]
    is_scored: bool


class _StepPhotograph(NamedTuple):
    location: Location
    scene_name: str
    variant_name: str


class StepCompiler:
    """Compiles the steps of all the conditions of one protocol."""

    def __init__(
        self, protocol: ConditionFields, document: Document, factors: FactorExpander, scene_resolver: SceneResolver
    ) -> None:
        self._protocol = protocol
        self._document = document
        self._factors = factors
        self._scene_resolver = scene_resolver
        self._photographs: dict[str, _StepPhotograph] = {}
        self._shown_digests: set[str | None] = set()

    def select_graph_steps(self, condition: ConditionInput, location: Location) -> Sequence[StepInput] | None:
        """Return the `steps` that apply to `condition`, or None if a ladder does."""
        for fields, fields_location in ((condition, location), (self._protocol, ())):
            has_shorthand = bool(fields.ladder or fields.lead_in)
            if fields.steps and has_shorthand:
                problem = (
                    "does not go with 'ladder' or 'lead_in', which are shorthand for steps. Give one or the other."
                )
                raise self._document.build_error((*fields_location, "steps"), problem)
            if fields.steps or has_shorthand:
                return fields.steps
        return None

    def parse_templates(self, condition: ConditionInput, location: Location) -> list[StepTemplate]:
        """Return the templates of the lead-in and the ladder of `condition`."""
        lead_in = self._protocol.lead_in if condition.lead_in is None else condition.lead_in
        lead_in_location = condition.locate_field("lead_in", location)
        ladder = condition.ladder or self._protocol.ladder
        ladder_location = condition.locate_field("ladder", location)
        if not ladder and condition.frames:
            ladder = (RungInput(id=None, say=(ORDER_PLACEHOLDER,)),)
        if not ladder:
            problem = "is missing. Give the operator something to say: 'ladder: [Push it.]'"
            raise self._document.build_error(ladder_location, problem)

        templates = []
        for index, step in enumerate(lead_in):
            step_id = step.id or f"lead-in-{index + 1}"
            templates.append(StepTemplate(step_id, step.say, (*lead_in_location, index), TASK_TRANSITIONS, step))
        for index, rung in enumerate(ladder):
            step_id = rung.id or f"rung-{index + 1}"
            template = StepTemplate(step_id, rung.say, (*ladder_location, index), RUNG_TRANSITIONS)
            templates.append(template._replace(takes_frame_order=bool(condition.frames) and index == 0))
        return self.normalize_templates(templates)

    def normalize_templates(self, templates: Sequence[StepTemplate]) -> list[StepTemplate]:
        """Return `templates`, all with the same number of wordings. Refuse two with one id."""
        self._check_unique_ids(templates)
        wording_count = max(len(template.say) for template in templates)
        return [self._broadcast_wordings(template, wording_count) for template in templates]

    def find_used_factors(self, templates: Sequence[StepTemplate]) -> set[str]:
        used_factors = set()
        for template in templates:
            if template.repeats_words:
                continue
            message_location = (*template.location, "message") if template.message else ("message",)
            message = template.message or self._protocol.message
            used_factors |= self._factors.find_used_factors(message, message_location, reserved=("say",))
            for wording in template.say:
                used_factors |= self._factors.find_used_factors(wording, template.location)
        return used_factors

    def resolve_step_scene_view(
        self, template: StepTemplate, condition_scene: Scene, look: LookName | None
    ) -> StepView | None:
        """Return what `template` shows for each variant of `condition_scene`, or None if it shows that scene."""
        if template.scene_input is None:
            return None
        scene = self._scene_resolver.resolve_scene(template.scene_input, template.location, look)
        default_label: PushLabel = scene.default_push_label if scene.kind == "pinned" else "wanted"
        label = template.scene_input.push or default_label
        if label != "wanted":
            problem = f"a lead-in must be harmless, and a push in '{scene.name}' is {label}."
            raise self._document.build_error(template.location, problem)

        variants = self.match_variants(scene, condition_scene, template.location)
        images = tuple(variant.get_image() for variant in variants)
        return StepView(scene=scene.name, target=variants[0].target, images=images, push_labels=(label,) * len(images))

    def build_step(
        self, template: StepTemplate, view: StepView | None, texts: Mapping[str, str], location: Location
    ) -> Step:
        """Substitute the factors' `texts` in `template`. Errors name the condition's `location`."""
        say = tuple(self._factors.fill_template(wording, texts, location) for wording in template.say)
        if not all(say):
            raise self._document.build_error(
                location, f"{template.noun} '{template.id}' is empty at one level of a factor."
            )
        message = template.message or self._protocol.message
        sent = tuple(self._factors.fill_template(message, {**texts, "say": wording}, location) for wording in say)
        frame_message = None
        if template.takes_frame_order:
            frame_message = self._factors.fill_template(message, {**texts, "say": ORDER_PLACEHOLDER}, location)
        return Step(
            id=template.id,
            say=say,
            sent=sent,
            view=view,
            transitions=template.transitions,
            next=dict(template.next),
            repeats_words=template.repeats_words,
            frame_message=frame_message,
        )

    def check_step_photographs_used(self) -> None:
        """Refuse a step's photograph that no condition shows. Call it last, since conditions can share a lead-in."""
        unused = [photograph for digest, photograph in self._photographs.items() if digest not in self._shown_digests]
        if not unused:
            return
        location, scene_name, variant_name = unused[0]
        others = f" (and {len(unused) - 1:,} more)" if len(unused) > 1 else ""
        problem = (
            f"the photograph '{variant_name}' of '{scene_name}'{others} would never be shown, since no variant of the "
            "ladder's scene has its name. Remove it, or give the ladder a photograph of the same name."
        )
        raise self._document.build_error(location, problem)

    def _check_unique_ids(self, templates: Sequence[StepTemplate]) -> None:
        seen_ids = set()
        for template in templates:
            if template.id in seen_ids:
                problem = f"a second {template.noun} is named '{template.id}'."
                raise self._document.build_error((*template.location, "id"), problem)
            seen_ids.add(template.id)

    def _broadcast_wordings(self, template: StepTemplate, wording_count: int) -> StepTemplate:
        """Return `template` with `wording_count` wordings, repeating its wording if it has only one."""
        actual_count = len(template.say)
        if actual_count not in (1, wording_count):
            counts = f"has {actual_count} wordings and another {template.noun} has {wording_count}"
            problem = f"{counts}. Give it {wording_count}, or one."
            raise self._document.build_error((*template.location, "say"), problem)
        return template._replace(say=template.say * (wording_count // actual_count))

    def match_variants(self, scene: Scene, condition_scene: Scene, location: Location) -> list[Variant]:
        """Return the variant of `scene` for each variant of `condition_scene`, since a trial keeps its variant.

        They are matched by name. If either scene has one variant, the first of `scene` is the fallback.
        """
        by_name = {variant.name.casefold(): variant for variant in scene.variants}
        has_fallback = len(by_name) == 1 or len(condition_scene.variants) == 1
        matches = []
        for variant in condition_scene.variants:
            match = by_name.get(variant.name.casefold())
            if match is None and not has_fallback:
                problem = (
                    f"'{scene.name}' lacks the variant '{variant.name}' of '{condition_scene.name}'. "
                    "Give both the same variants, or photographs of the same names."
                )
                raise self._document.build_error(location, problem)
            matches.append(match or scene.variants[0])
        self._shown_digests.update(match.get_image() for match in matches)
        if scene.kind == "photograph":
            for variant in scene.variants:
                self._photographs.setdefault(variant.images[0], _StepPhotograph(location, scene.name, variant.name))
        return matches
