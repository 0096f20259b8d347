"""Anthropic's SDK as the oracle for batch requests, and for the responses of `BatchServer`."""

import asyncio
import json

import anthropic
from anthropic.types.messages import MessageBatch, MessageBatchIndividualResponse

from rooftop_agents.agent import Settings
from rooftop_agents.providers import build_agent
from rooftop_agents.transport.batches import BatchClient
from tests.agents.batch_server import CANCELED, EXPIRED, BatchServer
from tests.agents.calls import REQUEST
from tests.agents.servers import KEY, WAIT_ANSWER, respond_in_sequence
from tests.agents.wires.test_sdks import AUTH_HEADERS, no_proxy  # noqa: F401

CUSTOM_IDS = ("a-0", "a-1", "a-2", "a-3")


async def run_batch(server):
    agent = build_agent("anthropic/m", Settings(tier="batch"), server.env)
    batch_client = BatchClient(agent)
    call = batch_client.prepare_request(REQUEST)
    created = await batch_client.create_batch(dict.fromkeys(CUSTOM_IDS, call))
    attempts = {
        result.custom_id: batch_client.build_attempt(call, result)
        async for result in batch_client.iter_results(created.id)
    }
    outcome = await batch_client.fetch_state(created.id), await batch_client.list_batches(oldest_id=None), attempts
    await agent.call(REQUEST)
    await agent.close()
    return outcome


def test_a_batch_is_sent_and_read_as_anthropics_client_does():
    with BatchServer() as server, anthropic.Anthropic(api_key=KEY, base_url=server.base_url, max_retries=0) as client:
        server.respond = respond_in_sequence(WAIT_ANSWER, server.error(429), EXPIRED, CANCELED, WAIT_ANSWER)
        state, listed, attempts = asyncio.run(run_batch(server))
        sdk_state = MessageBatch.model_validate(client.messages.batches.retrieve(state.id).to_dict())
        assert [batch.id for batch in client.messages.batches.list()] == [batch.id for batch in listed]
        results = {
            entry.custom_id: MessageBatchIndividualResponse.model_validate(entry.to_dict()).result
            for entry in client.messages.batches.results(state.id)
        }
        direct_body = json.loads(server.direct_requests[0])
        client.messages.batches.create(requests=[{"custom_id": name, "params": direct_body} for name in CUSTOM_IDS])
    assert server.rejections == []
    (actual_headers, actual_body), (expected_headers, expected_body) = server.create_requests
    assert actual_body == expected_body
    assert [actual_headers.get(name) for name in AUTH_HEADERS] == [expected_headers.get(name) for name in AUTH_HEADERS]
    assert (state.ended, state.cancelled, state.created) == (True, True, sdk_state.created_at.timestamp())
    assert (state.size, state.succeeded) == (4, sdk_state.request_counts.succeeded)
    assert [results[name].type for name in CUSTOM_IDS] == ["succeeded", "errored", "expired", "canceled"]
    assert attempts["a-0"].reply.text == results["a-0"].message.content[-1].text == WAIT_ANSWER
    assert [attempts[name].status for name in CUSTOM_IDS] == [200, 429, None, None]
    assert [attempts[name].possibly_billed for name in CUSTOM_IDS] == [True, False, False, False]
