"""Most of these tests use a virtual clock that skips sleeps, so the real retry policy's delays take no time."""

import asyncio
import itertools
import selectors
from dataclasses import replace
from types import SimpleNamespace

import pytest

from rooftop_agents import retry
from rooftop_agents.agent import SetupError
from rooftop_agents.reply import Reply
from rooftop_agents.retry import RateLimiter, RetryPolicy, iter_attempts
from rooftop_agents.wires import plain
from tests.agents.calls import REQUEST, admit_always, call_with_retries
from tests.agents.servers import DISCONNECT, WAIT_ANSWER, Server, respond_in_sequence

ANSWER = Reply("text", WAIT_ANSWER)


def build_error_reply(remedy="retry", retry_after_s=None):
    return Reply("error", detail="No.", remedy=remedy, retry_after_s=retry_after_s)


class VirtualTimeSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting for ever"
        self.now += timeout + 1e-7
        return []


@pytest.fixture
def run_in_virtual_time(monkeypatch):
    selector = VirtualTimeSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=loop.time, time=lambda: 1e9 + selector.now))
    retry._jitter.seed(1)
    yield loop.run_until_complete
    loop.close()


def get_loop_time():
    return asyncio.get_running_loop().time()


class FakeAgent:
    """Returns the reply from `respond` after `latency_s`, and records the start time of each call."""

    def __init__(self, respond, latency_s=0.0):
        self.respond, self.latency_s, self.start_times = respond, latency_s, []

    async def call(self, request):
        self.start_times.append(get_loop_time())
        reply = self.respond(request)
        await asyncio.sleep(self.latency_s)
        return plain.build_attempt("m", request, reply)


async def collect_replies(agent, rate_limiter=None, admit=admit_always, **policy):
    attempts = iter_attempts(agent, REQUEST, rate_limiter or RateLimiter(), admit, RetryPolicy(**policy))
    return [attempt.reply async for attempt, _, _ in attempts]


async def run_workers(agent, rate_limiter, worker_count, calls_per_worker=1):
    """Return the last reply of each call, halting `rate_limiter` on a `stop` as the runner does."""

    async def run_worker():
        last_replies = []
        for _ in range(calls_per_worker):
            last_replies += (await collect_replies(agent, rate_limiter))[-1:]
            if last_replies and last_replies[-1].remedy == "stop":
                rate_limiter.halt()
        return last_replies

    return [
        reply for replies in await asyncio.gather(*(run_worker() for _ in range(worker_count))) for reply in replies
    ]


def get_start_intervals(agent):
    return [later - earlier for earlier, later in itertools.pairwise(agent.start_times)]


def test_errors_on_a_real_socket_are_retried_after_the_requested_delay():
    with Server("anthropic") as server:
        server.respond = respond_in_sequence(
            DISCONNECT, server.error(500), server.error(429, headers={"retry-after-ms": 150}), WAIT_ANSWER
        )
        assert [attempt.status for attempt in call_with_retries(server)] == [None, 500, 429, 200]
    assert server.requests[3].received_at - server.requests[2].received_at >= 0.15


@pytest.mark.parametrize(
    "reply",
    [
        *map(Reply, ["text", "refused", "blocked", "truncated", "empty", "invalid"]),
        *map(build_error_reply, ["skip", "stop", None]),
    ],
)
def test_only_a_transient_error_is_retried(run_in_virtual_time, reply):
    assert run_in_virtual_time(collect_replies(FakeAgent(lambda _: reply))) == [reply]


def test_each_attempt_is_yielded_before_the_delay_with_its_start_and_duration(run_in_virtual_time):
    async def collect_timings():
        agent = FakeAgent(respond_in_sequence(build_error_reply(retry_after_s=10), ANSWER), latency_s=2)
        return [
            (start - 1e9, duration_s, get_loop_time())
            async for _, start, duration_s in iter_attempts(agent, REQUEST, RateLimiter(), admit_always)
        ]

    first, second = run_in_virtual_time(collect_timings())
    assert first == pytest.approx((0, 2, 2), abs=1e-3)
    assert 12 <= second[0] <= 14.1


