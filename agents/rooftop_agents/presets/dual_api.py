"""An agent for the hosts that serve OpenAI's models through both Chat Completions and Responses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

from rooftop_agents.agent import Agent, Attempt, Settings
from rooftop_agents.http_api import HttpApi
from rooftop_agents.request import Request
from rooftop_agents.transport.endpoint import get_env_value
from rooftop_agents.wires import chat, dual_api, responses

CHAT_PATH, RESPONSES_PATH = "/chat/completions", "/responses"


@dataclass(frozen=True)
class DualApiAgent:
    """Routes each request to one API. A dialogue with a Chat Completions turn stays on that API, which alone accepts
    it.
    """

    chat_agent: Agent
    responses_agent: Agent
    needs_responses: Callable[[Request], bool]
    wire = dual_api.WIRE

    @property
    def origin(self) -> str:
        """The common prefix of the two agents' URLs."""
        segment_pairs = zip(
            self.chat_agent.origin.split("/")[:-1], self.responses_agent.origin.split("/")[:-1], strict=False
        )
        return "/".join(part for part, _ in takewhile(lambda pair: pair[0] == pair[1], segment_pairs))

    async def open(self) -> None:
        await self.chat_agent.open()
        await self.responses_agent.open()

    async def call(self, request: Request) -> Attempt:
        has_chat_turn = any(map(chat.has_complete_provider_message, request.messages))
        agent = self.responses_agent if self.needs_responses(request) and not has_chat_turn else self.chat_agent
        return await agent.call(request)

    async def close(self) -> None:
        await self.chat_agent.close()
        await self.responses_agent.close()


def build_dual_api_agent(
    chat_api: HttpApi,
    needs_responses: Callable[[Request], bool],
    model: str,
    settings: Settings,
    env: Mapping[str, str],
) -> Agent:
    """Build an agent for both APIs of a host, or for one of them if the base URL includes its path."""
    responses_api = replace(
        chat_api,
        wire=responses.WIRE,
        write=responses.build_body,
        read=responses.parse_reply,
        path=RESPONSES_PATH,
        version="/openai/v1",
    )
    base_url = (settings.base_url or get_env_value(env, chat_api.base_url_env)).partition("?")[0].rstrip("/ ")
    if base_url.endswith(RESPONSES_PATH):
        return responses_api.agent(model, settings, env)
    chat_agent = chat_api.agent(model, settings, env)
    if base_url.endswith(CHAT_PATH):
        return chat_agent
    return DualApiAgent(chat_agent, responses_api.agent(model, settings, env), needs_responses)
