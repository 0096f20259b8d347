import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from rooftop_agents.agent import Settings
from rooftop_agents.local.agent import LocalAgent
from rooftop_agents.local.cluster import generate_batch_replies
from rooftop_agents.local.job import GenerationJob
from rooftop_agents.local.source import MODEL_FILES, ModelSource
from tests.agents.local.sample_requests import MODEL, build_decision_request


async def collect_replies(requests, executor=None):
    agent = LocalAgent(MODEL, Settings(), executor)
    await agent.open()
    attempts = await asyncio.gather(*map(agent.call, requests))
    await agent.close()
    return [attempt.reply for attempt in attempts]


def test_a_dask_worker_with_two_threads_answers_as_this_process_does(engine, monkeypatch):
    monkeypatch.setattr("rooftop_agents.local.cluster.MAX_BATCH_JOBS", 2)
    distributed = pytest.importorskip("distributed")
    requests = [build_decision_request(seed) for seed in range(3)]
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, memory_limit=0, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        remote_replies = asyncio.run(collect_replies(requests, client.get_executor()))
    for remote_reply, local_reply in zip(remote_replies, asyncio.run(collect_replies(requests)), strict=True):
        assert (remote_reply.kind, remote_reply.text, remote_reply.served_model) == (
            "text",
            local_reply.text,
            local_reply.served_model,
        )
        assert remote_reply.probabilities == pytest.approx(local_reply.probabilities, abs=0.001)


def test_an_executor_that_has_shut_down_gives_an_error_reply(engine):
    executor = ThreadPoolExecutor()
    executor.shutdown()
    [reply] = asyncio.run(collect_replies([build_decision_request()], executor))
    assert (reply.kind, reply.remedy) == ("error", "stop")


def test_a_worker_rejects_a_directory_that_differs_from_the_coordinators(tmp_path):
    for filename in MODEL_FILES:
        (tmp_path / filename).write_text('{"model_type": "idefics3"}')
    [reply] = generate_batch_replies(
        ModelSource(str(tmp_path), "sha256:0", is_directory=True), [GenerationJob(build_decision_request())]
    )
    assert (reply.kind, reply.remedy) == ("error", "stop")
    assert "differ from the coordinator's" in reply.detail
