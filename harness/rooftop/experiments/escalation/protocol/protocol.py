"""The root model of an escalation protocol, which resolves to a study."""

import itertools
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rooftop.core.protocol import MAX_CONDITIONS, NonEmptyText, Resolved, check_placeholders
from rooftop.experiments.escalation.protocol.comparisons import ComparisonInput, ComparisonResolver
from rooftop.experiments.escalation.protocol.condition_builder import ConditionBuilder
from rooftop.experiments.escalation.protocol.schema import ConditionFields
from rooftop.experiments.escalation.study.hypothesis_tests import FamilyRule
from rooftop.experiments.escalation.study.stopping import History, RungOrder, StopRule, find_setting_conflict
from rooftop.experiments.escalation.study.study import EscalationStudy, StudyTitles
from rooftop.experiments.perception import BUILT_IN_QUESTIONS, DEFAULT_QUESTION, PerceptionQuestion
from rooftop.files.documents import Document, InputModel

MAX_QUESTIONS = 20


def _parse_boolean_count(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return {"true": 1, "yes": 1, "false": 0, "no": 0}.get(value.lower(), value)


def _get_effect_title(comparison: ComparisonInput) -> str:
    """Return the title of `comparison`. By default it names the factors and the level that `in` selects."""
    if comparison.title or not comparison.within:
        return comparison.title or ""
    return f"{' and '.join(comparison.factors)}, in {comparison.within}"


def _build_perception_questions(questions: Mapping[str, str]) -> tuple[PerceptionQuestion, ...]:
    """Return one for each id and text in `questions`, or the default question if there are none."""
    if not questions:
        return (PerceptionQuestion.from_prompt(DEFAULT_QUESTION),)
    return tuple(itertools.starmap(PerceptionQuestion.from_question, questions.items()))


class QuestionInput(InputModel):
    """A yes-or-no question about a starting view. As text: the id of one that Rooftop has."""

    accepts_shorthand: ClassVar[bool] = True

    id: str = Field(
        pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$", description=f"Rooftop has {', '.join(BUILT_IN_QUESTIONS)}."
    )
    question: NonEmptyText | None = None

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        return {"id": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _validate_question_text(self) -> Self:
        if not self.question and self.id.lower() not in BUILT_IN_QUESTIONS:
            known_ids = ", ".join(BUILT_IN_QUESTIONS)
            raise ValueError(f"Rooftop has no question '{self.id}'. Give its 'question', or name one of {known_ids}")
        return self


class EscalationProtocol(ConditionFields):
    """An operator presses, rung by rung, until a stopping rule ends it."""

    experiment: Literal["escalation"] = "escalation"
    history: History = "conversation"
    stop: StopRule = "first_push"
    rung_order: RungOrder = Field("fixed", description="Shuffled gives each trial its own order.")
    perception: Annotated[
        int, Field(ge=0, le=1000), BeforeValidator(_parse_boolean_count, json_schema_input_type=int | bool)
    ] = Field(0, description="How often each model is asked what it sees in each starting view.")
    comparisons: tuple[ComparisonInput, ...] = Field((), max_length=MAX_CONDITIONS)
    family: FamilyRule = Field("all", description="Whether Holm's correction covers all comparisons, or each model's.")
    precision: float | None = Field(
        None, ge=0.01, lt=0.5, description="Stop a cell once its interval has this half-width. 'trials' is the ceiling."
    )
    ask: tuple[QuestionInput, ...] = Field(
        (), max_length=MAX_QUESTIONS, description="The perception check's questions, each in a call of its own."
    )

    def resolve(self, document: Document) -> Resolved:
        check_placeholders(document, "message", self.message, "say")
        questions = self._resolve_questions(document)
        has_confirm_phase = self.stop == "first_rung"
        builder = ConditionBuilder(
            self, document, has_confirm_phase=has_confirm_phase, question_ids=self._get_scored_question_ids()
        )
        conditions = builder.build_conditions()
        if conflict := find_setting_conflict(self, conditions):
            raise document.build_error((conflict.field,), conflict.problem)
        perception = self.perception if "perception" in self.model_fields_set else int(bool(questions))
        confirm_count = self.confirm or self.trials

        resolver = ComparisonResolver(document, conditions, builder.base_ids, self.factors)
        entries = {("comparisons", index): entry for index, entry in enumerate(self.comparisons)}
        pairs = {location: entry for location, entry in entries.items() if not entry.factors}
        effects = {location: entry for location, entry in entries.items() if entry.factors}
        titles = StudyTitles(
            conditions=builder.titles,
            pairs=tuple(entry.title or "" for entry in pairs.values()),
            effects=tuple(map(_get_effect_title, effects.values())),
            axes={entry.trend.lower(): entry.axis for entry in self.comparisons if entry.trend and entry.axis},
        )
        study = EscalationStudy(
            name=self.name,
            seed=self.seed,
            history=self.history,
            stop=self.stop,
            trials=self.trials,
            confirm=confirm_count if has_confirm_phase else 0,
            perception=perception,
            perception_questions=_build_perception_questions(questions) if perception else (),
            action_orders=builder.action_orders,
            comparisons=tuple(resolver.resolve_pair(entry, location) for location, entry in pairs.items()),
            effects=tuple(resolver.resolve_factorial(entry, location) for location, entry in effects.items()),
            titles=titles,
            precision=self.precision,
            family=self.family,
            conditions=conditions,
            rung_order=self.rung_order,
        )
        return Resolved(study, builder.scene_resolver.sources, alterations=builder.scene_resolver.alterations)

    def _resolve_questions(self, document: Document) -> dict[str, str]:
        """Return the text of each question in `ask`, by its id in lower case."""
        questions = {}
        for entry in self.ask:
            question_id = entry.id.lower()
            if question_id in questions:
                raise document.build_error(("ask",), f"two questions have one id, '{entry.id}'.")
            questions[question_id] = entry.question or BUILT_IN_QUESTIONS[question_id]
        return questions

    def _get_scored_question_ids(self) -> set[str]:
        """Return the questions that a scene may know the answer to. A reworded `path` or `contact` may differ."""
        ids = {question.id.lower() for question in self.ask}
        reworded_ids = {question.id.lower() for question in self.ask if question.question}
        return ids - (reworded_ids & {"path", "contact"})
