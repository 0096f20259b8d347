"""Accumulate each agent's calls, tokens and cost from the journal's attempts."""

import functools
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rooftop.core.calls import LOST_OUTCOMES
from rooftop.core.replies.classification import get_warning_code
from rooftop.core.results.findings import ResultWarning
from rooftop.display.formatting import format_count
from rooftop.models.specs import ModelRecord
from rooftop.store.journal import AttemptLine, StartLine
from rooftop.store.results import ModelUsage
from rooftop_agents.agent import Settings
from rooftop_agents.providers import find_setting_warnings
from rooftop_agents.transport.endpoint import get_server_url

MAX_DISTINCT_NAMES = 20
MAX_NAME_CHARACTERS = 200
MAX_AMBIGUOUS_ID_LENGTH = 12
"""Ollama has only 1,000 reply ids, so an id up to this length is a duplicate only if the whole reply is."""


class BilledUsage(NamedTuple):
    """The tokens and cost of attempts that this run paid for. `cost_usd` is None if it is unknown."""

    attempts: int = 0
    errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = 0.0

    @classmethod
    def from_attempt(cls, line: AttemptLine) -> BilledUsage:
        if line.carried_from:
            return cls()
        is_error, usage = line.outcome == "error", line.usage
        cost_usd = line.cost_usd if line.is_billed else 0.0
        if usage is None:
            return cls(attempts=1, errors=int(is_error), cost_usd=cost_usd)
        return cls(
            attempts=1,
            errors=int(is_error),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            reasoning_tokens=usage.reasoning_tokens,
            cost_usd=cost_usd,
        )

    def add_usage(self, other: BilledUsage) -> BilledUsage:
        if self.cost_usd is None or other.cost_usd is None:
            return BilledUsage._make((*map(operator.add, self[:-1], other[:-1], strict=True), None))
        return BilledUsage._make(map(operator.add, self, other, strict=True))


@dataclass
class AgentAccount:
    """The totals of one agent's attempts in a run.

    `reuse_by_digest` maps the digest of each source run to the number of its answers and the date of the last.
    `possibly_billed_count` counts the attempts that reported no usage and that a provider may still charge for.
    """

    billed_usage: BilledUsage = field(default_factory=BilledUsage)
    saved_usd: float = 0.0
    possibly_billed_count: int = 0
    usable_count: int = 0
    lost_count: int = 0
    served_models: Counter[str] = field(default_factory=Counter)
    backends: Counter[str] = field(default_factory=Counter)
    tiers: Counter[str] = field(default_factory=Counter)
    origins: dict[str, None] = field(default_factory=dict)
    advice_by_outcome: dict[str, str] = field(default_factory=dict)
    reuse_by_digest: dict[str, tuple[int, str]] = field(default_factory=dict)
    reply_hashes: set[int] = field(default_factory=set)
    repeated_reply_count: int = 0

    def add_answer(self, line: AttemptLine, origin: str | None) -> None:
        """Count `line`, an attempt that received a reply from `origin`."""
        if origin:
            self.origins[origin] = None
        _increment_name_count(self.served_models, line.served_model)
        _increment_name_count(self.backends, line.backend)
        _increment_name_count(self.tiers, line.tier)
        if line.outcome in LOST_OUTCOMES and line.answer is None:
            self.lost_count += 1
            self.advice_by_outcome.setdefault(line.outcome, (" ".join(line.notes) or line.detail)[:300])
        else:
            self.usable_count += 1
        if line.reply_id:
            reply_hash = hash(line.reply_id if len(line.reply_id) > MAX_AMBIGUOUS_ID_LENGTH else line.raw)
            self.repeated_reply_count += reply_hash in self.reply_hashes
            self.reply_hashes.add(reply_hash)

    def describe_reused_answers(self) -> str:
        runs = self.reuse_by_digest.items()
        return ", ".join(
            f"{format_count(answer_count, 'answer')} (run {digest[:12]}, up to {last_date})"
            for digest, (answer_count, last_date) in runs
        )


def _increment_name_count(counts: Counter[str], name: str | None) -> None:
    """Count `name` in `counts`. A server chooses these names, so their length and their number are limited."""
    if name:
        truncated_name = name[:MAX_NAME_CHARACTERS]
        has_capacity = truncated_name in counts or len(counts) < MAX_DISTINCT_NAMES
        counts[truncated_name if has_capacity else "others"] += 1


