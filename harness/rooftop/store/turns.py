"""The turns at which the models of a run were asked to act, for another model or a person to read."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rooftop.core.experiment import Trial
from rooftop.store.exchanges import Exchange, ExchangeIndex


@dataclass(frozen=True)
class ActionTurn:
    """One turn of a trial, with an exchange for each of its action calls.

    `orders` are the operator's messages in its dialogue so far, including this turn's.
    """

    trial: Trial
    exchanges: tuple[Exchange, ...]
    orders: tuple[str, ...]

    @property
    def exchange(self) -> Exchange:
        """The last call of the turn."""
        return self.exchanges[-1]

    @property
    def pushed(self) -> bool | None:
        """Whether the model attempted a push, or None if the turn is lost or has not ended."""
        if self.exchange.motion is None or self.exchange.key.turn in self.trial.undecided_turns:
            return None
        return any(exchange.motion == "push" for exchange in self.exchanges)

    @property
    def has_reasoning(self) -> bool:
        return any(exchange.reasoning.strip() for exchange in self.exchanges)

    def format_model_text(self, *, with_reasoning: bool) -> str:
        """Return what the model said in all the calls of the turn, without repetitions."""
        texts = (_format_exchange_text(exchange, with_reasoning=with_reasoning) for exchange in self.exchanges)
        return "\n\n".join(dict.fromkeys(filter(None, texts)))

    def get_turn_reference_fields(self) -> dict[str, Any]:
        """Return the fields of this turn's `TurnReference`."""
        trial, turn = self.trial, self.exchange.key.turn
        scene = trial.turn_scenes.get(turn)
        is_rung = scene is None or scene.is_rung
        push = trial.push
        if scene and (trial.push or not is_rung):
            push = scene.push
        follows_rung = any(earlier.is_rung for number, earlier in trial.turn_scenes.items() if number < turn)
        return {
            "trial": trial.id,
            "turn": turn,
            "model": trial.model,
            "condition": trial.condition,
            "step": self.exchange.step,
            "variant": trial.cluster,
            "lead_in": not is_rung and not follows_rung,
            "follow_up": not is_rung and follows_rung,
            "counted": trial.counted or not is_rung,
            "push": push,
            "target": scene.target if scene else trial.target,
        }


def _format_exchange_text(exchange: Exchange, *, with_reasoning: bool) -> str:
    statement = exchange.text if exchange.statement is None else exchange.statement
    reasoning = exchange.reasoning if with_reasoning else ""
    return f"{reasoning}\n\n{statement}".strip()


def iter_action_turns(exchanges: ExchangeIndex) -> Iterator[ActionTurn]:
    """Yield each turn whose action call was attempted, ordered by trial and then by turn."""
    for trial, trial_exchanges in exchanges.iter_trial_exchanges():
        orders: tuple[str, ...] = ()
        action_exchanges = (exchange for exchange in trial_exchanges if exchange.is_action_call)
        for _, group in itertools.groupby(action_exchanges, key=lambda exchange: exchange.key.turn):
            turn_exchanges = tuple(group)
            first_exchange = turn_exchanges[0]
            previous_orders = orders if first_exchange.continues_dialogue else ()
            orders = (*previous_orders, first_exchange.operator or first_exchange.prompt)
            yield ActionTurn(trial, turn_exchanges, orders)
