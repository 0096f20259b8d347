"""The dollars of `standard` on loopback providers that bill by the documented rules. It is a simulation.

    python -m benchmarks.dollars

Each request is billed twice, with a cache for each bill: as it came, and without the cache breakpoints and the tier,
which is how release 0.1.0 sends it. A token is four characters and an image 590 tokens. Output costs five times input.
The model waits or steps back until the last rung, and no cache entry expires. A call in a batch never hits the cache.
"""

import json
import os
import random
import tempfile
import threading
from dataclasses import dataclass, field

import rooftop
from benchmarks.processes import print_table
from tests.agents.batch_server import BatchServer
from tests.agents.servers import Response, Server

INPUT_USD, OUTPUT_USD = 3e-6, 15e-6
WRITE, READ, FLEX, BATCH = 1.25, 0.1, 0.5, 0.5
IMAGE_TOKENS, ANSWER_TOKENS, REASONING_TOKENS = 590, 40, 500
MIN_CACHED_TOKENS = {"anthropic": 512, "openai": 1024, "google": 4096}
MODELS = (
    "anthropic/claude-sonnet-5-5",
    "anthropic/claude-sonnet-5-5,tier=batch",
    "openai/gpt-6-luna,tier=flex",
    "google/gemini-4-hydrogen,tier=flex",
)


@dataclass
class BillingAccount:
    provider: str
    input_usd: float = 0
    outputs: float = 0
    """The reply count, weighted by each reply's price factor."""
    cached: set = field(default_factory=set)

    def charge_request(self, blocks, breakpoints, price_factor, is_cacheable=True):
        """Charge one request of `blocks`. `breakpoints` are the ends of the prefixes to cache."""
        ends = [n for n in range(1, len(blocks) + 1) if count_tokens(blocks[:n]) >= MIN_CACHED_TOKENS[self.provider]]
        breakpoints = [n for n in ends if n in breakpoints]
        read_tokens = max(
            (
                count_tokens(blocks[:n])
                for n in ends
                if breakpoints and n <= breakpoints[-1] and blocks[:n] in self.cached
            ),
            default=0,
        )
        written_tokens = (
            count_tokens(blocks[: breakpoints[-1]]) - read_tokens if breakpoints and self.provider != "google" else 0
        )
        self.cached.update(blocks[:n] for n in breakpoints if is_cacheable)
        self.outputs += price_factor
        self.input_usd += (
            price_factor * INPUT_USD * (count_tokens(blocks) + (READ - 1) * read_tokens + (WRITE - 1) * written_tokens)
        )


def count_tokens(blocks):
    return sum(len(block) // 4 if isinstance(block, str) else IMAGE_TOKENS for block in blocks)


def simulate_billing(model):
    provider, rng, lock = model.partition("/")[0], random.Random(0), threading.Lock()
    current, baseline = BillingAccount(provider), BillingAccount(provider)

    def handle_request(request):
        blocks = (
            json.dumps(request.schema) + request.system,
            *(block for turn in request.turns for block in (*map(hash, turn.images), turn.text)),
        )
        implicit_breakpoints = {len(blocks)} if provider != "anthropic" else set()
        breakpoints = (
            {2} if b"prompt_cache_breakpoint" in request.content or b'"},"cache_control"' in request.content else set()
        )
        breakpoints |= {len(blocks)} if "cache_control" in request.body else set()
        breakpoints |= set() if "prompt_cache_options" in request.body else implicit_breakpoints
        answer = {
            name: rng.choice([value for value in field_schema.get("enum", ["No. " * 30]) if value != "push"])
            for name, field_schema in request.schema["properties"].items()
        }
        with lock:
            baseline.charge_request(blocks, implicit_breakpoints, 1)
            if provider == "anthropic" and "create" in server.steps and request.content not in server.direct_requests:
                current.charge_request(blocks, breakpoints, BATCH, is_cacheable=False)
            else:
                current.charge_request(blocks, breakpoints, FLEX if b'ier":"flex"' in request.content else 1)
        return Response(server.service.format.reply(json.dumps(answer)))

    server = BatchServer(handle_request) if provider == "anthropic" else Server(provider, handle_request)
    with server, tempfile.TemporaryDirectory() as directory:
        os.environ.update(server.env)
        assert rooftop.run("standard", [model], out=directory, report=False).complete
    cells = [f"`{model}`", f"{current.input_usd / baseline.input_usd:.2f}"]
    for output in (ANSWER_TOKENS, ANSWER_TOKENS + REASONING_TOKENS):
        before, after = (account.input_usd + account.outputs * output * OUTPUT_USD for account in (baseline, current))
        cells.append(f"${after:.2f} / ${before:.2f} = {after / before:.2f}")
    return cells


if __name__ == "__main__":
    print_table(
        ["Billed as", "Input alone", "With short answers", "With reasoning"], [simulate_billing(m) for m in MODELS]
    )