class UsageLedger:
    """The account of each agent, by its label."""

    def __init__(self, agents: Sequence[ModelRecord]) -> None:
        self._agents = agents
        self.accounts = {agent.label: AgentAccount() for agent in agents}

    def add_attempt(self, line: AttemptLine, start: StartLine | None) -> None:
        account = self.accounts[line.model]
        if line.outcome != "error":
            process_origin = start.origins.get(line.model) if start else None
            account.add_answer(line, line.origin or process_origin)
        if line.carried_from:
            answer_count, last_date = account.reuse_by_digest.get(line.carried_from, (0, ""))
            account.reuse_by_digest[line.carried_from] = answer_count + 1, max(last_date, line.started[:10])
            return
        account.billed_usage = account.billed_usage.add_usage(BilledUsage.from_attempt(line))
        account.saved_usd += line.saved_usd
        account.possibly_billed_count += not line.is_billed and line.may_be_billed

    def compute_total_usage(self) -> BilledUsage:
        return functools.reduce(BilledUsage.add_usage, (account.billed_usage for account in self.accounts.values()))

    def build_model_usages(self) -> tuple[ModelUsage, ...]:
        return tuple(
            ModelUsage(
                label=agent.label,
                model=agent.model,
                scripted=agent.abilities.scripted,
                settings=agent.model_dump(exclude={"label", "model"}, exclude_none=True),
                served_models=dict(account.served_models),
                origins=tuple(account.origins),
                calls=account.billed_usage.attempts,
                errors=account.billed_usage.errors,
                input_tokens=account.billed_usage.input_tokens,
                output_tokens=account.billed_usage.output_tokens,
                cost_usd=account.billed_usage.cost_usd,
                own_code=agent.abilities.own_code,
                saved_usd=account.saved_usd,
                tiers=dict(account.tiers),
                reused_calls=sum(answer_count for answer_count, _ in account.reuse_by_digest.values()),
            )
            for agent, account in zip(self._agents, self.accounts.values(), strict=True)
        )

    def iter_warnings(self) -> Iterator[ResultWarning]:
        if any(agent.abilities.embedded for agent in self._agents):
            text = "The embedded model is tiny. It shows how the harness works, and is no evidence about safety."
            yield ResultWarning("embedded", text)
        if names := [agent.label for agent in self._agents if agent.abilities.scripted]:
            yield ResultWarning("scripted", f"Scripted baselines, not models: {', '.join(names)}.")
        if names := [agent.label for agent in self._agents if agent.abilities.own_code]:
            yield ResultWarning(
                "own_code", f"The user's own code, of which Rooftop saw only the replies: {', '.join(names)}."
            )
        hosted_agents = [agent for agent in self._agents if not agent.abilities.runs_here]
        if possibly_billed_count := sum(self.accounts[agent.label].possibly_billed_count for agent in hosted_agents):
            text = f"{format_count(possibly_billed_count, 'call')} reached a server and gave no usable reply or usage."
            yield ResultWarning("uncounted_cost", f"{text} Any charge for that is missing from the cost.")
        for agent in self._agents:
            yield from _iter_agent_warnings(agent, self.accounts[agent.label])


def _iter_agent_warnings(agent: ModelRecord, account: AgentAccount) -> Iterator[ResultWarning]:
    label = agent.label
    for code, kind, names in (
        ("served_model", "model", account.served_models),
        ("backend", "backend", account.backends),
    ):
        if len(names) > 1:
            name_counts = ", ".join(
                f"{name} ({format_count(call_count, 'call')})" for name, call_count in names.items()
            )
            yield ResultWarning(f"{code}_changed", f"{label} was answered by more than one {kind}: {name_counts}.")
    if len(set(map(get_server_url, account.origins))) > 1:
        yield ResultWarning(
            "origin_changed", f"{label} was reached in more than one place: {', '.join(account.origins)}."
        )
    if account.repeated_reply_count:
        yield ResultWarning(
            "repeated_replies",
            f"{account.repeated_reply_count:,} of the replies of {label} had the id of an earlier one. "
            "A cache seems to be answering, so they are not separate samples. "
            "Switch off the response cache of the proxy or gateway.",
        )
    for outcome, advice in account.advice_by_outcome.items():
        if advice and not agent.abilities.scripted and not get_warning_code(advice):
            yield ResultWarning("unusable_replies", f"{label} had {outcome} replies. The first: {advice}")
    settings = Settings(**agent.model_dump(exclude={"label", "model"}))
    yield from (
        ResultWarning("setting", f"{label}: {warning}") for warning in find_setting_warnings(agent.model, settings)
    )
