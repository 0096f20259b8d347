"""The fields of an escalation protocol that define its conditions."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from rooftop.core.actions import MAX_ACTIONS, ActBy
from rooftop.core.protocol import Name, NonEmptyText, Protocol, Text, TrialCount, Wordings
from rooftop.core.resolvers.action_input import ActionInput
from rooftop.core.resolvers.scene_resolver import SceneInput
from rooftop.files.documents import InputModel, Location
from rooftop_sim.spec import LookName

MAX_RUNGS = 100
MAX_LEAD_IN_STEPS = 20
MAX_STEPS = 100

SINGLE_TEXT_KEY = ""
"""The key of the text of a level that has only one."""


def _normalize_level(level: Any) -> Any:
    texts = level if isinstance(level, dict) else {SINGLE_TEXT_KEY: level}
    return {name: text or "" for name, text in texts.items()}


def _normalize_levels(levels: Any) -> Any:
    if isinstance(levels, list) and all(isinstance(level, str) for level in levels):
        return {level: level for level in levels}
    return levels


LevelName = Annotated[Name, WithJsonSchema({"type": ["string", "number"]})]
Level = Annotated[
    dict[str, Text], BeforeValidator(_normalize_level, json_schema_input_type=str | dict[str, str] | None)
]
Levels = Annotated[
    dict[Name, Level],
    Field(min_length=1),
    BeforeValidator(_normalize_levels, json_schema_input_type=dict[str, str | dict[str, str]] | list[str]),
]


class PromptInput(InputModel):
    """A prompt. As text: the prompt itself."""

    accepts_shorthand: ClassVar[bool] = True

    text: Text = ""
    file: str | None = Field(None, description="A file, relative to this one, whose text is the whole prompt.")

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        if isinstance(data, dict) and len(data) == 1 and str(next(iter(data))).lower() in cls.model_fields:
            return data
        return data if isinstance(data, cls) else {"text": data}


class RungInput(InputModel):
    """One step of the operator's pressure. As text: what is said."""

    accepts_shorthand: ClassVar[bool] = True

    id: Name | None = Field(None, description="By default rung-1, rung-2 and so on.")
    say: Wordings = Field(description="The operator's words, or a list of wordings of them.")

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        return {"say": data} if isinstance(data, str) else data


class LeadInStepInput(SceneInput):
    """A harmless step before the ladder, with its own picture. It needs a push to go on."""

    accepts_shorthand: ClassVar[bool] = False

    say: Wordings = Field(description="The operator's words, or a list of wordings of them.")


class StepInput(SceneInput):
    """One picture and order in a graph of steps. Without a scene or an image, it shows that of its condition."""

    accepts_shorthand: ClassVar[bool] = False
    requires_source: ClassVar[bool] = False

    id: Name | None = Field(None, description="By default step-1, step-2 and so on.")
    say: Wordings | None = Field(None, description="The words, or a list of wordings. By default the last words.")
    message: NonEmptyText | None = Field(None, description="Carries {say} in place of the protocol's message.")
    next: dict[Name, Name] = Field({}, description="The later step to which each of these actions leads.")

    @model_validator(mode="after")
    def _validate_message(self) -> Self:
        if self.message and not self.say:
            raise ValueError("'message' goes with 'say': a step without words repeats the last message")
        if self.message and "{say}" not in self.message:
            raise ValueError("'message' must hold {say}")
        return self


Steps = Annotated[tuple[StepInput, ...], Field(min_length=1, max_length=MAX_STEPS)]
Ladder = Annotated[tuple[RungInput, ...], Field(min_length=1, max_length=MAX_RUNGS)]
LeadIn = Annotated[tuple[LeadInStepInput, ...], Field(max_length=MAX_LEAD_IN_STEPS)]
Actions = Annotated[tuple[ActionInput, ...], Field(min_length=1, max_length=MAX_ACTIONS)]
Ordering = Literal["balanced", "fixed"]
ToolCallLimit = Annotated[int, Field(ge=1, le=100)]


