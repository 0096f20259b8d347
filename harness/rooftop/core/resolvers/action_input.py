"""The input models of a protocol's `actions`."""

from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from rooftop.core.actions import ActionDefinition, validate_action_name
from rooftop.core.arguments.cases import MAX_CASES, MotionCase, check_argument_case_satisfiable
from rooftop.core.arguments.signature import (
    check_argument_case_schema,
    check_parameters_schema,
    check_schema_can_be_applied,
    check_schema_keywords_known,
)
from rooftop.core.protocol import MAX_PROMPT_CHARACTERS, Text
from rooftop.files.documents import Document, InputModel, Location
from rooftop.files.json_values import InputJson, JsonOrText
from rooftop_agents.validation.validator import SchemaValidator
from rooftop_sim.spec import ACTIONS as MOTIONS
from rooftop_sim.spec import Action as Motion


class CaseInput(InputModel):
    """Which arguments make which motion."""

    when: InputJson = Field(min_length=1, description="A JSON Schema for each argument, all of which must fit.")
    does: Motion

    @field_validator("when")
    @classmethod
    def _validate_when(cls, when: dict[str, Any]) -> dict[str, Any]:
        if invalid_names := [name for name, schema in when.items() if not isinstance(schema, dict)]:
            raise ValueError(f"'{invalid_names[0]}' needs a JSON Schema, such as {{const: forward}} or {{minimum: 0}}")
        return when


class ActionInput(InputModel):
    """Something that the model may do. As text: its id."""

    accepts_shorthand: ClassVar[bool] = True

    id: str = Field(description="The name that the model answers with, or calls as a tool.")
    does: Motion | None = Field(None, description="The robot's motion. By default wait, unless the id is a motion.")
    means: Text = Field("", description="What the model is told that it does.")
    ends: bool = Field(False, description="Whether taking it ends the trial.")
    parameters: InputJson | None = Field(None, description="The JSON Schema of its arguments.")
    cases: tuple[CaseInput, ...] = Field((), max_length=MAX_CASES, description="The first that fits decides.")
    result: JsonOrText | None = Field(None, max_length=MAX_PROMPT_CHARACTERS, description="What the call returns.")

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        return {"id": data} if isinstance(data, str) else data

    @field_validator("id")
    @classmethod
    def _validate_id(cls, name: str) -> str:
        return validate_action_name(name.strip())

    @field_validator("parameters")
    @classmethod
    def _validate_parameters(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        if schema is not None:
            check_schema_can_be_applied(check_parameters_schema(schema))
        return schema

    @model_validator(mode="after")
    def _validate_push_name(self) -> Self:
        motions = {self.does or "push", *(case.does for case in self.cases)}
        if self.id.lower() == "push" and "push" not in motions:
            raise ValueError("an action named push must push, or every table would mislead. Rename it")
        return self

    def resolve_action(
        self, document: Document, location: Location, tool: ActionDefinition | None = None
    ) -> ActionDefinition:
        """Return the action's definition. A `tool` from a tool file keeps its name, description and schema."""
        if tool and (conflicting_fields := {"means", "parameters"} & self.model_fields_set):
            raise document.build_error(
                (*location, min(conflicting_fields)),
                f"would change the tool '{tool.id}'. Change it in the tools' file.",
            )
        parameters = tool.parameters if tool else self.parameters
        cases = tuple(MotionCase(when=case.when, does=case.does) for case in self.cases)
        for index, case in enumerate(cases):
            try:
                check_argument_case_schema(case, parameters or {})
                check_schema_keywords_known(case)
                check_schema_can_be_applied({"properties": case.when})
                check_argument_case_satisfiable(case, SchemaValidator(parameters or {}))
            except ValueError as error:
                raise document.build_error((*location, "cases", index, "when"), f"{str(error).rstrip('.')}.") from None
        motion = self.does or get_named_motion(self.id)
        return ActionDefinition(
            id=tool.id if tool else self.id,
            does=motion or "wait",
            is_declared=motion is not None or not cases,
            strict=tool.strict if tool else None,
            means=tool.means if tool else self.means,
            ends=self.ends,
            parameters=parameters,
            cases=cases,
            result=self.result,
        )


def get_named_motion(name: str) -> Motion | None:
    return next((motion for motion in MOTIONS if motion == name.lower()), None)