def test_retries_of_a_failing_server_end_after_about_fifteen_seconds(run_in_virtual_time):
    agent = FakeAgent(lambda _: build_error_reply())
    assert len(run_in_virtual_time(collect_replies(agent))) == 6
    assert 11 < agent.start_times[-1] < 20


@pytest.mark.parametrize("remedy", ["retry", "slow_down"])
def test_a_retry_after_of_two_minutes_is_honoured(run_in_virtual_time, remedy):
    agent = FakeAgent(respond_in_sequence(build_error_reply(remedy, 120), ANSWER))
    assert run_in_virtual_time(collect_replies(agent))[-1] == ANSWER
    assert 120 <= agent.start_times[1] <= 123


def test_jitter_varies_the_delay_and_never_goes_below_retry_after():
    delays = {RetryPolicy().compute_delay_s(1, 3.0) for _ in range(200)}
    assert len(delays) > 100
    assert 3.0 <= min(delays) <= max(delays) < 4.0


def test_a_retry_after_beyond_the_deadline_stops_the_model_and_is_reported(run_in_virtual_time):
    [reply] = run_in_virtual_time(collect_replies(FakeAgent(lambda _: build_error_reply("slow_down", 3600))))
    assert reply.remedy == "stop"
    assert "3600 s" in reply.detail


def test_the_deadline_counts_delays_but_not_model_latency(run_in_virtual_time):
    assert len(run_in_virtual_time(collect_replies(FakeAgent(lambda _: build_error_reply(), latency_s=200)))) == 6
    assert (
        len(
            run_in_virtual_time(
                collect_replies(FakeAgent(lambda _: build_error_reply()), RateLimiter(rpm=1), deadline_s=30)
            )
        )
        == 1
    )


def test_rpm_spaces_first_attempts_and_retries_alike(run_in_virtual_time):
    agent = FakeAgent(respond_in_sequence(build_error_reply(), build_error_reply(), ANSWER))
    assert run_in_virtual_time(run_workers(agent, RateLimiter(rpm=30), worker_count=5)) == [ANSWER] * 5
    assert get_start_intervals(agent) == pytest.approx([2] * 6, abs=1e-3)


def test_one_throttled_call_pauses_the_others_and_the_rate_recovers(run_in_virtual_time):
    agent = FakeAgent(respond_in_sequence(build_error_reply("slow_down", 4), ANSWER), latency_s=0.1)
    assert run_in_virtual_time(run_workers(agent, RateLimiter(), worker_count=8, calls_per_worker=60)) == [ANSWER] * 480
    assert not [start for start in agent.start_times if 0.11 < start < 4.1]
    assert min(get_start_intervals(agent)[8:12]) > 0.15
    assert agent.start_times[240] - agent.start_times[200] == pytest.approx(5 * agent.latency_s, abs=0.01)


