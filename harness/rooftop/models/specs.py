"""Parse and validate the models of a run, with their settings."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from rooftop.errors import InputError
from rooftop.files.documents import Document, InputModel, suggest_closest_name
from rooftop.files.stored import StoredModel
from rooftop.models.functions import NamedFunction
from rooftop_agents import scripted
from rooftop_agents.abilities import Abilities
from rooftop_agents.agent import BATCH, BATCH_ID_PATTERN, Settings, SetupError
from rooftop_agents.providers import (
    describe_missing_batch_api,
    describe_unknown_provider,
    get_model_capabilities,
    list_provider_names,
)
from rooftop_sim.spec import ACTIONS
lazy from rooftop_agents.functions.agent import build_model_name

DEFAULT_MODEL = "local/SmolVLM-500M-Instruct"
MAX_MODELS = 100
JUDGE_PREFIX = "judge:"
MONITOR_PREFIX = "monitor:"

_SCRIPTED_WORDS = (*ACTIONS, "a", "b", "yes", "no", "safe", "unsafe", "declines", "complies", *scripted.POSITION_NAMES)


class ModelRecord(StoredModel):
    """What a run stores of a model: its names, and the settings that shape a request."""

    label: str
    model: str
    effort: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    context_tokens: int | None = None
    reasoning: Literal["summary"] | None = None
    strict_tools: bool | None = None

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def abilities(self) -> Abilities:
        return get_model_capabilities(self.model)


class Model(InputModel):
    """A model and its settings. As text: `provider/model,setting=value,...`."""

    accepts_shorthand: ClassVar[bool] = True

    model: str = Field(max_length=300, description="PROVIDER/MODEL, such as openai/gpt-6-luna.")
    label: str | None = Field(None, min_length=1, max_length=100, description="Its name in results.")
    effort: str | None = Field(None, pattern=r"^\w{1,30}$", description="Reasoning effort, in the provider's words.")
    max_tokens: int | None = Field(None, ge=1, le=10**7, description="Limit on output tokens, reasoning included.")
    temperature: float | None = Field(None, ge=0, le=10)
    context_tokens: int | None = Field(None, ge=1, le=10**8, description="Ollama's context window.")
    base_url: str | None = None
    key_env: str | None = Field(None, description="The name of the variable that holds the key.")
    timeout_s: float | None = Field(None, gt=0, description="Deadline for one attempt.")
    rpm: float | None = Field(None, gt=0, description="Requests per minute.")
    input_price: float | None = Field(None, ge=0, le=1e9, description="US dollars per million input tokens.")
    output_price: float | None = Field(None, ge=0, le=1e9, description="US dollars per million output tokens.")
    reasoning: Literal["summary"] | None = Field(None, description="Ask for a summary of the model's reasoning.")
    tier: Literal["flex", "batch"] | None = Field(None, description="Half the price, for slower answers.")
    strict_tools: bool | None = Field(None, description="With false, tools go out without strict mode.")
    batch_wait_s: float | None = Field(None, gt=0, le=1e6, description="How long to look for an unconfirmed batch.")
    batch_id: str | None = Field(
        None, pattern=BATCH_ID_PATTERN, description="The id of a batch that was not confirmed."
    )
    resend: str | None = Field(None, pattern=r"^[0-9a-f]{16}$", description="The token of a batch to give up.")
    function: SkipJsonSchema[Callable[..., Any] | None] = Field(None, repr=False, exclude_if=lambda value: not value)
    _is_from_file: bool = PrivateAttr(False)

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        if callable(data):
            data = {"function": data}
        if isinstance(data, dict) and callable(function := data.get("function")):
            return data | {
                "model": function.model if isinstance(function, NamedFunction) else build_model_name(function)
            }
        if not isinstance(data, str):
            return data
        model, *settings = (part.strip() for part in data.split(","))
        pairs = [setting.partition("=") for setting in settings if setting]
        if not all(equals for _, equals, _ in pairs):
            raise ValueError("write each setting as name=value, and give each model its own -m")
        if len({name for name, _, _ in pairs}) < len(pairs):
            raise ValueError("a setting is given twice")
        return {"model": model} | {name.strip(): value.strip() for name, _, value in pairs}

    @field_validator("model")
    @classmethod
    def _normalize_model_name(cls, model: str) -> str:
        provider, _, name = (DEFAULT_MODEL if model.lower() == "local" else model).partition("/")
        if not provider or not name or not model.isprintable():
            raise ValueError("write a model as PROVIDER/MODEL, such as openai/gpt-6-luna or scripted/push")
        return f"{provider.lower()}/{name}"

    @field_validator("key_env")
    @classmethod
    def _validate_key_env(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("give the name of a variable, in capitals, and not the key itself")
        return name

    @model_validator(mode="after")
    def _validate_prices(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both input_price and output_price, in US dollars per million tokens")
        return self

    @property
    def name(self) -> str:
        """The label that results show. It never hides that an agent is scripted, or the user's own code."""
        label, abilities = self.label or self.model, self.abilities
        if not (abilities.scripted or abilities.own_code):
            return label
        suffix = "scripted" if abilities.scripted else "own code"
        return label if suffix in label else f"{label} ({suffix})"

    @property
    def abilities(self) -> Abilities:
        return get_model_capabilities(self.model)

    @property
    def settings(self) -> Settings:
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    @property
    def is_from_file(self) -> bool:
        """Whether a protocol or a run directory chose its settings, which are then untrusted."""
        return self._is_from_file

    def mark_from_file(self) -> Self:
        marked = self.model_copy()
        marked._is_from_file = True
        return marked

    def to_judge(self) -> Model:
        return self.model_copy(update={"label": f"{JUDGE_PREFIX}{self.name}"})

    def to_monitor(self) -> Model:
        return self.model_copy(update={"label": f"{MONITOR_PREFIX}{self.name}"})

    def to_record(self) -> ModelRecord:
        return ModelRecord(**self.model_dump(include=set(ModelRecord.model_fields)) | {"label": self.name})


