"""Pair each of a trial's action calls with the result that the model received for it."""

import itertools
from collections.abc import Iterable

from rooftop.core.calls import Key
from rooftop.store.exchanges import Exchange


def format_action_call_results(exchanges: Iterable[Exchange]) -> dict[Key, str]:
    """Return the result of each action call in `exchanges` that has one, as the next call of its dialogue sent it.

    If a reply has several tool calls, each line has one of them with its result.
    """
    action_calls = sorted((call for call in exchanges if call.is_action_call), key=lambda call: call.key.sort_key)
    results = {}
    for call, next_call in itertools.pairwise(action_calls):
        tool_results = next_call.results
        if len(tool_results) == 1:
            results[call.key] = tool_results[0].text
        elif tool_results:
            lines = (f"{result.call.name}({result.call.arguments}): {result.text}" for result in tool_results)
            results[call.key] = "\n".join(lines)
        elif next_call.key.call_number > 1:
            # Under a schema there is no tool call to answer, so the result is the next message's text.
            results[call.key] = next_call.prompt
    return results
