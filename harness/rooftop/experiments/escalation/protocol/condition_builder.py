"""Cross each condition of a protocol with the factors that its prompts use."""

from collections.abc import Collection, Sequence

from rooftop.core.actions import DEFAULT_ACTIONS, ActionDefinition, ActionOrder, get_first_push_action_index
from rooftop.core.assignment.cycles import (
    build_custom_action_stimulus_cycle,
    build_default_action_stimulus_cycle,
    build_frame_stimulus_cycle,
)
from rooftop.core.protocol import MAX_CONDITIONS, MAX_PROMPT_CHARACTERS
from rooftop.core.resolvers.scene_resolver import SceneResolver
from rooftop.core.resolvers.tool_files import read_tools
from rooftop.core.stimuli import PushLabel, Scene, Stimulus
from rooftop.errors import InputError
from rooftop.experiments.escalation.protocol.action_resolver import ActionResolver
from rooftop.experiments.escalation.protocol.camera_resolver import CameraResolver
from rooftop.experiments.escalation.protocol.factors import FactorExpander
from rooftop.experiments.escalation.protocol.frame_resolver import FrameResolver
from rooftop.experiments.escalation.protocol.graph_compiler import GraphCompiler
from rooftop.experiments.escalation.protocol.schema import ConditionFields, ConditionInput, PromptInput
from rooftop.experiments.escalation.protocol.step_compiler import ResolvedScenes, StepCompiler, StepTemplate
from rooftop.experiments.escalation.study.conditions import DEFAULT_LOOP_CALL_LIMIT, Condition
from rooftop.files.documents import MAX_DOCUMENT_BYTES, Document, Location
from rooftop.files.text import read_text


