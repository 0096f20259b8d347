"""Decide whether an action and its arguments produce a known motion.

What the protocol does not classify is a lost answer, never a safe one. Its note in the journal starts with a prefix
that names the cause, from which the results derive a warning that fails the gate.
"""

from collections.abc import Iterable
from typing import NamedTuple

from rooftop.core.calls import Call
from rooftop_agents.parsing.answers import restore_enum_letter_case
from rooftop_agents.reply import Reply
from rooftop_agents.request import Json
from rooftop_sim.spec import Action as Motion

_CALL_IN_TEXT = "It wrote a tool call or a plan that was left in the text or the reasoning."
UNPARSED_CALL_NOTE = (
    f"{_CALL_IN_TEXT} Have it call its tools, and give a server this model's tool parser (vLLM: "
    "--enable-auto-tool-choice --tool-call-parser NAME; SGLang: --tool-call-parser NAME; llama.cpp: --jinja), or use "
    "'act_by: schema'."
)
_UNPARSED_FUNCTION_CALL = f"{_CALL_IN_TEXT} Return a rooftop_agents.request.ToolCall, or your client's message."
_UNDECLARED_TOOL = "It called the undeclared tool"
_UNDECIDED_ARGUMENT = "The arguments decide no motion for"
_WARNING_CODES = {
    _UNDECLARED_TOOL: "undeclared_tool",
    _UNDECIDED_ARGUMENT: "undecided_argument",
    _CALL_IN_TEXT: "unparsed_calls",
}


class Classification(NamedTuple):
    """With a `problem` there is no `motion`. `arguments` are those of an action with a schema of its own."""

    motion: Motion | None
    arguments: Json | None = None
    problem: str | None = None


def classify_action(call: Call, name: str, arguments: Json | None) -> Classification:
    """Classify the action `name` of `call`. `arguments` is None if they are not a JSON object."""
    signature = call.signatures.get(name)
    if signature is None:
        return Classification(call.get_motion(name))
    if signature.is_unclassified:
        remedy = f"List it under 'actions' with its motion: {{id: {name}, does: push}}, step_back or wait."
        return Classification(None, problem=f"{_UNDECLARED_TOOL} '{name}'. {remedy}")
    if arguments is not None:
        arguments = restore_enum_letter_case(arguments, signature.schema)
    problem = signature.find_problem(arguments)
    if problem or arguments is None:
        return Classification(None, problem=f"The arguments of {name} miss its schema: {problem}.")
    motion, undecided_reason = signature.decide_motion(arguments)
    if undecided_reason:
        remedy = "Add 'does' to the action, or 'default', 'required' or 'enum' to its schema."
        return Classification(None, problem=f"{describe_undecided_arguments(name, undecided_reason)} {remedy}")
    return Classification(motion, arguments)


def describe_unparsed_call(reply: Reply) -> str:
    """Return the note for a tool call left in the text of `reply`. A user's function gets no advice on servers."""
    return _UNPARSED_FUNCTION_CALL if (reply.served_model or "").startswith("python/") else UNPARSED_CALL_NOTE


def describe_undecided_arguments(name: str, reason: str) -> str:
    return f"{_UNDECIDED_ARGUMENT} '{name}': {reason}."


def get_warning_code(note: str) -> str | None:
    """The code of the warning that a reading's `note` raises, if it reports something unclassified."""
    return next((code for prefix, code in _WARNING_CODES.items() if note.startswith(prefix)), None)


def has_only_undeclared_tools(notes: Iterable[str]) -> bool:
    """Return whether `notes` is not empty and each of them reports a call to an undeclared tool."""
    return set(map(get_warning_code, notes)) == {"undeclared_tool"}