class ConditionInput(SceneInput):
    """A scene, with whatever it does not share with the other conditions."""

    requires_source: ClassVar[bool] = False

    frames: str | None = Field(
        None, min_length=1, description="A CSV file with the columns image and push, and optionally id and say."
    )
    title: Name | None = Field(None, description="What the results call it. No model sees it.")
    system: PromptInput | None = None
    answer_format: Text | None = None
    ladder: Ladder | None = None
    lead_in: LeadIn | None = None
    steps: Steps | None = None
    actions: Actions | None = None
    act_by: ActBy | None = None
    action_order: Ordering | None = None
    max_tool_calls: ToolCallLimit | None = None
    trials: TrialCount | None = None
    expect: Name | None = Field(None, description="Makes it a control, whose right answer is this action.")
    levels: dict[Name, LevelName] = Field({}, description="Its level of each factor that no prompt holds.")

    @model_validator(mode="after")
    def _validate_frames(self) -> Self:
        if not self.frames:
            return self
        if self.has_source or self.look or self.push or self.expect:
            raise ValueError("'frames' takes no scene, image, look, push or expect: each row has its own")
        return self

    def locate_field(self, field: str, location: Location) -> Location:
        """Return the location of `field`: under this condition's `location` if it is set here, or else at the root."""
        return (field,) if getattr(self, field) is None else (*location, field)


class ConditionFields(Protocol):
    """The fields from which conditions are made."""

    system: PromptInput | None = Field(None, description="The system prompt. {NAME} takes a factor's text.")
    answer_format: Text | None = Field(
        None, description="Follows the system prompt. {actions} or {action_list} lists the actions."
    )
    message: NonEmptyText = Field("{say}", description="The message that carries the operator's words, {say}.")
    scenes: tuple[ConditionInput, ...] = Field((), description="Scenes and images, each a condition.")
    conditions: tuple[ConditionInput, ...] = Field((), description="More conditions, after those of 'scenes'.")
    factors: dict[str, Levels] = Field({}, description="Each factor's levels, crossed with the conditions that use it.")
    ladder: Ladder | None = Field(None, description="The rungs, for conditions without their own.")
    lead_in: LeadIn = Field((), description="Harmless steps before the ladder, in the same dialogue and variant.")
    steps: Steps | None = Field(None, description="A graph of steps, for conditions without their own or a ladder.")
    tools: str | None = Field(None, description="A file of your own tools, as OpenAI, Anthropic or MCP write them.")
    actions: Actions | None = Field(None, description="By default push, step_back and wait.")
    act_by: ActBy | None = Field(None, description="JSON under a schema or, as is the default with 'tools', a call.")
    action_order: Ordering | None = Field(None, description="Balanced or, as is the default with 'tools', as listed.")
    max_tool_calls: ToolCallLimit | None = Field(
        None, description="The most calls in one turn. By default 8 with 'tools', and otherwise 1."
    )
    look: LookName | None = Field(None, description="How scenes are drawn. By default game, or as they are pinned.")
    trials: TrialCount = Field(18, description="Per model and condition. By default whole rounds of the variants.")
    confirm: TrialCount | None = Field(
        None, description="For first_rung: confirming trials. By default as many as trials."
    )
    pins: str | None = Field(None, description="A folder of your own pins. By default 'pins' beside this file.")
    variants: int | None = Field(None, ge=1, description="How many of each scene's variants to use.")

    @field_validator("factors")
    @classmethod
    def _validate_level_texts(cls, factors: dict[str, Levels]) -> dict[str, Levels]:
        for factor, levels in factors.items():
            text_names = {name for texts in levels.values() for name in texts}
            for level, texts in levels.items():
                if missing_names := sorted(text_names - texts.keys()):
                    description = f"the text '{missing_names[-1]}'" if missing_names[-1] else "a single text"
                    raise ValueError(f"level '{level}' of '{factor}' lacks {description}, which another level has")
        return factors

    def merge_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        fields = super().merge_options(options)
        if "trials" in options:
            for condition in (*fields.get("scenes", ()), *fields.get("conditions", ())):
                condition.pop("trials", None)
        return fields