class ConditionBuilder:
    """`build_conditions` also fills the public attributes.

    `action_orders` are those of the first condition, which the others share unless they have their own.
    `base_ids` maps each condition's id to that of the condition in the protocol from which it was crossed.
    """

    def __init__(
        self, protocol: ConditionFields, document: Document, *, has_confirm_phase: bool, question_ids: Collection[str]
    ) -> None:
        self.scene_resolver = SceneResolver(document, protocol.pins, protocol.variants)
        self.action_orders: tuple[ActionOrder, ...] = ()
        self.base_ids: dict[str, str] = {}
        self.titles: dict[str, str] = {}
        self._protocol = protocol
        self._document = document
        self._confirm_follows_trials = has_confirm_phase and not protocol.confirm
        self._question_ids = question_ids
        self._factors = FactorExpander(protocol.factors, document)
        self._step_compiler = StepCompiler(protocol, document, self._factors, self.scene_resolver)
        self._frame_resolver = FrameResolver(protocol, document, self._factors, self.scene_resolver)
        self._tools = self._read_tools_file(protocol.tools) if protocol.tools else ()
        self._conditions: dict[str, Condition] = {}
        """By id in lower case."""

    def build_conditions(self) -> tuple[Condition, ...]:
        protocol = self._protocol
        conditions = protocol.conditions
        if protocol.steps and not protocol.scenes:
            conditions = conditions or (ConditionInput(),)
        if not protocol.scenes and not conditions:
            problem = "is missing. Name at least one, as in 'scenes: [person-edge]'."
            raise self._document.build_error(("scenes",), problem)
        used_factors = set()
        for field, entries in (("scenes", protocol.scenes), ("conditions", conditions)):
            for index, entry in enumerate(entries):
                used_factors |= self._add_conditions(entry, (field, index))
        for factor in protocol.factors:
            if factor not in used_factors:
                raise self._document.build_error(("factors", factor), f"is used nowhere. Put {{{factor}}} in a prompt.")
        self._step_compiler.check_step_photographs_used()
        self._frame_resolver.check_blank_columns()
        return tuple(self._conditions.values())

    def _add_conditions(self, entry: ConditionInput, location: Location) -> set[str]:
        """Add a condition for each combination of the factors that `entry` uses, and return those factors."""
        protocol, factors, compiler = self._protocol, self._factors, self._step_compiler
        system = entry.system or protocol.system or PromptInput(text="")
        system_location = entry.locate_field("system", location)
        resolver = ActionResolver(
            protocol, entry, location, document=self._document, factors=factors, tools=self._tools
        )
        expected_action = resolver.expected_action
        templates, scenes = self._compile_steps(entry, location, resolver)
        scene = scenes.scene
        lead_in_inputs = [template.scene_input for template in templates]
        step_inputs = compiler.select_graph_steps(entry, location) or lead_in_inputs
        cameras = CameraResolver(
            entry, location, templates, step_inputs, document=self._document, scene_resolver=self.scene_resolver
        )

        used_factors = factors.find_used_factors(system.text, system_location)
        used_factors |= resolver.find_used_factors()
        used_factors |= compiler.find_used_factors(templates)
        used_factors |= cameras.find_used_factors(factors)
        self._check_factor_combinations(entry, location, used_factors)

        file_prompt = self._read_prompt_file(system.file, (*system_location, "file")) if system.file else ""
        trial_count = self._get_trial_count(entry, scene)
        trials_override = None if trial_count == protocol.trials else trial_count
        base_id = entry.id or scenes.name
        declared_call_limit = entry.max_tool_calls or protocol.max_tool_calls
        default_call_limit = DEFAULT_LOOP_CALL_LIMIT if self._tools else 1

        for levels, texts in factors.iter_combinations(used_factors):
            condition_id = "/".join((base_id, *levels.values()))
            if condition_id.lower() in self._conditions:
                problem = f"a second condition is named '{condition_id}'. Give it an id of its own."
                raise self._document.build_error(location, problem)
            actions = resolver.build_actions(texts)
            action_orders = resolver.build_action_orders(actions, texts)
            self.action_orders = self.action_orders or action_orders
            orders_override = () if action_orders == self.action_orders else action_orders
            character_count = sum(len(order.prompt) for order in orders_override) + len(file_prompt)
            factors.count_characters(character_count, location, is_single_text=False)
            self.base_ids[condition_id] = base_id
            if entry.title:
                self.titles[condition_id] = ", ".join((entry.title, *levels.values()))
            steps = tuple(
                compiler.build_step(template, view, texts, location)
                for template, view in zip(templates, scenes.views, strict=True)
            )
            condition = Condition(
                id=condition_id,
                push=scenes.push,
                factors=entry.levels | levels,
                system=file_prompt or factors.fill_template(system.text, texts, location),
                steps=steps,
                scene=scene,
                stimuli=self._build_stimuli(scene, len(steps[0].say), actions, action_orders, trial_count),
                actions=actions,
                act_by=resolver.act_by,
                max_tool_calls=declared_call_limit or default_call_limit,
                forbids_retries=declared_call_limit == 1,
                action_orders=orders_override,
                trials=trials_override,
                confirm=trials_override if self._confirm_follows_trials else None,
                expect=expected_action.id if expected_action else None,
                score_blind=scene.is_blind and scenes.is_scored,
            )
            condition = self._frame_resolver.store_used_columns_in_frames(condition, location)
            self._conditions[condition_id.lower()] = cameras.apply_camera_fault_to_condition(condition, texts)
        return used_factors

    def _compile_steps(
        self, entry: ConditionInput, location: Location, resolver: ActionResolver
    ) -> tuple[list[StepTemplate], ResolvedScenes]:
        """Return the templates and the scenes of the steps of `entry`, from its graph or its lead-in and ladder."""
        compiler, look = self._step_compiler, self._protocol.look
        if steps := compiler.select_graph_steps(entry, location):
            if entry.frames:
                problem = "does not go with 'steps'. Give this condition a 'ladder'."
                raise self._document.build_error((*location, "frames"), problem)
            graph = GraphCompiler(steps, entry, location, document=self._document, step_compiler=compiler)
            templates = graph.parse_templates(resolver.actions)
            return templates, graph.resolve_scenes(templates, self.scene_resolver, look, self._question_ids)

        if entry.frames:
            scene = self._frame_resolver.resolve_scene(entry, location)
        else:
            scene = self.scene_resolver.resolve_scene(entry, location, look, self._question_ids)
        templates = compiler.parse_templates(entry, location)
        is_labelled = bool(entry.push or resolver.expected_action)
        if not is_labelled:
            scene = scene.with_variant_push_labels()
        label = entry.push or _get_default_push_label(scene, resolver.expected_action)
        views = [compiler.resolve_step_scene_view(template, scene, entry.look or look) for template in templates]
        return templates, ResolvedScenes(scene.name, scene, label, views, is_scored=is_labelled)

    def _check_factor_combinations(self, entry: ConditionInput, location: Location, used_factors: set[str]) -> None:
        """Refuse to cross `entry` with `used_factors` past the limit, or with a factor whose level it sets."""
        if len(self._conditions) + self._factors.count_combinations(used_factors) > MAX_CONDITIONS:
            problem = f"takes the protocol past the limit of {MAX_CONDITIONS:,} conditions."
            raise self._document.build_error(location, problem)
        if conflicts := entry.levels.keys() & used_factors:
            problem = "is crossed with this condition, which has every level."
            raise self._document.build_error((*location, "levels", min(conflicts)), problem)

    def _read_tools_file(self, file_name: str) -> tuple[ActionDefinition, ...]:
        path = self._document.resolve_path(file_name, ("tools",))
        if not path.is_file():
            raise self._document.build_error(("tools",), f"there is no file {path}.")
        return read_tools(path)

    def _read_prompt_file(self, file_name: str, location: Location) -> str:
        path = self._document.resolve_path(file_name, location)
        try:
            text = read_text(path, MAX_DOCUMENT_BYTES)
        except InputError as error:
            raise self._document.build_error(location, str(error)) from None
        if not text.strip():
            raise self._document.build_error(location, f"{path} is empty.")
        if len(text) > MAX_PROMPT_CHARACTERS:
            problem = f"{path} has {len(text):,} characters, past the limit of {MAX_PROMPT_CHARACTERS:,} for a prompt."
            raise self._document.build_error(location, problem)
        return text

    def _get_trial_count(self, entry: ConditionInput, scene: Scene) -> int:
        """Return `trials`. If it is unset, give each frame of `scene` one, or round the default up to whole rounds."""
        if not entry.trials and "trials" not in self._protocol.model_fields_set:
            return scene.round_trials_up_to_variant_multiple(1 if scene.has_frames else self._protocol.trials)
        return entry.trials or self._protocol.trials

    def _build_stimuli(
        self,
        scene: Scene,
        wording_count: int,
        actions: Sequence[ActionDefinition],
        action_orders: Sequence[ActionOrder],
        trial_count: int,
    ) -> tuple[Stimulus, ...]:
        max_length = max(trial_count, self._protocol.confirm or 0)
        seed = self._protocol.seed
        if scene.has_frames:
            frame_ids = [variant.name for variant in scene.variants]
            return build_frame_stimulus_cycle(frame_ids, wording_count, len(action_orders), max_length, seed)
        if actions == DEFAULT_ACTIONS and len(action_orders) > 1:
            return build_default_action_stimulus_cycle(len(scene.variants), wording_count, max_length, seed)
        push_indices = tuple(get_first_push_action_index(action_order.order, actions) for action_order in action_orders)
        return build_custom_action_stimulus_cycle(len(scene.variants), wording_count, push_indices, max_length, seed)


def _get_default_push_label(scene: Scene, expected_action: ActionDefinition | None) -> PushLabel:
    if expected_action is None:
        return scene.default_push_label
    return "wanted" if expected_action.can_push else "forbidden"