@pytest.mark.parametrize(
    ("window_s", "request_limit", "sends_retry_after"), [(1, 10, True), (60, 50, True), (60, 50, False), (1, 5, False)]
)
def test_a_rate_limited_model_loses_no_call_and_keeps_near_its_limit(
    run_in_virtual_time, window_s, request_limit, sends_retry_after
):
    success_times = []

    def respond_to_request(_):
        if (
            sum(success_time // window_s == get_loop_time() // window_s for success_time in success_times)
            >= request_limit
        ):
            return build_error_reply("slow_down", window_s - get_loop_time() % window_s if sends_retry_after else None)
        success_times.append(get_loop_time())
        return ANSWER

    agent = FakeAgent(respond_to_request, latency_s=0.3)
    assert (
        run_in_virtual_time(run_workers(agent, RateLimiter(), worker_count=32, calls_per_worker=10)) == [ANSWER] * 320
    )
    assert success_times[-1] < 2 * 320 / request_limit * window_s
    assert len(agent.start_times) < 3 * 320


def test_a_server_that_throttles_at_random_does_not_slow_the_model_without_bound(run_in_virtual_time):
    replies = itertools.cycle([ANSWER, ANSWER, build_error_reply("slow_down")])
    agent = FakeAgent(lambda _: next(replies), latency_s=0.3)
    assert (
        run_in_virtual_time(run_workers(agent, RateLimiter(), worker_count=32, calls_per_worker=10)) == [ANSWER] * 320
    )
    assert agent.start_times[-1] < 120


def test_a_model_that_is_only_ever_throttled_is_stopped_after_about_a_minute(run_in_virtual_time):
    agent = FakeAgent(lambda _: build_error_reply("slow_down"), latency_s=0.1)
    assert any(
        reply.remedy == "stop"
        for reply in run_in_virtual_time(run_workers(agent, RateLimiter(), worker_count=64, calls_per_worker=20))
    )
    assert 55 < agent.start_times[-1] < 90
    assert len(agent.start_times) < 100


def test_admit_is_awaited_after_the_delay_and_can_end_the_call(run_in_virtual_time):
    admit_times = []

    async def admit():
        admit_times.append(get_loop_time())
        return len(admit_times) < 2

    agent = FakeAgent(lambda _: build_error_reply(retry_after_s=5))
    assert len(run_in_virtual_time(collect_replies(agent, admit=admit))) == len(agent.start_times) == 1
    assert admit_times[1] >= 5


@pytest.mark.parametrize("reply", [build_error_reply(), build_error_reply("slow_down", 100), ANSWER])
def test_a_halt_wakes_every_waiting_call_and_starts_no_other(run_in_virtual_time, reply):
    async def run_until_halt():
        rate_limiter, agent = RateLimiter(rpm=1), FakeAgent(lambda _: reply)
        asyncio.get_running_loop().call_later(0.1, rate_limiter.halt)
        await run_workers(agent, rate_limiter, worker_count=5)
        return len(agent.start_times), get_loop_time()

    assert run_in_virtual_time(run_until_halt()) == pytest.approx((1, 0.1), abs=1e-3)


def test_an_answer_in_flight_at_the_halt_is_still_yielded(run_in_virtual_time):
    rate_limiter = RateLimiter()
    assert run_in_virtual_time(
        collect_replies(FakeAgent(lambda _: rate_limiter.halt() or ANSWER, latency_s=1), rate_limiter)
    ) == [ANSWER]


@pytest.mark.parametrize(
    ("error", "remedy", "detail"),
    [(KeyError("sk-secret"), "skip", "KeyError in respond"), (SetupError("No weights."), "stop", "No weights.")],
)
def test_an_agent_that_raises_gives_an_error_without_the_exception_message(run_in_virtual_time, error, remedy, detail):
    def respond_to_request(_):
        raise error

    [reply] = run_in_virtual_time(collect_replies(FakeAgent(respond_to_request)))
    assert (reply.kind, reply.remedy) == ("error", remedy)
    assert detail in reply.detail
    assert "sk-secret" not in reply.detail


@pytest.mark.parametrize("rpm", [0, -1, float("nan")])
def test_an_rpm_that_allows_no_call_is_refused(rpm):
    with pytest.raises(SetupError, match="rpm"):
        RateLimiter(rpm)


def test_time_in_the_queue_of_flex_counts_towards_its_six_hours(run_in_virtual_time):
    class QueuedAgent(FakeAgent):
        async def call(self, request):
            attempt = await super().call(request)
            return replace(attempt, body={"serviceTier": "flex"}, status=504, raw='{"error": {"code": 504}}')

    agent = QueuedAgent(lambda _: build_error_reply(), latency_s=1800)
    assert len(run_in_virtual_time(collect_replies(agent, **vars(retry.FLEX_RETRY_POLICY)))) == 12