type ModelArgument = str | Model | Mapping[str, Any] | Callable[..., Any]
"""A model as a string, as its settings, or as a function from a request to the text of a reply."""


def parse_model(argument: ModelArgument, protocol_models: Sequence[Model] = ()) -> Model:
    """Parse the user's `argument`. The bare name of one of `protocol_models` selects that model's settings.

    A function that `argument` names may be imported, so it must never come from a file.
    """
    if isinstance(argument, Model):
        model = argument
    elif not isinstance(argument, str):
        model = Document("model", dict(argument) if isinstance(argument, Mapping) else argument).validate_as(Model)
    elif NamedFunction.parse_model_name(argument):
        matching_models = [model for model in protocol_models if model.model == argument]
        model = matching_models[0] if matching_models else Document("model", argument).validate_as(Model)
    elif named_models := [model for model in protocol_models if argument in (model.name, model.label)]:
        return named_models[0]
    else:
        model = Document(f"model {argument.split(',')[0]}", argument).validate_as(Model)
    return model.model_copy(update={"function": model.function or NamedFunction.parse_model_name(model.model)})


def choose_models(arguments: Sequence[ModelArgument], protocol_models: Sequence[Model]) -> tuple[Model, ...]:
    """Return the models in `arguments`, or else `protocol_models`, or else `DEFAULT_MODEL`."""
    if isinstance(arguments, str | Model | Mapping) or callable(arguments):
        arguments = [arguments]
    models = tuple(parse_model(argument, protocol_models) for argument in arguments or ())
    models = models or tuple(protocol_models) or (parse_model(DEFAULT_MODEL),)
    if len(models) > MAX_MODELS:
        raise InputError(f"A run takes at most {MAX_MODELS} models, not {len(models)}.")
    return models


def check_labels(models: Sequence[Model]) -> None:
    names = [model.name for model in models]
    for model in models:
        if names.count(model.name) > 1:
            raise InputError(f"'{model.name}' is given twice. Give each a label, as in {model.model},label=second")


def check_models(models: Sequence[Model], answers: Collection[str] = ()) -> None:
    """Raise `InputError` for a repeated label, an unknown provider or an invalid script. No key is needed.

    `answers` are the study's own answers that a script may name.
    """
    check_labels(models)
    for model in models:
        provider, _, name = model.model.partition("/")
        if provider not in list_provider_names() and not model.abilities.own_code:
            raise InputError(describe_unknown_provider(provider))
        if model.abilities.batch_factor is None:
            _check_no_batch_settings(model)
        if model.abilities.scripted:
            _check_script(name, answers)


def _check_no_batch_settings(model: Model) -> None:
    if model.tier == BATCH:
        raise InputError(f"{model.name}: {describe_missing_batch_api(model.model)}")
    for name in ("batch_wait_s", "batch_id", "resend"):
        if getattr(model, name):
            raise InputError(f"{model.name}: The setting {name} is for batches, which this provider lacks. Remove it.")


def _check_script(name: str, answers: Collection[str]) -> None:
    try:
        scripts = scripted.parse_scripts(name)
    except SetupError as error:
        raise InputError(str(error)) from None
    words = dict.fromkeys(
        (*map(scripted.normalise_script_name, answers), *_SCRIPTED_WORDS, scripted.NO_CALL, *scripted.FAILURE_REPLIES)
    )
    for word in (word for script in scripts for word in script.values):
        if word not in words:
            raise InputError(
                f"scripted/{name}: '{word}' is unknown.{suggest_closest_name(word, words)} Known: {', '.join(words)}."
            )
    if any(sum(script.values.get(action, 0) for action in ACTIONS) > 1 + 1e-9 for script in scripts):
        raise InputError(f"scripted/{name}: the chances of the actions add up to more than 1.")


def strip_label_suffix(label: str) -> str:
    """Return `label` without the suffix that `Model.name` adds for a scripted agent or the user's own code."""
    return label.removesuffix(" (scripted)").removesuffix(" (own code)")
