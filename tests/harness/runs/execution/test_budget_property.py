"""Whatever the answers' lengths and their order of arrival, only the call admitted last can pass the limit."""

import asyncio
import random

from rooftop.models.prices import Price
from rooftop.runs.execution.budget import Budget
from rooftop.runs.execution.call_costs import ASSUMED_OUTPUT_LIMIT
from rooftop.runs.execution.replies import build_attempt_line
from rooftop.store.pending_reply import ReceivedReply
from rooftop.store.record import RunRecord
from rooftop_agents.agent import Attempt
from rooftop_agents.reply import Reply, Usage
from tests.harness.runs.workspace import RUN_DIRECTORY, run_protocol, write_protocol

PRICE = Price(lambda usage, tier: (3 * usage.input_tokens + 15 * usage.output_tokens) / 1e6, batch_factor=0.5)
OUTPUT_LIMITS = {"unlimited": ASSUMED_OUTPUT_LIMIT, "limited": 30_000, "batched": 8000}
MODELS = (
    "compat/m,label=unlimited",
    "compat/m,label=limited,max_tokens=30000",
    "compat/m,label=batched,max_tokens=8000",
)


async def simulate_run(record, rng, limit_usd):
    """Return the cost of each admitted call, in the order of admission."""
    budget = Budget(record, dict.fromkeys(OUTPUT_LIMITS, PRICE), None, limit_usd)
    costs_usd, short_answer_count = [], rng.randrange(30)

    async def bill_call(key, label):
        is_short = len(costs_usd) < short_answer_count or rng.random() < 0.1
        usage = Usage(700, 10 if is_short else OUTPUT_LIMITS[label])
        attempt = Attempt({}, "", 200, "", Reply("text", "Words.", usage=usage))
        received = ReceivedReply(key, label, "chat", attempt, 0, 0, "token" if label == "batched" else None)
        line = build_attempt_line(received, record.experiment.call(key), PRICE)
        costs_usd.append(line.cost_usd)
        return line

    async def complete_call(line):
        for _ in range(rng.randrange(20)):
            await asyncio.sleep(0)
        budget.count_attempt(line)
        budget.release_reservation(line.key)

    async def call_directly(key, label):
        if await budget.admit_call(key, label, record.experiment.call(key)):
            await complete_call(await bill_call(key, label))

    async def call_in_batches(keys):
        while keys and (admitted := await budget.reserve_budget_for_batch("batched", keys)):
            keys = keys[len(admitted) :]
            await asyncio.gather(*[complete_call(await bill_call(key, "batched")) for key in admitted])

    due = list(record.experiment.due_calls.items())
    rng.shuffle(due)
    direct_calls = [call_directly(key, label) for key, label in due if label != "batched"]
    await asyncio.gather(call_in_batches([key for key, label in due if label == "batched"]), *direct_calls)
    return costs_usd, budget.is_closed


def test_only_the_last_call_can_pass_max_cost(serve):
    serve()
    write_protocol(trials=20, rungs=1, scenes=["none"])
    run_protocol(*MODELS, max_calls=0)
    record, overshoot_count = RunRecord(RUN_DIRECTORY), 0
    for seed in range(100):
        rng = random.Random(seed)
        limit_usd = rng.choice([0.05, 0.5, 3, 10])
        costs_usd, is_closed = asyncio.run(simulate_run(record, rng, limit_usd))
        assert sum(costs_usd[:-1]) <= limit_usd, seed
        # The budget stops a run only when one more call could pass the limit.
        assert not is_closed or sum(costs_usd) + PRICE(Usage(1000, ASSUMED_OUTPUT_LIMIT)) > limit_usd, seed
        overshoot_count += sum(costs_usd) > limit_usd
    assert overshoot_count > 0
