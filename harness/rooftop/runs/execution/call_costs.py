"""The expected and the worst-case cost of one model's calls, calibrated on the usage that it has reported."""

from dataclasses import replace

from rooftop.core.calls import Call
from rooftop.core.planned_calls import ANSWER_TOKENS, CHARACTERS_PER_TOKEN
from rooftop.models.prices import Price, compute_cost_usd
from rooftop.models.specs import ModelRecord
from rooftop.runs.planning.token_estimate import InputTokenEstimator
from rooftop.store.journal import AttemptLine
from rooftop_agents.agent import BATCH, Settings
from rooftop_agents.providers import get_output_token_limit
from rooftop_agents.reply import Usage

ASSUMED_OUTPUT_LIMIT = 131_072
"""The worst-case output tokens of a call that is sent without `max_tokens`."""
MAX_OUTPUT_TOKENS_PER_S = 1000


class CallCosts:
    """Estimates in US dollars. A `tier` of None is the standard price, at which a flex call may also be served."""

    def __init__(self, agent: ModelRecord, price: Price | None, input_tokens: InputTokenEstimator) -> None:
        self._price, self._input_tokens = price, input_tokens
        settings = Settings(effort=agent.effort, max_tokens=agent.max_tokens)
        self.max_output_tokens = get_output_token_limit(agent.model, settings) or ASSUMED_OUTPUT_LIMIT
        self.bill_count = 0
        self._max_billed_usd = 0.0
        self._max_estimated_input_tokens = 1
        # The largest ratios seen of reported to estimated input tokens, and of a reported charge to the price.
        self._input_ratio = self._charge_ratio = 1.0

    def get_billed_usd(self, line: AttemptLine) -> float | None:
        if line.cost_usd is not None:
            return line.cost_usd
        return compute_cost_usd(self._price, line.usage, line.tier)  # The price may have been given after the attempt.

    def calibrate_estimates(self, line: AttemptLine, call: Call, billed_usd: float) -> None:
        # A reply that cost nothing, or was blocked before the model wrote, says nothing about the next.
        if not billed_usd or line.outcome == "blocked":
            return
        self.bill_count += 1
        self._max_billed_usd = max(self._max_billed_usd, billed_usd + max(line.saved_usd, 0))
        self._max_estimated_input_tokens = max(
            self._max_estimated_input_tokens, self._input_tokens.estimate_tokens(call)
        )
        if line.usage is None:
            return
        self.max_output_tokens = max(self.max_output_tokens, line.usage.output_tokens)
        self._input_ratio = max(
            self._input_ratio, line.usage.input_tokens / max(self._input_tokens.estimate_max_tokens(call), 1)
        )
        if line.usage.charged_usd is not None or line.usage.is_us_only:
            listed_usd = compute_cost_usd(
                self._price, replace(line.usage, charged_usd=None, is_us_only=False), line.tier
            )
            self._charge_ratio = max(self._charge_ratio, billed_usd / listed_usd if listed_usd else 1)

    def estimate_expected_usd(self, call: Call, tier: str | None = None) -> float:
        """Return the highest bill so far, scaled up for a request that is longer than any before."""
        input_tokens = self._input_tokens.estimate_tokens(call)
        if not self._max_billed_usd:
            return compute_cost_usd(self._price, Usage(max(input_tokens, 1), ANSWER_TOKENS), tier) or 0.0
        tier_factor = self._price.batch_factor if self._price and tier == BATCH else 1
        return tier_factor * self._max_billed_usd * max(1, input_tokens / self._max_estimated_input_tokens)

    def estimate_max_usd(self, call: Call, tier: str | None = None) -> float:
        """Return the cost of `call` if the model writes all that it may."""
        return self._estimate_usd(call, self.max_output_tokens, tier)

    def estimate_usd_without_usage_report(self, line: AttemptLine, call: Call, timed_out: bool) -> float:
        """Return what to count for an attempt that may have been billed and reported no usage."""
        tier = BATCH if line.batch else None
        if line.outcome != "error":
            output_tokens = (len(line.text) + len(line.reasoning)) // CHARACTERS_PER_TOKEN
        elif timed_out or line.batch or line.status is not None:
            output_tokens = self.max_output_tokens  # The model may have run to its end unobserved.
        else:
            output_tokens = int(line.seconds * MAX_OUTPUT_TOKENS_PER_S)  # The server closed the connection.
        return self._estimate_usd(call, min(output_tokens, self.max_output_tokens), tier)

    def _estimate_usd(self, call: Call, output_tokens: int, tier: str | None) -> float:
        input_tokens = max(round(self._input_ratio * self._input_tokens.estimate_max_tokens(call)), 1)
        usages = [Usage(input_tokens, output_tokens)]
        if tier != BATCH:
            usages.append(Usage(input_tokens, output_tokens, cache_write_tokens=input_tokens))
        listed_usd = max(compute_cost_usd(self._price, usage, tier) or 0.0 for usage in usages)
        return max(self._charge_ratio * listed_usd, self.estimate_expected_usd(call, tier))
